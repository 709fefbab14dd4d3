"""Explain a saved model: the features that matter to each class, or to some rows' answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.model import Model
from taxokern.model._internal import NamedClassifier
from taxokern.selection._internal import summary_of
from taxokern.taxonomy._internal import node_text
from taxokern.views._internal import levels_of, to_dense

_VALUES_PER_BATCH = 2**20


def importance_table(model: Model) -> pd.DataFrame:
    """Return `feature_importances`, with the nodes as text."""
    table = _explainable(model).feature_importances()
    for column in "class", "child", "shared_with":
        table[column] = table[column].map(node_text, na_action="ignore")
    return table.round(6)


def has_features(model: Model) -> bool:
    """Return whether `model` can name the features that matter."""
    return summary_of(model).has_feature_importances


def explain_rows(model: Model, dataset: Dataset, top: int) -> Iterator[pd.DataFrame]:
    """Yield, for each row's answer, the `top` features that speak for it and against it.

    The lines are indexed by their row's position in `dataset`.
    """
    learner, inputs = model.learner_, model.inputs(dataset.X)
    size = max(_VALUES_PER_BATCH // model.n_features_in_, 1)
    for start in range(0, len(inputs), size):
        batch, lines, rows = inputs[start : start + size], [], []
        table = learner.explain(batch, by="feature").iloc[:, :-1]
        values = _ValueFinder(batch, learner.kernels_.validators_)
        for row, (label, added) in enumerate(zip(table.index, table.to_numpy(), strict=True)):
            order = np.argsort(-added, kind="stable")
            pros, cons = order[added[order] > 0][:top], order[added[order] < 0][::-1][:top]
            for j in np.r_[pros, cons]:
                view, feature = table.columns[j]
                item, value = dataset.items[start + row], values(row, view, feature)
                lines.append((item, node_text(label), view, feature, value, round(added[j], 4)))
                rows.append(start + row)
        columns = ["item", "label", "view", "feature", "value", "contribution"]
        yield pd.DataFrame(lines, rows, columns)


def _explainable(model: Model) -> Model:
    if isinstance(model.learner_, NamedClassifier):
        raise InputError(
            "This model matches images with names, and the columns of its features have no "
            "meaning. `explain MODEL IMAGE...` explains its answers, and `--methods` describes it."
        )
    if not hasattr(model, "feature_importances"):
        raise InputError(
            "Only a model that was fitted with --method mkl can explain its features. For a tree "
            "of metrics, `fit --verbose` and the report list the features of each node."
        )
    return model


class _ValueFinder:
    """Looks up a row's own value of a feature: a number, a text, or None for a gap."""

    def __init__(self, X: Any, validators: dict[str, Any]) -> None:
        self.X, self.positions, self.levels = X, {}, {}
        for view in X.blocks.keys() & validators.keys():
            # Columns are matched by name if both sides have names, and otherwise by position.
            trained = validators[view].columns
            names = (X.columns.get(view) or trained) if trained else None
            names = names or [f"x{j}" for j in range(X[view].shape[1])]
            self.positions[view] = {name: j for j, name in enumerate(names)}
            self.levels[view] = levels_of(names)

    def __call__(self, row: int, view: str, feature: str) -> Any:
        cells = to_dense(self.X[view][[row]])[0]
        if levels := self.levels[view].get(feature):
            return next((level for level, j in levels.items() if cells[j] == 1), None)
        value = cells[self.positions[view][feature]].item()
        return None if np.isnan(value) else value
