"""The training rows that are nearest to new ones, with any learner that has a distance."""

from typing import Any

import numpy as np

from taxokern._messages import warn
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.metric._internal import BaseTree
from taxokern.mkl._internal import KernelNeighbours
from taxokern.model._model import Model, takes_kernels
from taxokern.model._named import NamedClassifier
from taxokern.model._training_rows import InnerMKL, RowLabels
from taxokern.selection._internal import find_nodes, summary_of
from taxokern.taxonomy import Taxonomy
from taxokern.views import Views

Nearest = list[tuple[int, float]]


class NeighbourSearch:
    """Searches a fitted model's training rows. With a `node`, only those below it, in its metric.

    Attributes
    ----------
    labels : RowLabels
        Those of the rows in the model's `items_`.
    limits : str or None
        Sentences for the user, if not all training rows are searched.
    """

    def __init__(self, model: Model, node: Any = None) -> None:
        if reason := why_no_neighbours(model):
            raise InputError(reason)
        self._node, self._tree, n_rows = node, None, len(model.items_)
        self.limits: str | None = None
        if (mkl := InnerMKL.of(model.learner_, n_rows)) is None:
            self._tree = model.learner_
            self.labels = RowLabels.of(self._tree.y_)
            return
        kept, problems = model._kept_rows, np.arange(len(mkl.learner.kernel_weights_))
        self.labels = kept.labels if kept else RowLabels.from_coefficients(mkl, n_rows)
        self._mkl, self._allowed = mkl, None
        if (tree := summary_of(model).taxonomy) and node not in (None, tree.root):
            self._allowed = self.labels.having(_below(tree, node, self.labels.names.tolist()))[
                mkl.rows
            ]
            names = mkl.learner.problem_names_
            below = _below(tree, node, names)
            problems = np.flatnonzero([name in below for name in names]) if below else problems
        self._kernels = KernelNeighbours(mkl.learner, kept.extra if kept else None, problems)
        self.limits = _limits(len(self._kernels.rows), len(mkl.rows), is_old=kept is None)
        if self.limits:
            warn(self.limits, FallbackWarning)

    def nearest(self, inputs: Views, n: int) -> list[Nearest]:
        """Return for each of `inputs` up to `n` positions in `items_`, with their distances."""
        return [_paired(*found) for found in zip(*self._kneighbors(inputs, n), strict=True)]

    def nearest_with(self, labels: list[list[str]], inputs: Views, n: int) -> list[list[Nearest]]:
        """Like `nearest`, once for each of a row's `labels`, among the rows that have it."""
        masks = {label: self.labels.having({label}) for label in set().union(*labels)}
        ranked = self._kneighbors(inputs, self.labels.matrix.shape[0])
        found = []
        for wanted, distances, rows in zip(labels, *ranked, strict=True):
            places = [np.flatnonzero(masks[label][rows])[:n] for label in wanted]
            found.append([_paired(distances[some], rows[some]) for some in places])
        return found

    def _kneighbors(self, inputs: Views, n: int) -> tuple[np.ndarray, np.ndarray]:
        if self._tree is not None:
            return self._tree.kneighbors(inputs, n, node=self._node)
        distances, rows = self._kernels.kneighbors(self._mkl.inputs(inputs), n, self._allowed)
        return distances, self._mkl.rows[rows]


def why_no_neighbours(model: Model) -> str | None:
    """Return why the training rows of a fitted model cannot be searched, if they cannot."""
    learner = model.learner_
    if isinstance(learner, BaseTree) or InnerMKL.of(learner, len(model.items_)):
        return None
    if isinstance(learner, NamedClassifier):
        return (
            "This model knows its classes by their names alone, so it has no training images to "
            "compare with. Fit it with labelled images of two classes or more."
        )
    if takes_kernels(learner):
        return (
            "This model was fitted on precomputed kernels, which give no distances for new rows. "
            "Fit it on features."
        )
    return (
        f"{type(learner).__name__} has no distance between rows. Fit a model with `taxokern fit`."
    )


def _paired(distances: np.ndarray, rows: np.ndarray) -> Nearest:
    comparable = np.isfinite(distances)
    return list(zip(rows[comparable].tolist(), distances[comparable].tolist(), strict=True))


def _below(tree: Taxonomy, node: Any, labels: Any) -> set[Any]:
    """Return those of `labels` that name `node` or a node below it."""
    nodes = find_nodes(tree, labels)
    return {label for label, own in nodes.items() if node in (own, *tree.ancestors(own))}


def _limits(n_searched: int, n_rows: int, *, is_old: bool) -> str | None:
    some = f"Searched {n_searched:,} of the {n_rows:,} training rows, so nearer ones may exist."
    if not is_old:
        reason = "To stay small, the model keeps a sample of the largest classes."
        return f"{some} {reason}" if n_searched < n_rows else None
    return (f"{some} " if n_searched < n_rows else "") + (
        "This model is from a release that kept only support vectors or landmarks, and not all "
        "of their labels. Fit it again to search every row, with its label."
    )
