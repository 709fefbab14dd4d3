"""lp-norm MKL that chooses p and C, and gives probabilities."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.mkl._base import BaseMKLClassifier
from taxokern.mkl._base_cv import BaseMKLCV
from taxokern.mkl._many_rows import mixed_readout
from taxokern.mkl._novelty import NoveltyLearner
from taxokern.mkl.engine._source import MetricProvider
from taxokern.selection import _internal as selection
from taxokern.taxonomy import Taxonomy


@dataclass(eq=False, repr=False, kw_only=True)
class MKLClassifierCV(selection.DecidingMixin, BaseMKLCV, BaseMKLClassifier):
    """`MKLClassifier` with p and C chosen by cross-validation, and calibrated probabilities.

    With one label per row, all classes get the p and C with the lowest held-out log loss. With
    multi-label data each label gets its own, chosen by its average precision and the mean over all
    labels. `decision_function` gives calibrated log-odds. With ``missing="impute"``, they are
    calibrated again for the views that each row has.

    Parameters
    ----------
    ps : sequence of float, default=(1, 1.125, 4/3, 2, inf)
    Cs : sequence of float, default=five values from 0.1 to 10
        If an end of the default grid wins, a few values beyond it are tried too, so `C_` may lie
        outside `Cs`. That is not done with ``metric="none"``.
    cv : int, splitter or iterable of (train, test), default=3
        A number gives shuffled, stratified folds that keep `groups` whole.
    full_grid : bool, default=False
        Whether to solve every p and C in every fold. By default, those that trail are dropped.
    taxonomy : Taxonomy, optional
        Its inner nodes are learned too, and their scores are added to those of their leaves. A
        row's label may then be an inner node.
    background : label or list of labels, optional
        Rows with these labels are negatives for every class and node, and are never predicted.
    metric : {"auto", "none", "diagonal", "full"} or dict, default="auto"
        The metric under each view's kernel, for all views or by name. "diagonal" weighs the
        columns, and "full" also mixes them. "auto" takes what does best on held-out rows, which
        may be none. Histograms and precomputed kernels get none.
    adjust : str or list of str, optional
        Views or columns, such as age and sex, that enter linearly and without a penalty. All
        importances are then what a view or feature adds beyond them. The hinge is then squared.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the metrics and the sample of landmarks.
    views, kernel, scale, width, normalize, missing, class_weight, tol, max_iter
        As in `MKLClassifier`.
    max_memory, landmarks, n_jobs
        As in `MKLClassifier`.

    Attributes
    ----------
    p_, C_ : ndarray of shape (k,)
        The choice for each binary problem.
    view_metrics_ : dict of str to str
        The metric and the kernel that each view got, in words.
    covariate_coef_ : DataFrame of shape (n_classes, n_covariates)
        The change in log-odds per unit of each column in `adjust`. Two classes have one row.
    taxonomy_ : Taxonomy
        The compact form on the classes; flat if none was given. The k problems are the classes,
        then its inner nodes below the root.
    blend_ : float
        The weight of the ancestors' scores, chosen by held-out log loss.
    cv_scores_ : ndarray of shape (k, n_ps, n_Cs)
        Held-out average precision, or negative log loss. A dropped point stands as far below the
        best as it did when it was dropped.
    view_importances_ : ndarray of shape (k, M)
        How much the held-out log loss rises without a view, divided by the class's entropy.
        About 0 for a view that the class does not rely on; NaN if the class was never tested.
        Nothing is refitted, so it can pass 1. `view_needs` says whether a view can be dropped.

    The attributes of `MKLClassifier` are there too.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MKLClassifierCV(views={"sepal": [0, 1], "petal": [2, 3]}).fit(X, y)
    >>> model.view_names_[model.view_importances_[2].argmax()]
    'petal'
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    taxonomy: Taxonomy | None = None
    background: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit to one label per row, or to an (n, k) matrix of 0, 1 and NaN (unknown).

        Rows with the same value in `groups`, such as one patient's, are held out together. So
        are copies of a row, if `cv` is a number. `unlabelled` are more rows in the form of `X`,
        which only shape the metrics.
        """
        return self._fit(X, y, sample_weight, groups, unlabelled)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities, (n, n_classes). Rows sum to 1, except for multi-label data."""
        return self._assess(X).probabilities[:, : len(self.classes_)]

    def explain(self, X: Any, label: Any = None, *, by: str = "view") -> pd.DataFrame:
        """Return what each view adds to one class's log-odds, beyond its mean on the training rows.

        The class is `label`, or else each row's best, and it indexes the result. The last column,
        "baseline", holds the rest, so that a row adds up to that class's `decision_function`.
        With two classes that is the log-odds of the one against the other.

        With ``by="feature"`` there is a column for each (view, feature), from integrated gradients.
        """
        scored, classes = self._scored(X), self.classes_.tolist()
        own = scored.outputs
        if label is None:
            chosen = self.decider_.calibrated(own)[0][:, : len(classes)].argmax(axis=1)
        elif label in classes:
            chosen = np.full(len(own), classes.index(label))
        else:
            raise InputError(f"{label!r} is not one of the classes, {listed(classes)}.")

        picked = self.decider_.coefficients(own, chosen)
        index = selection.node_index([classes[code] for code in chosen], "label")
        return self._explain(X, scored, picked, by).set_axis(index)

    def suspects(self, top: int = 50) -> pd.DataFrame:
        """Return up to `top` training rows whose held-out prediction contradicts their label.

        The columns are `row` (from 0), `label`, `label_probability`, `predicted` and
        `probability`. The widest gap between the two probabilities comes first. With multi-label
        data a line is about one label of a row: "cat" against "not cat", or the reverse. Only rows
        that were held out can be listed, and none that is labelled as background or with an inner
        node.
        """
        check_is_fitted(self)
        return self.suspects_.frame(top)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        unlabelled: Any = None,
        more_metrics: MetricProvider | None = None,
        report: Callable[[tuple[selection.HeldOutScores, np.ndarray]], None] | None = None,
        *,
        explain: bool = True,
    ) -> Self:
        """Fit. `more_metrics` provides those of views for which `metric` is "none".

        `report` is given the held-out scores, and each row's held-out novelty score or NaN.
        """
        chosen = self._search(
            X, y, sample_weight, groups, unlabelled, more_metrics, explain=explain
        )
        held_out, training = chosen.held_out, chosen.held_out.training
        task = training.problems.task
        assert isinstance(task, selection.ClassTask)
        self.readout_, self.blend_ = task.calibrate(held_out.scores, self.n_jobs)
        if chosen.final is not None:
            self.readout_ = mixed_readout(self.readout_, held_out, chosen.final, chosen.spare_rows)
        self.decider_, self.suspects_ = task.fit_decider(held_out.scores, self.readout_)
        self.taxonomy_ = training.problems.tree
        novelty = NoveltyLearner(training, held_out.kernel_weights)
        expansion = self._measure_and_refit(chosen, novelty.hold_out, explain=explain)
        self._novelty, kept = novelty.finish(expansion.columns, self.decider_)
        if report is not None:
            report((held_out.scores, novelty.by_row))
        self._keep(training, expansion, kept)
        return self

    def _make_problems(self, targets: selection.Targets, sample_weight: Any) -> selection.Problems:
        return targets.task.make_problems(
            targets, sample_weight, self.class_weight, self.taxonomy, self.background
        )

    def _summarize(self) -> selection.Summary:
        return replace(
            super()._summarize(),
            scored_nodes=self.problem_names_[len(self.classes_) : len(self.readout_.offsets)],
            has_probabilities=True,
            has_suspects=True,
            decider=self.decider_,
            taxonomy=self.taxonomy_,
            background=selection.background_of(self),
        )

    def _assess(self, X: Any) -> selection.Assessment:
        parts, novelty = [], getattr(self, "_novelty", None)
        for chunk in self._chunks(X):
            if novelty is None:
                raw = chunk.terms.sum(axis=2) + self.intercept_ + self.view_means_.sum(axis=1)
                novelty_scores = selection.novelty_score(raw, len(self.classes_))
            elif chunk.rows is None:
                novelty_scores = np.empty(0)
            else:
                novelty_scores = novelty.scores(novelty.reference.signs(chunk.stack, chunk.rows))
            parts.append((chunk.outputs, novelty_scores, chunk.recalibrated))
        log_odds, novelty_scores, recalibrated = map(np.concatenate, zip(*parts, strict=True))
        scores, probabilities = self.decider_.calibrated(log_odds)
        return selection.Assessment(scores, probabilities, novelty_scores, recalibrated)
