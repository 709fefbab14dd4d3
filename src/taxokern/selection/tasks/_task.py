"""The contract of a task, and the data that passes through it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern.exceptions import InputError
from taxokern.selection._decisions import Decider
from taxokern.selection._learner import Assessment, Predictions, Summary
from taxokern.selection._losses import Loss, SquaredHinge
from taxokern.selection._multilabel_decisions import MultilabelDecider
from taxokern.selection._performance import Performance
from taxokern.selection._policy import Policy
from taxokern.selection._splits import Fold
from taxokern.selection._suspects import Suspects
from taxokern.selection.scores._scored import Scored
from taxokern.taxonomy import Taxonomy

_NEGATIVE_SCORE = -1.0  # what an SVM gives a negative row on its margin


@dataclass(frozen=True)
class Targets:
    """Checked and encoded labels.

    Attributes
    ----------
    task : Task
    classes : ndarray of shape (n_classes,)
        The sorted labels, or the columns of multi-label data in their order.
    matrix : ndarray of shape (n, k)
        0, 1, or NaN for unknown. Two classes give one column, which is 1 for ``classes[1]``. A
        measurement is 1 above its mean, and a survival time if it ends in an event.
    codes : ndarray of shape (n,), or None unless there is one class per row
        Each row's position in `classes`.
    outcomes : ndarray, or None for classes
        Measurements of shape (n, k), or time and event of shape (n, 1, 2). `classes` names them.
    """

    task: "Task"
    classes: np.ndarray
    matrix: np.ndarray
    codes: np.ndarray | None
    outcomes: np.ndarray | None = field(default=None, kw_only=True)

    def take(self, rows: np.ndarray) -> Self:
        """Return the labels of these rows. All classes are kept."""
        return replace(self, **self._parts(rows, "matrix codes outcomes"))

    def _parts(self, index: Any, names: str) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in names.split()}
        return {name: array[index] for name, array in arrays.items() if array is not None}

    def to_problems(self) -> "Problems":
        """Return the problems without weights, taxonomy or background."""
        return self.task.make_problems(self, None, None, None, None)

    def class_codes(self, needed_by: str = "This method") -> np.ndarray:
        """Return `codes`, or raise an error that says what needs one label per row."""
        if self.codes is None:
            kind = "multi-label" if self.task.multilabel else f"for {self.task.name}"
            raise InputError(f"{needed_by} needs one label per row, but the data are {kind}.")
        return self.codes


@dataclass(frozen=True)
class Problems(Targets):
    """Labels as k problems: one per class or target, then one per inner node of the taxonomy.

    Two classes and nothing else are one problem. `codes` is -1 for a row that is labelled as
    background or with an inner node.
    """

    names: list[Any]  # (k,)
    costs: np.ndarray  # (n, k) multipliers of C, 0 where the label is unknown
    above: sparse.csr_array  # (k, k): the column is the row's problem, or one above it
    tree: Taxonomy
    class_nodes: np.ndarray
    row_nodes: np.ndarray  # the nodes of the rows that are in the tree
    excluded: np.ndarray  # (k,): the classes without any weight, which must never be predicted
    compete: bool  # whether the highest score wins a row, so that scores must be comparable
    residuals: np.ndarray | None = None  # (n, k): `outcomes` as numbers of mean 0 and variance 1
    covariates: np.ndarray | None = None  # (n, c), centred

    @property
    def is_smooth(self) -> bool:
        """Whether the loss is the task's own, and not the hinge, which takes no covariates."""
        return self.outcomes is not None or self.covariates is not None

    def take(self, rows: np.ndarray) -> Self:
        costs = self.costs if self.costs.strides[1] else self.costs[:, :1]  # if it is broadcast
        taken = replace(super().take(rows), **self._parts(rows, "residuals covariates"))
        return replace(taken, costs=np.broadcast_to(costs[rows], taken.matrix.shape))

    def largest_classes(self, count: int) -> np.ndarray:
        """Return the sorted positions of the problems of at most `count` classes."""
        sizes = (self.matrix[:, : len(self.classes)] == 1).sum(axis=0)
        return np.sort(np.argsort(-sizes, kind="stable")[:count])

    def take_classes(self, columns: np.ndarray) -> Self:
        """Return only the problems of the classes at these sorted positions."""
        if len(columns) == len(self.names):
            return self
        codes = self.codes
        if self.compete:
            codes = self.class_codes()
            codes = np.where(np.isin(codes, columns), np.searchsorted(columns, codes), -1)
        return replace(
            self,
            classes=self.classes[columns],
            names=[self.names[k] for k in columns],
            codes=codes,
            **self._parts(np.s_[:, columns], "matrix costs outcomes residuals"),
        )


