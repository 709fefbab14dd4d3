"""What every learner offers to the code that predicts with it, scores it and reports on it.

A learner has two private methods: ``_assess(X) -> Assessment`` and ``_summarize() -> Summary``.
Callers reach them through `_adapter.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from taxokern.selection.decisions._multiclass import Decider
from taxokern.selection.decisions._multilabel import MultilabelDecider
from taxokern.selection.decisions._policy import Policy
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import node_text

if TYPE_CHECKING:
    from taxokern.selection.tasks._task import Task


class Assessment(NamedTuple):
    """A learner's output for n rows, with NaN for what it cannot tell.

    `scores` and `probabilities` have one column per class, then one per `Summary.scored_nodes`.
    """

    scores: np.ndarray
    probabilities: np.ndarray
    novelty_scores: np.ndarray  # (n,), larger for a row that is less like any class

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> "Assessment":
        """Wrap the result of a `decision_function`, which for two classes is one column."""
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return cls(scores, np.full(scores.shape, np.nan), np.full(len(scores), np.nan))


@dataclass(frozen=True, eq=False)
class Summary:
    """What a fitted learner is, and what it has learned.

    Attributes
    ----------
    method : str
        Its name in a sentence, such as "a tree of metrics".
    task : Task
    classes : ndarray of shape (n_classes,)
    scored_nodes : list
        The inner nodes that get scores of their own beside the classes.
    has_scores, has_probabilities, has_suspects : bool
        Without scores, an assessment has 1 for the predicted class and 0 for the others.
    decider : Decider, MultilabelDecider or None
        Turns probabilities into answers.
    taxonomy, full_taxonomy : Taxonomy or None
        The compact tree on the classes, and the whole tree that a `Model` was given or learned.
    background : list
        The labels that were negatives for every class.
    view_weights : DataFrame of shape (n_nodes, n_views), or None
        The relative weights of the views for each class or inner node. Rows sum to 1.
    view_importances : DataFrame or None
        Like `view_weights`: the rise in held-out loss without each view.
    view_families : dict of str to str
        The family of each view, where it is known.
    feature_weights : DataFrame of shape (n_inner_nodes, n_features), or None
        The fraction of a node's distances that each feature makes, if nodes have metrics.
    node_accuracy : callable or None
        As `TreeOfMetrics.node_accuracy`, if each node has a classifier of its own.
    """

    method: str
    task: "Task"
    classes: np.ndarray
    scored_nodes: list[Any] = field(default_factory=list)
    has_scores: bool = True
    has_probabilities: bool = False
    has_suspects: bool = False
    decider: Decider | MultilabelDecider | None = None
    taxonomy: Taxonomy | None = None
    full_taxonomy: Taxonomy | None = None
    background: list[Any] = field(default_factory=list)
    view_weights: pd.DataFrame | None = None
    view_importances: pd.DataFrame | None = None
    view_families: dict[str, str] = field(default_factory=dict)
    feature_weights: pd.DataFrame | None = None
    node_accuracy: Callable[[Any, Any], pd.DataFrame] | None = None

    @property
    def decides(self) -> bool:
        """Whether the learner has `decide`."""
        return self.has_probabilities and self.decider is not None

    @property
    def options(self) -> tuple[str, ...]:
        """The options of `decide` that apply to this learner."""
        return self.task.options if self.decides else ()


@dataclass(frozen=True)
class Predictions:
    """A learner's output for the n items that could be read."""

    summary: Summary
    policy: Policy
    rows: np.ndarray  # (n,), the items' positions in the input
    scores: np.ndarray  # (n, k), as in `Assessment`
    probabilities: np.ndarray | None
    chosen: np.ndarray  # (n, k) mask of the predicted classes
    answers: pd.DataFrame | None  # what `decide` gives, if that says more than `chosen`
    errors: dict[int, str]  # why each other item could not be read, by its position

    @cached_property
    def classes(self) -> np.ndarray:
        """The names of the k columns, as text."""
        return np.array([*map(node_text, [*self.summary.classes, *self.summary.scored_nodes])])

    def table(self, scores: bool = False, lists: bool = False) -> pd.DataFrame:
        """Return the columns that `taxokern predict` writes, indexed by `rows`.

        `scores` adds a column per class. With `lists`, a row's several labels stay a list.
        """
        columns = self.summary.task.columns(self, lists)
        if scores:
            columns |= {f"score:{n}": s for n, s in zip(self.classes, self.scores.T, strict=True)}
        return pd.DataFrame(columns, index=self.rows)
