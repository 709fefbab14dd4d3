"""Scores of predictions against known labels."""