@dataclass(frozen=True)
class HeldOutScores:
    """The scores of every fold's test rows, one fold after another. A row may come up twice."""

    problems: Problems
    rows: np.ndarray  # (t,)
    fold_of: np.ndarray  # (t,)
    scores: np.ndarray  # (t, k); -inf where a fold had no positives or no negatives to learn from

    @cached_property
    def labels(self) -> np.ndarray:
        return self.problems.matrix[self.rows]

    @cached_property
    def costs(self) -> np.ndarray:
        return self.problems.costs[self.rows]

    def take(self, positions: np.ndarray) -> Self:
        """Return some of the t held-out rows."""
        parts = self.rows[positions], self.fold_of[positions], self.scores[positions]
        return type(self)(self.problems, *parts)

    def of_problem(self, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the positions, scores, labels and costs of the rows that can test problem `k`.

        There are none unless they have both positives and negatives.
        """
        scores, labels, costs = self.scores[:, k], self.problems.matrix, self.problems.costs
        labels, costs = labels[self.rows, k], costs[self.rows, k]
        usable = np.isfinite(scores) & (costs > 0)
        positions = np.flatnonzero(usable & (0 < labels[usable].sum() < usable.sum()))
        return positions, scores[positions], labels[positions], costs[positions]


@dataclass(frozen=True)
class Readout:
    """A linear map from the problems' scores to log-odds, or to predictions in the user's units."""

    weights: sparse.csr_array
    offsets: np.ndarray

    @classmethod
    def blending(cls, problems: Problems, blend: float) -> Self:
        """Add to a leaf's score `blend` times how far its ancestors' are above a negative's.

        Measuring from there keeps a leaf from losing because of its depth alone.
        """
        own = sparse.eye_array(len(problems.classes), len(problems.names))
        ancestors = blend * (problems.above[: len(problems.classes)] - own)
        return cls((own + ancestors).tocsr(), -_NEGATIVE_SCORE * ancestors.sum(axis=1))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.weights.T + self.offsets

    def of_held_out(self, scores: np.ndarray) -> np.ndarray:
        """Like a call, but a class that a fold could not learn stays at -inf."""
        learned = np.isfinite(scores)
        outputs = self(np.where(learned, scores, _NEGATIVE_SCORE))
        return np.where(learned[:, : outputs.shape[1]], outputs, -np.inf)


class Task(Protocol):
    """Everything that depends on the kind of outcome. A task has no state.

    The methods are in the order of use: first to fit, then from `score` on to predict and evaluate.
    """

    name: str = "classification"
    multilabel: bool
    loss: type[Loss] = SquaredHinge  # for the solver that takes covariates
    loss_name: str = "log loss"  # of `losses`
    score_name: str  # what `score` measures
    options: tuple[str, ...]  # the options of `decide` that apply

    def encode(self, y: Any, values: np.ndarray) -> Targets:
        """Check and encode the user's `y`, of which `values` is the array."""

    def make_problems(
        self, targets: Targets, row_weights: Any, class_weight: Any, taxonomy: Any, background: Any
    ) -> Problems:
        """Return the problems that a solver has to solve."""

    def responses(self, problems: Problems) -> np.ndarray:
        """Return the labels that `loss` takes, with rows and problems as the first two axes."""
        return problems.matrix

    def make_folds(
        self, targets: Targets, n_folds: int, group_of: np.ndarray, random_state: Any
    ) -> list[Fold]:
        """Return up to `n_folds` shuffled, stratified folds that keep groups whole."""

    def strata(self, targets: Targets, splitter: Any) -> np.ndarray:
        """Return the labels in a form that a scikit-learn `splitter` accepts."""

    def cv_scores(self, held_out: HeldOutScores) -> np.ndarray:
        """Return the (k,) scores by which p and C are chosen; NaN for an untested problem."""

    def losses(self, held_out: HeldOutScores) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's weighted loss after calibration, and that of a blind guess, both (t,).

        Both are 0 for a row that cannot be tested.
        """

    def calibrate(self, held_out: HeldOutScores, n_jobs: int | None) -> tuple[Readout, float]:
        """Return the map from scores to log-odds or predictions, and the ancestors' weight."""

    def performance(
        self, held_out: HeldOutScores, readout: Readout, group_of: np.ndarray
    ) -> Performance | None:
        """Return the scores on the held-out rows, if any. `group_of` covers all rows."""

    def score(
        self, targets: Targets, scores: np.ndarray, ap_definition: str = "step"
    ) -> tuple[float, np.ndarray]:
        """Score a method's (n, k) `scores` of test rows: overall, and per class or else NaN."""

    def answer(
        self, assessment: Assessment, summary: Summary, policy: Policy
    ) -> tuple[np.ndarray, pd.DataFrame | None]:
        """Return the `chosen` and the `answers` of `Predictions`."""

    def columns(self, predictions: Predictions, lists: bool) -> dict[str, Any]:
        """Return the columns of `Predictions.table`, without the scores."""

    def read_truth(self, y: Any, summary: Summary) -> tuple["Task", Any]:
        """Check test labels. Return the task that scores them, and `y` in that task's form."""

    def evaluate(
        self, predictions: Predictions, y: Any, ap_definition: str, groups: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Return what `taxokern evaluate --json` prints. Labels are matched by name.

        `groups` are the rows' codes, for the intervals.
        """

    def scored(self, predictions: Predictions, y: Any) -> Scored:
        """Pair the predictions with `y`, with a column for each of the model's outputs."""


class ClassTask(Task):
    """A task whose outcomes are classes."""

    def fit_decider(
        self, held_out: HeldOutScores, readout: Readout
    ) -> tuple[Decider | MultilabelDecider, Suspects]:
        """Return the rule that turns probabilities into answers, and the doubtful labels."""
        raise NotImplementedError
