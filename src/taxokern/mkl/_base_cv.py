"""What the cross-validated estimators share, whatever their task."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from taxokern._memory import budget_bytes, memory_budget, release_memory
from taxokern._messages import require_choice
from taxokern.exceptions import InputError
from taxokern.kernels._internal import ViewKernels
from taxokern.metric._internal import MetricLearner
from taxokern.mkl._absent_views import HeldOutViews
from taxokern.mkl._base import BaseMKL
from taxokern.mkl._covariates import (
    COVARIATES,
    Covariates,
    split_covariates,
    with_loose_columns,
)
from taxokern.mkl._features import Features, Slopes
from taxokern.mkl._importances import FeatureImportances, ImportanceLearner
from taxokern.mkl._many_rows import affordable_C, fix_metrics, sample_folds, spare_rows
from taxokern.mkl._rows import Rows, counted_elsewhere, patterns_of
from taxokern.mkl.engine._held_out import CrossValidated
from taxokern.mkl.engine._needed import NeedsLearner
from taxokern.mkl.engine._plan import are_many
from taxokern.mkl.engine._refit import Expansion, contributions, refit
from taxokern.mkl.engine._search import search
from taxokern.mkl.engine._source import MetricProvider, as_seed
from taxokern.mkl.engine._training import Cell, Training
from taxokern.mkl.solvers._settings import DEFAULT_CS, DEFAULT_PS, SolverSettings
from taxokern.selection import _internal as selection
from taxokern.views._internal import adjusted_names, has_no_rows


class Chosen(NamedTuple):
    """The result of the search: a grid point per problem, and the folds' models there."""

    cells: list[Cell]
    held_out: CrossValidated
    group_of: np.ndarray
    has_features: bool  # whether the columns mean anything to users
    final: Expansion | None  # the fit on all rows, which is made early if they are many
    spare_rows: np.ndarray  # of many rows, those that no fold holds out


class ScoreParts(NamedTuple):
    """The scores of n new rows, in parts."""

    terms: np.ndarray  # (n, k, M): what each view adds, beyond its mean on the training rows
    covariates: np.ndarray  # (n, c), centred
    outputs: np.ndarray  # (n, n_outputs): log-odds, predictions or risks
    recalibrated: np.ndarray  # (n,): whether a row lacks views, and the rest were weighted anew
    spread: np.ndarray  # (n, n_outputs): the typical error of such a row's prediction, or NaN
    stack: Any = None  # of a chunk only: its kernels
    rows: Rows | None = None


