"""How well a model's output agrees with known labels. Labels are matched by name."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.evaluation._accuracy import Truth
from taxokern.exceptions import InputError
from taxokern.model import Model
from taxokern.model._internal import Predictions
from taxokern.selection import average_precision
from taxokern.selection._internal import DEFINITIONS, Policy


def summarize(
    model: Model, predictions: Predictions, y: Any, ap_definition: str, policy: Policy
) -> dict[str, Any]:
    """Accuracy if both sides give one label a row, else average precision; as JSON data."""
    y = y[predictions.rows] if isinstance(y, np.ndarray) else y.iloc[predictions.rows]
    if isinstance(y, pd.DataFrame) or predictions.multilabel:
        concepts = predictions.classes[: len(model.classes_)].tolist()
        summary = ranking(predictions, concepts, concept_columns(predictions, y), ap_definition)
    else:
        summary = Truth(model, predictions, y.astype(str)).summarize(policy)
    if unseen := summary["unseen_labels"]:
        warnings.warn(
            f"The model never saw {listed(unseen)}: counted as errors.", UserWarning, stacklevel=2
        )
    return summary


def concept_columns(predictions: Predictions, y: Any) -> pd.DataFrame:
    """Either form of labels as a column of 0, 1 and NaN for each concept."""
    if isinstance(y, pd.DataFrame):
        return y.rename(columns=str)
    # A few cells may not have shown that they are lists, but the model's concepts do.
    known = set(predictions.classes.tolist())
    cells = [c if c in known else re.sub(r"\s*[;,]\s*", "|", c) for c in y.astype(str).tolist()]
    return pd.Series(cells).str.get_dummies("|")


def ranking(
    predictions: Predictions, concepts: list[str], y: pd.DataFrame, ap_definition: str
) -> dict[str, Any]:
    """The scores against 0, 1 and NaN in `y`, of a model that was trained on `concepts`."""
    positives = (y == 1).sum()
    present = [name for name in y.columns if positives[name]]
    if not present:
        raise InputError("No row has a positive label, so average precision is undefined.")
    scores = dict(zip(predictions.classes.tolist(), predictions.scores.T, strict=True))
    if left_out := sorted({*concepts, *y.columns} - {*present}):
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
    """Over all pairs of a row and a concept of `y` whose label is known."""
    chosen = pd.DataFrame(predictions.chosen, columns=predictions.classes)
    truth = y.to_numpy(float)
    given = chosen.reindex(columns=y.columns, fill_value=False).to_numpy() & ~np.isnan(truth)
    return {
        "precision": float(truth[given].mean()) if given.any() else None,
        "recall": float(given[truth == 1].mean()),
    }
