"""Explain a saved model: the features that matter to each class, or to some rows' answers."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.mkl._internal import COVARIATES, split_covariates
from taxokern.model import Model
from taxokern.model._internal import NamedClassifier, learns_outcomes
from taxokern.selection._internal import REGRESSION, summary_of
from taxokern.taxonomy._internal import node_text
from taxokern.views import Views
from taxokern.views._internal import default_column_names, levels_of, to_dense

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

    Each of several targets is an answer. A line's index is its row's position in `dataset`.
    """
    learner, inputs = model.learner_, model.inputs(dataset.X)
    size = max(_VALUES_PER_BATCH // model.n_features_in_, 1)
    for start in range(0, len(inputs), size):
        batch, lines, rows = inputs[start : start + size], [], []
        tables, values = _contributions(learner, batch), _ValueFinder(batch, learner)
        for row, table in product(range(len(batch)), tables):
            label, added = table.index[row], table.iloc[row].to_numpy()
            order = np.argsort(-added, kind="stable")
            pros, cons = order[added[order] > 0][:top], order[added[order] < 0][::-1][:top]
            for j in np.r_[pros, cons]:
                view, feature = table.columns[j]
                item, value = dataset.items[start + row], values(row, view, feature)
                lines.append((item, node_text(label), view, feature, value, _rounded(added[j])))
                rows.append(start + row)
        columns = ["item", "label", "view", "feature", "value", "contribution"]
        yield pd.DataFrame(lines, rows, columns)


def _contributions(learner: Any, X: Views) -> list[pd.DataFrame]:
    """Return what each feature adds, indexed by the answer: one table, or one per target."""
    summary = summary_of(learner)
    if summary.task is REGRESSION:
        tables = [learner.explain(X, name, by="feature") for name in summary.classes]
    else:
        tables = [learner.explain(X, by="feature")]
    if learns_outcomes(learner):
        for table, name in zip(tables, summary.classes, strict=True):
            table.index = pd.Index([name] * len(X))
    return [table.iloc[:, :-1] for table in tables]  # The last is the baseline.


def _rounded(value: float) -> float:
    """Keep 4 decimals, or 2 digits of a smaller value, as a measurement may have any unit."""
    return round(value, 4) if abs(value) >= 1e-3 else float(f"{value:.2g}")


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

    def __init__(self, X: Any, learner: Any) -> None:
        self.X, self.positions, self.levels, self.covariates = X, {}, {}, {}
        validators = learner.kernels_.validators_
        if (adjusted := learner._covariates) is not None:
            table = split_covariates(X, adjusted.adjust)[1].to_table()
            self.covariates = dict(zip(adjusted.names, table.T, strict=True))
        for view in X.blocks.keys() & validators.keys():
            # Columns are matched by name if both sides have names, and otherwise by position.
            trained = validators[view].columns
            names = (X.columns.get(view) or trained) if trained else None
            names = names or default_column_names(X[view].shape[1])
            self.positions[view] = {name: j for j, name in enumerate(names)}
            self.levels[view] = levels_of(names)

    def __call__(self, row: int, view: str, feature: str) -> Any:
        if view == COVARIATES and feature in self.covariates:
            value = self.covariates[feature][row].item()
            return None if np.isnan(value) else value
        cells = to_dense(self.X[view][[row]])[0]
        if levels := self.levels[view].get(feature):
            return next((level for level, j in levels.items() if cells[j] == 1), None)
        value = cells[self.positions[view][feature]].item()
        return None if np.isnan(value) else value
