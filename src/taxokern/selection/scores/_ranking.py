"""Scores for multi-label data: of each label's ranking, and of the labels that were chosen."""

from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.selection._learner import Predictions
from taxokern.selection.scores._average_precision import DEFINITIONS, average_precision


def ranking_scores(predictions: Predictions, y: pd.DataFrame, ap_definition: str) -> dict[str, Any]:
    """Return the scores against the 0, 1 and NaN in `y`, as JSON data."""
    trained_on = predictions.classes[: len(predictions.summary.classes)].tolist()
    positives = (y == 1).sum()
    present = [name for name in y.columns if positives[name]]
    if not present:
        raise InputError("No row has a positive label, so average precision is undefined.")
    scores = dict(zip(predictions.classes.tolist(), predictions.scores.T, strict=True))
    if left_out := sorted({*trained_on, *y.columns} - {*present}):
        warn(f"No row is labelled {listed(left_out)}: left out of the mean.")

    def precision(name: str, definition: str) -> float:
        if name not in scores:
            return 0.0
        return float(average_precision(y[name].to_numpy(), scores[name], definition=definition))

    ap = {name: {d: precision(name, d) for d in DEFINITIONS} for name in present}
    means = {d: float(np.mean([ap[name][d] for name in present])) for d in DEFINITIONS}
    unseen = sorted(set(present) - set(scores))
    return {
        "rows": len(y),
        "mean_ap": means[ap_definition],
        "ap_definition": ap_definition,
        "mean_ap_by_definition": means,
        "classes": {name: {"rows": int(positives[name]), "ap": ap[name]} for name in present},
        "unseen_labels": unseen,
        "unseen_rows": int((y[unseen] == 1).any(axis=1).sum()),
        "decisions": _precision_and_recall(predictions, y),
    }


def _precision_and_recall(predictions: Predictions, y: pd.DataFrame) -> dict[str, float | None]:
    """Count over all the cells of `y` that are known."""
    chosen = pd.DataFrame(predictions.chosen, columns=predictions.classes)
    truth = y.to_numpy(float)
    given = chosen.reindex(columns=y.columns, fill_value=False).to_numpy() & ~np.isnan(truth)
    return {
        "precision": float(truth[given].mean()) if given.any() else None,
        "recall": float(given[truth == 1].mean()),
    }