@dataclass(eq=False, repr=False)
class BaseMKLCV(BaseMKL):
    """MKL that chooses its metrics, p and C on held-out rows, and explains itself by them."""

    ps: Sequence[float] = DEFAULT_PS
    _: KW_ONLY
    Cs: Sequence[float] = DEFAULT_CS
    cv: Any = 3
    full_grid: bool = False
    metric: Any = "auto"
    adjust: Any = None

    _task: ClassVar[selection.Task | None] = None  # None is that of classes, which y decides

    @property
    def view_metrics_(self) -> dict[str, str]:
        check_is_fitted(self)
        if isinstance(self.kernels_, ViewKernels):
            return self.kernels_.describe()
        return dict.fromkeys(self.view_names_, "none, precomputed kernel")

    @property
    def covariate_coef_(self) -> pd.DataFrame:
        check_is_fitted(self)
        if self._covariates is None:
            raise AttributeError("covariate_coef_ is only there after a fit with `adjust`.")
        coef, names = self.readout_.weights @ self._linear, self.problem_names_
        if len(coef) > len(names):  # two classes
            coef = coef[1:] - coef[:1]
        index = selection.node_index(names[: len(coef)], "class")
        return pd.DataFrame(self._covariates.contrasts(coef), index, self._covariates.names)

    def feature_importances(self) -> pd.DataFrame:
        """Return how much each feature matters to each class and inner node, on held-out rows.

        The lines are sorted by class, and then by falling importance. For regression the "class" is
        a target, and for survival "risk"; their rows above and below the mean are set against each
        other, and the gap is one of predictions. The columns are:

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

    def view_needs(self) -> pd.DataFrame:
        """Return what is lost if the model is fitted again without each view or family.

        `needed` is the rise in held-out loss, divided by the loss of a blind guess, with
        a 95% interval from `low` to `high`. It is NaN for what was skipped to save time. `used` is
        the mean of `view_importances_` over the classes, summed over a family's views. `kind` is
        "view" or "family", and `verdict` puts the figures in words. The most needed come first.
        """
        check_is_fitted(self)
        if (table := self._summarize().needs_table()) is None:
            raise InputError("This model predates the refits without each view. Fit it again.")
        return table

    def _fit_to_predict(self, X: Any, y: Any, groups: Any) -> Self:
        """Fit for the same predictions as `fit`, without the time for explanations and novelty."""
        return self._fit(X, y, None, groups, explain=False)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, *, explain: bool = True
    ) -> Self:
        """Call `_search`, set `readout_`, and call `_measure_and_refit` and `_keep`."""
        raise NotImplementedError

    def _make_problems(self, targets: selection.Targets, sample_weight: Any) -> selection.Problems:
        return targets.task.make_problems(targets, sample_weight, None, None, None)

    def _search(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        unlabelled: Any,
        more_metrics: MetricProvider | None = None,
        *,
        explain: bool,
    ) -> Chosen:
        """Choose the metrics, p and C."""
        targets = selection.encode_targets(y, self._task)
        if explain:
            self._warn_of_confounding(X, targets, groups)
            selection.warn_of_few_events(targets)
        groups = self._with_repeats(X, len(targets.matrix), groups)
        folds = selection.make_folds(self.cv, targets, groups, self.random_state)
        problems = self._make_problems(targets, sample_weight)
        del targets  # with many classes, its matrix is large
        solver = SolverSettings.of(self.ps, self.Cs, self.tol, self.max_iter)
        training, plan = self._make_training(X, problems, sample_weight, solver, len(folds))
        learner = self._choose_metrics(training, folds, unlabelled, more_metrics)
        group_of, spare = selection.group_codes(groups, len(problems.matrix)), np.arange(0)
        has_default_Cs, largest_C = np.array_equal(solver.Cs, type(self).Cs), np.inf
        if folds and plan.landmarks and are_many(len(group_of)):
            assert learner is not None
            folds = sample_folds(folds, training.problems, plan.held_out_rows)
            spare = spare_rows(folds, group_of)
            fix_metrics(training, learner, folds[0], spare, fewer=self.landmarks is None)
            largest_C = affordable_C(training) if has_default_Cs else np.inf

        # Without metrics, the classifier keeps to the grid of the first release.
        extend = has_default_Cs and (self.metric != "none" or training.problems.is_smooth)
        searched = search(
            training, folds, drop=not self.full_grid, extend=extend, largest_C=largest_C
        )
        self.cv_scores_, self._n_folds = searched.cv_scores, len(folds)
        cells, held_out = searched.choose(plan.held_out_rows)
        held_out.warn_of_skipped()
        self.p_, self.C_ = training.solver.values_at(cells)
        # The columns of kernels, of image features and of a forest's nodes mean nothing to users.
        has_features = not (self._precomputed or training.source.X.fingerprint or more_metrics)
        final = None
        if len(spare):
            (final,) = refit(training, cells)
            release_memory()
        return Chosen(cells, held_out, group_of, has_features, final, spare)

    def _measure_and_refit(
        self, chosen: Chosen, *visitors: Callable[[np.ndarray, np.ndarray], None], explain: bool
    ) -> Expansion:
        """Measure the folds' models, and fit on all rows. `visitors` get each fold's rows."""
        cells, held_out, group_of, has_features, final, _ = chosen
        training, features = held_out.training, None
        needs = NeedsLearner(held_out, cells)
        if explain and has_features:
            with memory_budget(self.max_memory):
                features = ImportanceLearner(held_out, self.readout_)
            visitors = (*visitors, features.hold_out)
        imputes = self.missing == "impute" and not self._precomputed
        view_scores = []
        if explain or imputes:
            view_scores = held_out.view_scores(*(*visitors, needs.hold_out) if explain else ())
        self._importances = features.finish() if features else FeatureImportances.none()
        self.view_importances_ = held_out.view_importances(view_scores)
        self._performance = self._view_needs = self._held_out_views = None
        if explain:
            task = training.problems.task
            self._performance = task.performance(held_out.scores, self.readout_, group_of)
            self._view_needs = needs.finish(group_of)
        expansion = final or refit(training, cells)[0]
        if imputes:
            self._held_out_views = HeldOutViews.of(held_out, view_scores, expansion)
        return expansion

    def _keep(self, training: Training, expansion: Expansion, kept: np.ndarray) -> None:
        """End the fit. The kernels hold on to the rows `kept`, with the support vectors."""
        self._support_columns = np.searchsorted(kept, expansion.columns)
        self._kept_rows = kept if training.source.landmarks is None else expansion.support
        self._linear = expansion.linear
        self._set_fitted(training, replace(expansion, columns=kept))

    def _read(self, X: Any, *, reset: bool) -> Any:
        read = super()._read(X, reset=reset)
        names = adjusted_names(self.adjust) if reset else getattr(self._covariates, "adjust", [])
        if names and self._precomputed:
            message = "Covariates are columns, so `adjust` does not go with precomputed kernels."
            raise InputError(message, option="adjust")
        return with_loose_columns(read, X, names)

    def _read_new(self, X: Any) -> Any:
        with counted_elsewhere():
            return self._split(super()._read_new(X))[0]

    def _split(self, X: Any) -> tuple[Any, np.ndarray | None]:
        """Return rows as the kernels take them, and their covariates."""
        return (X, None) if self._covariates is None else self._covariates.split(X)

    def _fit_covariates(
        self, X: Any, problems: selection.Problems, weights: np.ndarray
    ) -> tuple[Any, selection.Problems]:
        self._covariates: Covariates | None = None
        if not (names := adjusted_names(self.adjust)):
            return X, problems
        self._covariates, X, table = Covariates.fit_split(X, names, self.missing, weights)
        return X, replace(problems, covariates=table)

    def _warn_of_confounding(self, X: Any, targets: selection.Targets, groups: Any) -> None:
        covariates = None
        if adjusted_names(self.adjust) and len(X := self._read(X, reset=True)) == len(
            targets.matrix
        ):
            covariates = split_covariates(X, self.adjust)[1]
        selection.warn_of_confounding(targets, groups, covariates)

    def _with_repeats(self, X: Any, n_rows: int, groups: Any) -> Any:
        """Return `groups`, merged so that the copies of a row are in one group."""
        if self._precomputed or not isinstance(self.cv, Integral):
            return groups
        X = self._read(X, reset=True)
        return selection.groups_of_repeats(X, groups) if len(X) == n_rows else groups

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
        columns = self._support_columns, self.dual_coef_, self.kernel_weights_
        return self._importances, Slopes(self.kernels_, Features.of(self.kernels_), *columns)

    def _explain(self, X: Any, scored: ScoreParts, picked: np.ndarray, by: str) -> pd.DataFrame:
        """Split ``sum(picked * outputs)`` of each row among views or features, and covariates."""
        require_choice("by", by, ("view", "feature"))
        mixtures = picked @ self.readout_.weights
        if by == "view":
            parts = np.einsum("ik,ikm->im", mixtures, scored.terms)
            columns = [(view, "") for view in self.view_names_]
        else:
            importances, slopes = self._explainers()
            rows = Rows.of(self.kernels_, self._read_new(X))
            parts = slopes.contributions(rows, importances.means, mixtures)
            columns = list(zip(slopes.features.views, slopes.features.names, strict=True))
        if self._covariates is not None:
            linear, names = mixtures @ self._linear * scored.covariates, self._covariates.names
            parts = np.column_stack([parts, linear.sum(axis=1) if by == "view" else linear])
            columns += [(COVARIATES, name) for name in (names if by == "feature" else [""])]
        rest = np.sum(picked * scored.outputs, axis=1) - parts.sum(axis=1)
        index = pd.MultiIndex.from_tuples([*columns, ("baseline", "")], names=["view", "feature"])
        if by == "view":
            index = index.get_level_values(0).rename(None)
        return pd.DataFrame(np.column_stack([parts, rest]), columns=index)

    def _summarize(self) -> selection.Summary:
        nodes = selection.node_index(self.problem_names_, "node")
        return replace(
            super()._summarize(),
            has_feature_importances=bool(self._importances and len(self._importances.lines)),
            performance=self._performance,
            view_needs=self._view_needs,
            view_metrics=self.view_metrics_,
            view_importances=pd.DataFrame(self.view_importances_, nodes, self.view_names_),
            covariates=getattr(self, "covariate_coef_", None),
        )

    def _scored(self, X: Any) -> ScoreParts:
        chunks = (chunk[:5] for chunk in self._chunks(X))
        return ScoreParts._make([*map(np.concatenate, zip(*chunks, strict=True)), None, None])

    def _chunks(self, X: Any) -> Iterator[ScoreParts]:
        """Yield the scores of the rows in chunks, the first of which is empty."""
        X, covariates = self._split(BaseMKL._read_new(self, X))
        sample, readout = self._held_out_views, self.readout_
        coef, weights, start = self.dual_coef_, self.kernel_weights_, 0
        if self._support_columns is not None:  # the kernels may hold more rows, for novelty
            coef = np.zeros((len(coef), self.kernels_.n_kept_, *coef.shape[2:]), coef.dtype)
            coef[:, self._support_columns] = self.dual_coef_
        baseline, corrections = readout(self.intercept_ + self.view_means_.sum(axis=1)), {}
        linear = np.empty((len(weights), 0)) if covariates is None else self._linear
        none = np.empty((0, len(baseline)))
        yield ScoreParts(np.empty((0, *weights.shape)), linear[:0], none, none[:, 0] > 0, none)

        read = None
        for stack in self.kernels_.stacks(X):
            read = read or Rows.of(self.kernels_, X)  # after the kernels have checked X
            some, start = slice(start, start + len(stack)), start + len(stack)
            rows = read.take(some)
            table = np.empty((len(stack), 0)) if covariates is None else covariates[some]
            unweighted = contributions(stack, coef, np.ones(1))
            terms = unweighted * weights - self.view_means_
            offsets = np.tile(baseline, (len(stack), 1))
            spread = np.full(offsets.shape, np.nan)
            for absent, alike in patterns_of(rows.absent):
                if sample is not None and absent.any():
                    if (key := absent.tobytes()) not in corrections:
                        task = self._outputs()[0]
                        corrections[key] = sample.recalibrate(absent, task, readout, weights)
                    new_weights, offsets[alike], spread[alike] = corrections[key]
                    terms[alike] = (unweighted[alike] - sample.centres) * new_weights
            outputs = (terms.sum(axis=2) + table @ linear.T) @ readout.weights.T + offsets
            recalibrated = np.asarray(rows.absent.any(axis=1) & (sample is not None))
            yield ScoreParts(terms, table, outputs, recalibrated, spread, stack, rows)

    def _choose_metrics(
        self,
        training: Training,
        folds: list[selection.Fold],
        unlabelled: Any,
        more: MetricProvider | None,
    ) -> MetricLearner | None:
        """Choose each view's metric, and give `training` what learns them from a fold's rows."""
        source, kernels = training.source, training.source.kernels
        unlabelled = None if has_no_rows(unlabelled) else unlabelled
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
            unlabelled = kernels.read(self._split(self._read(unlabelled, reset=False))[0])
        learner = MetricLearner(
            rows,
            dict(zip(kernels.names_, kernels.view_blocks_, strict=True)),
            training.problems,
            unlabelled,
            budget_bytes(self.max_memory),
            as_seed(self.random_state),
            self.n_jobs,
        )
        with memory_budget(self.max_memory):
            learner.choose(self.metric, folds)
        source.metrics = lambda train: learner(train) | (more(train) if more else {})
        return learner
