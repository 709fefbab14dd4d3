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
from sklearn.utils.validation import check_is_fitted

from taxokern.exceptions import InputError
from taxokern.selection._decisions import Decider
from taxokern.selection._forecasts import BaselineHazard, Intervals
from taxokern.selection._multilabel_decisions import MultilabelDecider
from taxokern.selection._needs import ViewNeeds
from taxokern.selection._performance import Performance
from taxokern.selection._policy import Policy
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
    lacks_views: np.ndarray  # (n,), whether the held-out thresholds may be too lax for a row
    spread: np.ndarray | None = None  # (n, k), the typical error of a regression that lacks views

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> "Assessment":
        """Wrap the result of a `decision_function`, which for two classes is one column."""
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        novelty_scores, lacks_views = np.full(len(scores), np.nan), np.zeros(len(scores), bool)
        unknown = np.full(scores.shape, np.nan)
        return cls(scores, unknown, novelty_scores, lacks_views, unknown)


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
    has_scores, has_probabilities, has_suspects, has_feature_importances : bool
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
    view_needs : ViewNeeds or None
        The rise in held-out loss after a refit without each view, if the model has kept it.
    view_families : dict of str to str
        The family of each view, where it is known.
    feature_weights : DataFrame of shape (n_inner_nodes, n_features), or None
        The fraction of a node's distances that each feature makes, if nodes have metrics.
    node_accuracy : callable or None
        As `TreeOfMetrics.node_accuracy`, if each node has a classifier of its own.
    performance : Performance or None
        The scores on held-out training rows, if there were any and the model has kept them.
    view_metrics : dict of str to str
        The metric and the kernel that each view got, in words.
    n_weighed : int or None
        How many classes have a row in `view_weights`, if not all do.
    forecaster : Intervals, BaselineHazard or None
        Turns predictions into intervals, or risks into survival curves.
    covariates : DataFrame of shape (n_outputs, n_covariates), or None
        The coefficients of the columns that enter without a penalty.
    """

    method: str
    task: "Task"
    classes: np.ndarray
    scored_nodes: list[Any] = field(default_factory=list)
    has_scores: bool = True
    has_probabilities: bool = False
    has_suspects: bool = False
    has_feature_importances: bool = False
    decider: Decider | MultilabelDecider | None = None
    taxonomy: Taxonomy | None = None
    full_taxonomy: Taxonomy | None = None
    background: list[Any] = field(default_factory=list)
    view_weights: pd.DataFrame | None = None
    view_importances: pd.DataFrame | None = None
    view_needs: ViewNeeds | None = None
    view_families: dict[str, str] = field(default_factory=dict)
    feature_weights: pd.DataFrame | None = None
    node_accuracy: Callable[[Any, Any], pd.DataFrame] | None = None
    performance: Performance | None = None
    view_metrics: dict[str, str] = field(default_factory=dict)
    n_weighed: int | None = None
    forecaster: Intervals | BaselineHazard | None = None
    covariates: pd.DataFrame | None = None

    @property
    def decides(self) -> bool:
        """Whether the learner has `decide`."""
        return self.has_probabilities and self.decider is not None

    @property
    def options(self) -> tuple[str, ...]:
        """The options of `decide` that apply to this learner, or those of its forecasts."""
        return self.task.options if self.decides or self.forecaster else ()

    def covariate_table(self) -> pd.DataFrame | None:
        """Return a line for each covariate and output, or None if there are no covariates."""
        if self.covariates is None or not self.covariates.size:
            return None
        n_outputs, n_covariates = self.covariates.shape
        table = pd.DataFrame({"covariate": np.tile(self.covariates.columns.astype(str), n_outputs)})
        if n_outputs > 1 or self.task.name == "classification":
            kind = "class" if self.task.name == "classification" else "target"
            table[kind] = np.repeat(list(map(node_text, self.covariates.index)), n_covariates)
        table["coefficient"] = self.covariates.to_numpy(float).ravel()
        if self.task.name == "survival":
            table["hazard ratio"] = np.exp(table["coefficient"].clip(upper=700))
        return table

    def needs_table(self) -> pd.DataFrame | None:
        """Return the table of `MKLClassifierCV.view_needs`, if it was measured."""
        if self.view_needs is None or self.view_importances is None:
            return None
        n_classes = self.n_weighed or len(self.classes)
        return self.view_needs.frame(self.view_importances.to_numpy()[:n_classes])

    def settle(self, policy: Policy) -> Policy:
        """Return `policy`, checked against the learner and ready for any number of batches."""
        return self.decider.settle(policy) if self.decides and self.decider else policy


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


class DecidingMixin:
    """Goes before a classifier's other bases, and needs a fitted `decider_` and `_assess`."""

    decider_: Decider | MultilabelDecider
    _assess: Callable[..., Assessment]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return accuracy, or for multi-label data the mean average precision over known labels.

        A row labelled with an inner node is right if its class lies below that node. Background
        rows are left out, and with no other row the score is NaN.
        """
        check_is_fitted(self)
        return self.decider_.score(self, X, y, sample_weight)

    def predict_node_proba(self, X: Any, *, prior: Any = "training") -> pd.DataFrame:
        """Return probabilities with one column per node of the taxonomy.

        With one label per row, children sum to their parent. With multi-label data, a parent is
        never below its child. `prior` is that of `decide`.
        """
        scores, probabilities, *_ = self._assess_to_decide(X)
        policy = self.decider_.settle(Policy(unknown_rate=0, prior=prior))
        _, probabilities = self.decider_.under_prior(scores, probabilities, policy)
        return self.decider_.node_table(probabilities)

    def decide(
        self,
        X: Any,
        *,
        choose: str = "probable",
        min_confidence: float | None = None,
        target_accuracy: float | None = None,
        unknown_rate: float = 0.05,
        top: int = 1,
        target_precision: float | None = None,
        prior: Any = "training",
    ) -> pd.DataFrame:
        """Return answers that may stop at an inner node, or say that a row is of no known class.

        Parameters
        ----------
        X : as for `predict`
        choose : {"probable", "similar"}, default="probable"
            The best leaf is the most probable one, or that of the best expected semantic
            similarity to the truth.
        min_confidence : float, optional
            If the best leaf is less probable than this, answer with the deepest node that is not.
        target_accuracy : float, optional
            Give the most specific answers that were right this often on held-out rows of known
            classes. An answer is right if it is the true leaf or a node above it.
        unknown_rate : float, default=0.05
            The fraction of held-out rows of known classes that would be flagged as unknown.
        top : int, default=1
            How many leaves to list.
        target_precision : float, optional
            Answer with a leaf only from the probability at which held-out leaf answers were right
            this often. Otherwise answer with the deepest inner node that is this probable.
        prior : {"training", "uniform"}, dict, Series or array, default="training"
            How common the classes are among the rows of `X`: as in training, all alike, or a
            share or count for each, by name or in the order of `classes_`. The probabilities and
            the threshold of a target follow it. It needs one label per row.

        Returns
        -------
        DataFrame
            `label` is the answer, with its `probability`, `rank`, `path` and `training_rows`.
            `status` is "ok", "coarse" or "unknown", with "unchecked" for "ok" if no training row
            could be held out. `novelty` runs from 0 to 1. With a confidence or a target, an
            unknown row's label is the root. `leaf` and `leaf_probability` are the best leaf's,
            followed by `leaf_2` and so on.

            For multi-label data it has one column of booleans per label. Each label has the
            threshold of its best held-out F1, or `min_confidence`, or the least whose held-out
            precision reached `target_precision` or `target_accuracy`.
        """
        policy = Policy(
            choose, min_confidence, target_accuracy, unknown_rate, top, target_precision, prior
        )
        scores, probabilities, novelty_scores, lacks_views, _ = self._assess_to_decide(X)
        policy = self.decider_.settle(policy)
        _, probabilities = self.decider_.under_prior(scores, probabilities, policy)
        return self.decider_.decide(probabilities, novelty_scores, policy, lacks_views)

    def _assess_to_decide(self, X: Any) -> Assessment:
        if not hasattr(self, "predict_proba"):
            raise InputError("rule='paper' gives no probabilities to decide by. Use rule='soft'.")
        return self._assess(X)
