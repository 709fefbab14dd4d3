"""How well a model's output agrees with known labels. Labels are matched by name."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.model._predictions import Predictions
from taxokern.selection import average_precision
from taxokern.selection._scores import DEFINITIONS


def summarize(predictions: Predictions, y: Any, ap_definition: str) -> dict[str, Any]:
    """Accuracy if both sides give one label a row, else average precision; as JSON data."""
    y = y[predictions.rows] if isinstance(y, np.ndarray) else y.iloc[predictions.rows]
    if isinstance(y, pd.DataFrame):
        return _ranking(predictions, y.rename(columns=str), ap_definition)
    if predictions.multilabel:
        # A few cells may not have shown that they are lists, but the model's concepts do.
        known = set(predictions.classes.tolist())
        cells = [c if c in known else re.sub(r"\s*[;,]\s*", "|", c) for c in y.astype(str).tolist()]
        return _ranking(predictions, pd.Series(cells).str.get_dummies("|"), ap_definition)
    return _accuracy(predictions, y.astype(str))


def _accuracy(predictions: Predictions, y: np.ndarray) -> dict[str, Any]:
    right = predictions.classes[predictions.chosen.argmax(axis=1)] == y
    labels, codes, rows = np.unique(y, return_inverse=True, return_counts=True)
    recalls = np.bincount(codes, weights=right) / rows
    return {
        "rows": len(y),
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(recalls.mean()),
        "classes": {
            label: {"rows": int(n), "accuracy": float(recall)}
            for label, n, recall in zip(labels.tolist(), rows, recalls, strict=True)
        },
        "unseen_labels": _unseen(labels.tolist(), predictions),
    }


def _ranking(predictions: Predictions, y: pd.DataFrame, ap_definition: str) -> dict[str, Any]:
    positives = (y == 1).sum()
    present = [name for name in y.columns if positives[name]]
    if not present:
        raise ValueError("No row has a positive label, so average precision is undefined.")
    scores = dict(zip(predictions.classes.tolist(), predictions.scores.T, strict=True))
    if left_out := sorted({*scores, *y.columns} - {*present}):
        warnings.warn(
            f"No row is labelled {listed(left_out)}: left out of the mean.",
            UserWarning,
            stacklevel=3,
        )

    def precision(name: str, definition: str) -> float:
        if name not in scores:
            return 0.0
        return float(average_precision(y[name].to_numpy(), scores[name], definition=definition))

    ap = {name: {d: precision(name, d) for d in DEFINITIONS} for name in present}
    means = {d: float(np.mean([ap[name][d] for name in present])) for d in DEFINITIONS}
    return {
        "rows": len(y),
        "mean_ap": means[ap_definition],
        "ap_definition": ap_definition,
        "mean_ap_by_definition": means,
        "classes": {name: {"rows": int(positives[name]), "ap": ap[name]} for name in present},
        "unseen_labels": _unseen(present, predictions),
    }


def _unseen(labels: list[str], predictions: Predictions) -> list[str]:
    unseen = sorted(set(labels) - set(predictions.classes.tolist()))
    if unseen:
        warnings.warn(
            f"The model never saw {listed(unseen)}: counted as errors.", UserWarning, stacklevel=4
        )
    return unseen
