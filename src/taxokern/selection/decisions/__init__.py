"""From probabilities to answers, with thresholds learned on held-out rows."""
