"""lp-norm MKL that chooses p and C, and gives probabilities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from taxokern._memory import budget_bytes
from taxokern._messages import listed, require_choice
from taxokern.exceptions import InputError
from taxokern.kernels._internal import ViewKernels
from taxokern.metric._internal import MetricLearner
from taxokern.mkl._absent_views import HeldOutViews
from taxokern.mkl._base import BaseMKL
from taxokern.mkl._features import Features, Slopes
from taxokern.mkl._importances import FeatureImportances, ImportanceLearner
from taxokern.mkl._novelty import NoveltyLearner
from taxokern.mkl._rows import Rows, patterns_of
from taxokern.mkl.engine._needed import NeedsLearner
from taxokern.mkl.engine._refit import contributions, refit
from taxokern.mkl.engine._search import search
from taxokern.mkl.engine._source import MetricProvider, as_seed
from taxokern.mkl.engine._training import Training
from taxokern.mkl.solvers._hinge import DEFAULT_CS, DEFAULT_PS, HingeSolver
from taxokern.selection import _internal as selection
from taxokern.taxonomy import Taxonomy


@dataclass(eq=False, repr=False)
class MKLClassifierCV(selection.DecidingMixin, BaseMKL):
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
    taxonomy : Taxonomy, optional
        Its inner nodes are learned too, and their scores are added to those of their leaves. A
        row's label may then be an inner node.
    background : label or list of labels, optional
        Rows with these labels are negatives for every class and node, and are never predicted.
    metric : {"auto", "none", "diagonal", "full"} or dict, default="auto"
        The metric under each view's kernel, for all views or by name. "diagonal" weighs the
        columns, and "full" also mixes them. "auto" takes what does best on held-out rows, which
        may be none. Histograms and precomputed kernels get none.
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
    taxonomy_ : Taxonomy
        The compact form on the classes; flat if none was given. The k problems are the classes,
        then its inner nodes below the root.
    blend_ : float
        The weight of the ancestors' scores, chosen by held-out log loss.
    cv_scores_ : ndarray of shape (k, n_ps, n_Cs)
        Held-out average precision, or negative log loss.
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

    ps: Sequence[float] = DEFAULT_PS
    _: KW_ONLY
    Cs: Sequence[float] = DEFAULT_CS
    cv: Any = 3
    taxonomy: Taxonomy | None = None
    background: Any = None
    metric: Any = "auto"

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

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        unlabelled: Any = None,
        more_metrics: MetricProvider | None = None,
        report: Callable[[tuple[selection.HeldOutScores, np.ndarray]], None] | None = None,
    ) -> Self:
        """Fit. `more_metrics` provides those of views for which `metric` is "none".

        `report` is given the held-out scores, and each row's held-out novelty score or NaN.
        """
        targets = selection.encode_targets(y)
        groups = self._with_repeats(X, len(targets.matrix), groups)
        task, folds = (
            targets.task,
            selection.make_folds(self.cv, targets, groups, self.random_state),
        )
        problems = task.make_problems(
            targets, sample_weight, self.class_weight, self.taxonomy, self.background
        )
        del targets  # with many classes, its matrix is large
        solver = HingeSolver.of(self.ps, self.Cs, self.tol, self.max_iter)
        training, plan = self._make_training(X, problems, sample_weight, solver, len(folds))
        training.source.metrics = self._metric_provider(training, folds, unlabelled, more_metrics)

        searched = search(training, folds)
        self.cv_scores_, self._n_folds = searched.cv_scores, len(folds)
        extend = np.array_equal(solver.Cs, DEFAULT_CS) and self.metric != "none"
        cells, held_out = searched.choose(plan.held_out_rows, extend=extend)
        del searched  # it holds the whole grid
        held_out.warn_of_skipped()
        self.p_, self.C_ = training.solver.values_at(cells)
        novelty = NoveltyLearner(training, held_out.kernel_weights)
        self.readout_, self.blend_ = task.calibrate(held_out.scores, self.n_jobs)
        # The columns of kernels, of image features and of a forest's nodes mean nothing to users.
        has_features = not (self._precomputed or training.source.X.fingerprint or more_metrics)
        features = ImportanceLearner(held_out, self.readout_) if has_features else None
        needs = NeedsLearner(held_out, cells)
        view_scores = held_out.view_scores(
            novelty.hold_out, needs.hold_out, *[features.hold_out] if features else []
        )
        self._importances = features.finish() if features else FeatureImportances.none()
        self.view_importances_ = held_out.view_importances(view_scores)
        self.taxonomy_ = problems.tree
        self.decider_, self.suspects_ = task.fit_decider(held_out.scores, self.readout_)
        group_of = selection.group_codes(groups, len(problems.matrix))
        self._performance = task.performance(held_out.scores, self.readout_, group_of)
        self._view_needs = needs.finish(group_of)
        (expansion,) = refit(training, cells)
        self.held_out_views_ = None
        if self.missing == "impute" and not self._precomputed:
            self.held_out_views_ = HeldOutViews.of(held_out, view_scores, expansion)
        self.novelty_, kept = novelty.finish(expansion.columns, self.decider_)
        if report is not None:
            report((held_out.scores, novelty.by_row))
        self.support_columns_ = np.searchsorted(kept, expansion.columns)
        self._kept_rows = kept if plan.landmarks is None else expansion.support
        self._set_fitted(training, replace(expansion, columns=kept))
        return self

    @property
    def view_metrics_(self) -> dict[str, str]:
        check_is_fitted(self)
        if isinstance(self.kernels_, ViewKernels):
            return self.kernels_.describe()
        return dict.fromkeys(self.view_names_, "none, precomputed kernel")

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities, (n, n_classes). Rows sum to 1, except for multi-label data."""
        return self._assess(X).probabilities[:, : len(self.classes_)]

    def feature_importances(self) -> pd.DataFrame:
        """Return how much each feature matters to each class and inner node, on held-out rows.

        The lines are sorted by class, and then by falling importance. The columns are:

        - `class`, `view`, `feature`. An inner node's lines are about telling its children apart.
        - `importance`: its part of the gap in log-odds between rows of the class and other rows. It
          is near 0, on either side, for a useless feature. `spread` is its deviation over folds.
        - `direction`: 1 if higher values always speak for the class, -1 if lower ones do.
        - `stability`: the fraction of folds in which it was among the top 20, or the top quarter.
        - `group`: the leader of the features that correlate with it by 0.8 or more, if any do.
        - `level`: for a text column, the value that speaks most for the class.
        - `child`: at an inner node, the child that `direction` is about.
        - `shared_with`: at an inner node, the nearest ancestor that also has it among its top.
        """
        importances, slopes = self._explainers()
        return importances.frame(slopes.features)

    def explain(self, X: Any, label: Any = None, *, by: str = "view") -> pd.DataFrame:
        """Return what each view adds to one class's log-odds, beyond its mean on the training rows.

        The class is `label`, or else each row's best, and it indexes the result. The last column,
        "baseline", holds the rest, so that a row adds up to that class's `decision_function`.
        With two classes that is the log-odds of the one against the other.

        With ``by="feature"`` there is a column for each (view, feature), from integrated gradients.
        """
        require_choice("by", by, ("view", "feature"))
        terms, own, *_ = map(np.concatenate, zip(*self._chunks(X), strict=True))
        classes = self.classes_.tolist()
        if label is None:
            chosen = self.decider_.calibrated(own)[0][:, : len(classes)].argmax(axis=1)
        elif label in classes:
            chosen = np.full(len(terms), classes.index(label))
        else:
            raise InputError(f"{label!r} is not one of the classes, {listed(classes)}.")

        picked = self.decider_.coefficients(own, chosen)
        mixtures = picked @ self.readout_.weights
        if by == "view":
            parts = np.einsum("ik,ikm->im", mixtures, terms)
            columns = pd.Index([*self.view_names_, "baseline"])
        else:
            importances, slopes = self._explainers()
            rows = Rows.of(self.kernels_, self._read_new(X))
            parts = slopes.contributions(rows, importances.means, mixtures)
            names = [[*slopes.features.views, "baseline"], [*slopes.features.names, ""]]
            columns = pd.MultiIndex.from_arrays(names, names=["view", "feature"])
        return pd.DataFrame(
            np.column_stack([parts, np.sum(picked * own, axis=1) - parts.sum(axis=1)]),
            selection.node_index([classes[code] for code in chosen], "label"),
            columns,
        )

    def view_needs(self) -> pd.DataFrame:
        """Return what is lost if the model is fitted again without each view or family.

        `needed` is the rise in held-out log loss, divided by the log loss of a blind guess, with
        a 95% interval from `low` to `high`. It is NaN for what was skipped to save time. `used` is
        the mean of `view_importances_` over the classes, summed over a family's views. `kind` is
        "view" or "family", and `verdict` puts the figures in words. The most needed come first.
        """
        check_is_fitted(self)
        if (table := self._summarize().needs_table()) is None:
            raise InputError("This model predates the refits without each view. Fit it again.")
        return table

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

    def _explainers(self) -> tuple[FeatureImportances, Slopes]:
        check_is_fitted(self)
        if self._importances is None:
            raise InputError(
                "This model is from a release that did not measure the importance of features. "
                "It must be fitted again for this."
            )
        if self._importances.lines.empty:
            raise InputError(
                "This model has no importances of features: it was fitted on images or kernels, "
                "whose columns have no meaning, or no fold held out rows of a class together with "
                "rows of another, as with too few rows or a group for each class. "
                "`fit --verbose` and the report show the views that each class relies on, and "
                "`explain MODEL IMAGE...` shows why an image got its answer."
            )
        assert isinstance(self.kernels_, ViewKernels)
        columns = self.support_columns_, self.dual_coef_, self.kernel_weights_
        return self._importances, Slopes(self.kernels_, Features.of(self.kernels_), *columns)

    def _with_repeats(self, X: Any, n_rows: int, groups: Any) -> Any:
        """Return `groups`, merged so that the copies of a row are in one group."""
        if self._precomputed or not isinstance(self.cv, Integral):
            return groups
        X = self._read(X, reset=True)
        return selection.groups_of_repeats(X, groups) if len(X) == n_rows else groups

    def _summarize(self) -> selection.Summary:
        nodes = selection.node_index(self.problem_names_, "node")
        return replace(
            super()._summarize(),
            scored_nodes=self.problem_names_[len(self.classes_) : len(self.readout_.offsets)],
            has_probabilities=True,
            has_suspects=True,
            has_feature_importances=bool(self._importances and len(self._importances.lines)),
            performance=self._performance,
            view_needs=self._view_needs,
            decider=self.decider_,
            taxonomy=self.taxonomy_,
            view_metrics=self.view_metrics_,
            background=selection.background_of(self),
            view_importances=pd.DataFrame(self.view_importances_, nodes, self.view_names_),
        )

    def _assess(self, X: Any) -> selection.Assessment:
        chunks = (chunk[1:] for chunk in self._chunks(X))
        log_odds, signs, recalibrated = map(np.concatenate, zip(*chunks, strict=True))
        novelty_scores = signs[:, 0] if self.novelty_ is None else self.novelty_.scores(signs)
        scores, probabilities = self.decider_.calibrated(log_odds)
        return selection.Assessment(scores, probabilities, novelty_scores, recalibrated)

    def _chunks(self, X: Any) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield four arrays for each chunk of rows.

        They are the views' centred contributions (n, k, M), the log-odds, the signs of novelty,
        and whether a row was recalibrated for the views that it has.
        """
        X, sample, readout = self._read_new(X), self.held_out_views_, self.readout_
        coef, weights, start = self.dual_coef_, self.kernel_weights_, 0
        if self.novelty_ is not None:  # the kernels hold its rows beside the support vectors
            n_kept = len(np.union1d(self.support_columns_, self.novelty_.reference.columns))
            coef = np.zeros((len(coef), n_kept, *coef.shape[2:]), coef.dtype)
            coef[:, self.support_columns_] = self.dual_coef_
        baseline, corrections = self.intercept_ + self.view_means_.sum(axis=1), {}
        n_signs = 1 if self.novelty_ is None else 1 + len(self.novelty_.centres)
        yield (
            np.empty((0, *weights.shape)),
            np.empty((0, len(readout.offsets))),
            np.empty((0, n_signs)),
            np.empty(0, bool),
        )

        read = None
        for stack in self.kernels_.stacks(X):
            read = read or Rows.of(self.kernels_, X)  # after the kernels have checked X
            rows, start = read.take(slice(start, start + len(stack))), start + len(stack)
            unweighted = contributions(stack, coef, np.ones(1))
            terms = unweighted * weights - self.view_means_
            offsets = np.tile(readout(baseline), (len(stack), 1))
            for absent, some in patterns_of(rows.absent):
                if sample is not None and absent.any():
                    if (key := absent.tobytes()) not in corrections:
                        corrections[key] = sample.recalibrate(absent, readout, weights)
                    new_weights, offsets[some] = corrections[key]
                    terms[some] = (unweighted[some] - sample.centres) * new_weights
            if self.novelty_ is None:
                raw = terms.sum(axis=2) + baseline
                signs = selection.novelty_score(raw, len(self.classes_))[:, None]
            else:
                signs = self.novelty_.reference.signs(stack, rows)
            log_odds = terms.sum(axis=2) @ readout.weights.T + offsets
            recalibrated = np.asarray(rows.absent.any(axis=1) & (sample is not None))
            yield terms, log_odds, signs, recalibrated

    def _metric_provider(
        self,
        training: Training,
        folds: list[selection.Fold],
        unlabelled: Any,
        more: MetricProvider | None,
    ) -> MetricProvider | None:
        """Choose each view's metric, and return what learns them from a fold's training rows."""
        source, kernels = training.source, training.source.kernels
        if not isinstance(kernels, ViewKernels):
            if self.metric not in ("auto", "none") or unlabelled is not None:
                raise InputError(
                    "Metrics need features. With precomputed kernels, leave out `metric` and "
                    "unlabelled rows.",
                    option="metric",
                )
            return None
        rows = source.rows
        if unlabelled is not None:
            has_rows = getattr(unlabelled, "shape", None) is None or unlabelled.shape[0] > 0
            unlabelled = kernels.read(self._read(unlabelled, reset=False)) if has_rows else None
        learner = MetricLearner(
            rows,
            dict(zip(kernels.names_, kernels.view_blocks_, strict=True)),
            training.problems,
            unlabelled,
            budget_bytes(self.max_memory),
            as_seed(self.random_state),
            self.n_jobs,
        ).choose(self.metric, folds)
        return lambda train: learner(train) | (more(train) if more else {})
