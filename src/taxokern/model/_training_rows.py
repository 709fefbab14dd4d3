"""What a model keeps of its training rows, so that the nearest can be found and named."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from taxokern.kernels._internal import ViewKernels
from taxokern.mkl._internal import ExtraRows
from taxokern.model._forest import KernelForest
from taxokern.model._named import NamedClassifier
from taxokern.selection._internal import (
    OutcomeTask,
    Targets,
    encode_targets,
    label_array,
    summary_of,
)
from taxokern.taxonomy._internal import node_text
from taxokern.views import Views


class InnerMKL(NamedTuple):
    """The MKL in a learner."""

    learner: Any
    inputs: Callable[[Views], Views]  # from what the outer learner is given
    rows: np.ndarray  # the positions of its training rows among the outer learner's

    @classmethod
    def of(cls, learner: Any, n_rows: int) -> Self | None:
        """Find it in a fitted learner. There is none if the kernels were precomputed."""
        if isinstance(learner, KernelForest):
            return cls(learner.learner_, learner._inputs, np.arange(n_rows))
        rows = np.arange(n_rows)
        if isinstance(learner, NamedClassifier):
            learner, rows = learner.learner_, np.delete(rows, learner._untaught)
        has_features = isinstance(getattr(learner, "kernels_", None), ViewKernels)
        return cls(learner, lambda X: X, rows) if has_features else None


@dataclass(frozen=True)
class RowLabels:
    """The labels of n rows. Each has any number of the k `names`."""

    names: np.ndarray  # (k,) of str
    matrix: sparse.csr_array  # (n, k)

    @classmethod
    def of(cls, y: Any, *, multilabel: bool = False) -> Self:
        """Take one label per row, or a matrix of 0, 1 and NaN."""
        if multilabel:
            targets = encode_targets(y)
            return cls._of_mask(targets.classes, targets.matrix == 1)
        names, codes = np.unique(label_array(y).ravel(), return_inverse=True)
        entries = np.ones(len(codes), bool), codes, np.arange(len(codes) + 1)
        return cls(np.array([*map(node_text, names.tolist())]), sparse.csr_array(entries))

    @classmethod
    def from_coefficients(cls, mkl: InnerMKL, n_rows: int) -> Self:
        """Recover what an older model knows: a row has a class in which its weight is positive."""
        learner, classes = mkl.learner, mkl.learner.classes_
        mask = np.zeros((n_rows, len(classes)), bool)
        if learner.n_landmarks_ is None:  # A landmark's sign says nothing about its label.
            coef = learner.dual_coef_
            coef = np.r_[-coef, coef] if len(coef) < len(classes) else coef[: len(classes)]
            mask[mkl.rows[learner.support_]] = coef.T > 0
        return cls._of_mask(classes, mask)

    @classmethod
    def _of_mask(cls, classes: np.ndarray, mask: np.ndarray) -> Self:
        return cls(np.array([*map(node_text, classes.tolist())]), sparse.csr_array(mask))

    def text(self, row: int) -> str:
        """Return a row's labels, joined as `taxokern predict` joins them."""
        start, stop = self.matrix.indptr[row : row + 2]
        return ";".join(self.names[self.matrix.indices[start:stop]])

    def having(self, names: Container[str]) -> np.ndarray:
        """Return a mask of the rows that have any of these labels."""
        return self.matrix @ np.array([name in names for name in self.names.tolist()], int) > 0

    def rarest(self) -> np.ndarray:
        """Return the rank, by size, of each row's rarest label; 0 for a row without any."""
        ranks = np.argsort(np.argsort(-self.matrix.sum(axis=0), kind="stable")) + 1
        return sparse.csr_array(self.matrix * ranks).max(axis=1).toarray().ravel()


def outcome_texts(targets: Targets) -> list[str]:
    """Return each row's measurements, or its time and whether that is censored, as one text."""
    assert targets.outcomes is not None
    if targets.outcomes.ndim == 3:
        pairs = targets.outcomes[:, 0]
        return [f"{time:.6g} ({'event' if event else 'censored'})" for time, event in pairs]
    rows = targets.outcomes
    return [";".join("" if np.isnan(value) else f"{value:.6g}" for value in row) for row in rows]


@dataclass(frozen=True)
class KeptRows:
    """All training labels, and the rows that the MKL does not hold itself."""

    labels: RowLabels
    extra: ExtraRows | None

    @classmethod
    def of(cls, learner: Any, X: Views, y: Any) -> Self | None:
        """Take them from the data that `learner` was fitted on, if it has an MKL on features."""
        if (mkl := InnerMKL.of(learner, len(X))) is None:
            return None
        task = summary_of(mkl.learner).task
        if isinstance(task, OutcomeTask):
            labels = RowLabels.of(outcome_texts(encode_targets(y, task)))
        else:
            labels = RowLabels.of(y, multilabel=task.multilabel)
        inputs = mkl.inputs(X if len(mkl.rows) == len(X) else X[mkl.rows])
        return cls(labels, ExtraRows.of(mkl.learner, inputs, labels.rarest()[mkl.rows]))
