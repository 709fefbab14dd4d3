"""What the two MKL estimators share: their inputs, their final fit and their predictions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from taxokern._threads import thread_count
from taxokern.exceptions import InputError
from taxokern.kernels._internal import Nystrom, PrecomputedKernels, ViewKernels
from taxokern.mkl._grid import GridSolver
from taxokern.mkl._linear import LinearSolver
from taxokern.mkl._path import checked_grid, scaled_costs, warn_unless_converged
from taxokern.mkl._plan import Plan, Sizes, choose_landmarks, plan_fit
from taxokern.mkl._problems import Problems
from taxokern.mkl._training import Cell, Task, Training
from taxokern.selection import mean_ap_scorer
from taxokern.selection._internal import Assessment, Summary, check_sample_weight, node_index
from taxokern.views import Views
from taxokern.views._internal import estimator_views

_NEVER = -1e3  # the score of a class whose rows all have weight 0


class BaseMKL(ClassifierMixin, BaseEstimator):
    """One-vs-rest MKL. Subclasses decide where p and C come from."""

    views: Any
    kernel: Any
    scale: Any
    width: Any
    normalize: bool
    missing: str
    class_weight: Any
    tol: float
    max_iter: int
    max_memory: float | str | None
    landmarks: int | None
    n_jobs: int | None

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (n, n_classes); with two classes, (n,) in favour of ``classes_[1]``."""
        scores = self._problem_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 and not self.multilabel_ else scores

    def predict(self, X: Any) -> np.ndarray:
        """One of `classes_` a row, or for multi-label data an (n, n_classes) matrix of 0 and 1."""
        scores = self.decision_function(X)
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or for multi-label data the mean average precision over known labels."""
        check_is_fitted(self)
        if self.multilabel_:
            return mean_ap_scorer(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)

    def view_weights(self) -> pd.DataFrame:
        """Each view's share of the kernel weights, with a row for each class and inner node."""
        check_is_fitted(self)
        totals = self.kernel_weights_.sum(axis=1, keepdims=True)
        shares = self.kernel_weights_ / np.where(totals > 0, totals, 1)
        return pd.DataFrame(shares, node_index(self.problem_names_, "node"), self.view_names_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.sparse = not self._precomputed
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.views, str) and self.views == "precomputed"

    def _assess(self, X: Any) -> Assessment:
        return Assessment.of_scores(self.decision_function(X))

    def _summarize(self) -> Summary:
        return Summary(
            "multiple kernel learning",
            self.classes_,
            self.multilabel_,
            view_weights=self.view_weights(),
            view_families=dict(zip(self.view_names_, self.view_families_, strict=True)),
        )

    def _view_scores(self, X: Any) -> Iterator[np.ndarray]:
        """Each view's term in each problem's score, (n_chunk, k, M), chunk by chunk."""
        check_is_fitted(self)
        if isinstance(self.kernels_, ViewKernels):
            self.kernels_.n_jobs = self.n_jobs  # it may have been set since the fit
        yield np.empty((0, *self.kernel_weights_.shape))
        for chunk in self.kernels_.stacks(self._read(X, reset=False)):
            yield self._terms(chunk)

    def _terms(self, stack: np.ndarray) -> np.ndarray:
        if self.dual_coef_.ndim == 2:
            return self.dual_coef_ @ stack * self.kernel_weights_
        by_view = [
            stack[:, :, m].astype(np.float64) @ self.dual_coef_[:, :, m].T.astype(np.float64)
            for m in range(stack.shape[2])
        ]
        return np.stack(by_view, axis=2) * self.kernel_weights_

    def _problem_scores(self, X: Any) -> np.ndarray:
        return (
            np.concatenate([terms.sum(axis=2) for terms in self._view_scores(X)]) + self.intercept_
        )

    def _read(self, X: Any, *, reset: bool) -> Any:
        """Any of the three input forms, as `kernels_` takes it."""
        if type(X) is dict:  # a sparse DOK matrix is a dict too
            raise TypeError("X is a dict. Wrap it: taxokern.Views({name: block, ...}).")
        if self._precomputed:
            return X
        return estimator_views(self, X, self.views, reset=reset)

    def _begin(
        self, X: Any, problems: Problems, sample_weight: Any, ps: Any, Cs: Any, n_folds: int = 0
    ) -> tuple[Training, Plan]:
        """Check the input, fit the kernels, and set up a solver for the grid."""
        ps, Cs = checked_grid(ps, Cs, self.tol, self.max_iter)
        for name in ("dual_coef_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        X, n_rows = self._read(X, reset=True), len(problems.matrix)
        if isinstance(X, Views) and len(X) != n_rows:
            raise InputError(f"X has {len(X)} rows, but y has {n_rows}.")
        weights = check_sample_weight(sample_weight, n_rows)
        sizes = Sizes.of(X, problems, ps.size * Cs.size, n_folds, thread_count(self.n_jobs))
        plan = plan_fit(sizes, self.max_memory, self.landmarks, not self._precomputed)

        self.kernels_, rows = self._make_kernels(), None
        if plan.landmarks is None:
            stack = self.kernels_.fit_stack(X, problems.matrix, weights)
        else:
            assert isinstance(self.kernels_, ViewKernels)
            rows = choose_landmarks(X, np.flatnonzero(weights), plan.landmarks)
            stack = self.kernels_.fit_stack(X, problems.matrix, weights, rows)
        if self._precomputed:
            self.n_features_in_ = n_rows
        self.classes_, self.problem_names_ = problems.classes, problems.names
        self.multilabel_ = problems.multilabel
        self.view_names_ = list(self.kernels_.names_)
        self.view_families_ = list(self.kernels_.families_)
        self.n_landmarks_ = None if rows is None else len(rows)

        Cs = scaled_costs(ps, Cs, int(np.sum(~self.kernels_.constant_)))
        solver: GridSolver | LinearSolver
        if rows is None:
            solver = GridSolver(
                stack, ps, Cs, tol=self.tol, max_iter=self.max_iter, n_jobs=self.n_jobs
            )
        else:
            nystrom = Nystrom.of(rows, stack, self.kernels_.stacks(X), n_rows, self.n_jobs)
            solver = LinearSolver.of(nystrom, ps, Cs, tol=self.tol, max_iter=self.max_iter)
        return Training(solver, problems, self.n_jobs), plan

    def _make_kernels(self) -> ViewKernels | PrecomputedKernels:
        if self._precomputed:
            return PrecomputedKernels(normalize=self.normalize)
        return ViewKernels(
            kernel=self.kernel,
            scale=self.scale,
            width=self.width,
            normalize=self.normalize,
            missing=self.missing,
            n_jobs=self.n_jobs,
        )

    def _finish(self, training: Training, cells: Sequence[Cell]) -> None:
        """Fit each problem on all rows at its own grid point, and keep the support vectors."""
        labels, costs = training.problems.matrix, training.problems.costs
        rows = np.arange(len(labels))
        tasks = [Task(k, cell, rows, rows[:0]) for k, cell in enumerate(cells)]
        solutions = training.solve(tasks, "Fitting classes")
        self.dual_gap_ = np.array([solution.gap[0, 0] for solution in solutions])
        self.n_iter_ = np.array([solution.n_iter[0, 0] for solution in solutions])
        warn_unless_converged(self.dual_gap_, self.tol)

        weights = np.array([solution.weights[0, 0] for solution in solutions])
        self.kernel_weights_ = weights * ~self.kernels_.constant_
        self.intercept_ = np.array([solution.intercept[0, 0] for solution in solutions])
        if not self.multilabel_:
            self.intercept_[~((labels == 1) & (costs > 0)).any(axis=0)] = _NEVER

        coef = training.coefficients(solutions)
        self.support_, self.dual_coef_, mean_kernel = training.solver.expansion(coef)
        self.view_means_ = self._terms(mean_kernel[None])[0]
        if self.n_landmarks_ is None:
            self.kernels_.keep(self.support_)
        else:
            self.intercept_ -= self.view_means_.sum(axis=1)  # the solver's features were centred
