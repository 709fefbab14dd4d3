"""What all MKL estimators share: their inputs, their final fit and their predictions."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from taxokern._memory import holding, memory_budget
from taxokern.exceptions import InputError
from taxokern.kernels._internal import PrecomputedKernels, ViewKernels
from taxokern.mkl._importances import importance_memory
from taxokern.mkl.engine._plan import Plan, Sizes, are_many, plan_fit
from taxokern.mkl.engine._refit import Expansion, contributions, relative_weights
from taxokern.mkl.engine._source import KernelSource
from taxokern.mkl.engine._training import Training
from taxokern.mkl.solvers._settings import SolverSettings
from taxokern.selection import _internal as selection
from taxokern.selection import mean_ap_scorer
from taxokern.views import Views
from taxokern.views._internal import estimator_views


@dataclass(eq=False, repr=False, kw_only=True)  # so that subclasses inherit these parameters
class BaseMKL(BaseEstimator):
    """MKL on k problems. Subclasses decide what they are, and where p and C come from."""

    views: Any = None
    kernel: Any = "auto"
    scale: Any = "auto"
    width: Any = None
    normalize: bool = True
    missing: str = "error"
    tol: float = 1e-3
    max_iter: int = 200
    max_memory: float | str | None = None
    landmarks: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def view_weights(self) -> pd.DataFrame:
        """Return the kernel weights scaled to sum to 1, with a row per problem."""
        check_is_fitted(self)
        nodes = selection.node_index(self.problem_names_, "node")
        return pd.DataFrame(relative_weights(self.kernel_weights_), nodes, self.view_names_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.sparse = not self._precomputed
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.views, str) and self.views == "precomputed"

    def _outputs(self) -> tuple[selection.Task, np.ndarray]:
        """Return the fitted task, and its classes or targets."""
        raise NotImplementedError

    def _summarize(self) -> selection.Summary:
        return selection.Summary(
            "multiple kernel learning",
            *self._outputs(),
            view_weights=self.view_weights(),
            view_families=dict(zip(self.view_names_, self.view_families_, strict=True)),
        )

    def _read_new(self, X: Any) -> Any:
        """Return rows to predict, as `kernels_` takes them."""
        check_is_fitted(self)
        if isinstance(self.kernels_, ViewKernels):
            self.kernels_.n_jobs = self.n_jobs  # it may have been set since the fit
        return self._read(X, reset=False)

    def _read(self, X: Any, *, reset: bool) -> Any:
        """Return any of the three forms of input as `kernels_` takes it."""
        if type(X) is dict:  # a sparse DOK matrix is a dict too
            raise TypeError("X is a dict. Wrap it: taxokern.Views({name: block, ...}).")
        if self._precomputed:
            return X
        return estimator_views(self, X, self.views, reset=reset)

    def _make_training(
        self,
        X: Any,
        problems: selection.Problems,
        sample_weight: Any,
        solver: SolverSettings,
        n_folds: int = 0,
    ) -> tuple[Training, Plan]:
        """Check the input, and choose kernels that fit in the memory budget."""
        for name in ("dual_coef_", "feature_names_in_", "kernels_"):  # of an earlier fit
            self.__dict__.pop(name, None)
        X, n_rows = self._read(X, reset=True), len(problems.matrix)
        if isinstance(X, Views) and len(X) != n_rows:
            raise InputError(f"X has {len(X)} rows, but y has {n_rows}.")
        weights = selection.check_sample_weight(sample_weight, n_rows)
        X, problems = self._fit_covariates(X, problems, weights)
        sizes = Sizes.of(X, problems, solver.shape, n_folds, self.n_jobs)
        source = KernelSource(X, problems, self._make_kernels(), weights, None, self.random_state)
        with memory_budget(self.max_memory), holding(importance_memory(X, problems, n_folds)):
            if are_many(n_rows) and not self._precomputed:
                sizes = replace(sizes, data=sizes.data + source.copied_bytes())
            plan = plan_fit(sizes, self.max_memory, self.landmarks, not self._precomputed)
        source.landmarks = plan.landmarks
        return Training(source, solver, plan.threads or self.n_jobs), plan

    def _fit_covariates(
        self, X: Any, problems: selection.Problems, weights: np.ndarray
    ) -> tuple[Any, selection.Problems]:
        """Move the covariates, if the estimator takes any, from `X` to `problems`."""
        return X, problems

    def _make_kernels(self) -> ViewKernels | PrecomputedKernels:
        if self._precomputed:
            return PrecomputedKernels(normalize=self.normalize)
        return ViewKernels(**{f.name: getattr(self, f.name) for f in fields(ViewKernels)})

    def _set_fitted(self, training: Training, expansion: Expansion) -> None:
        """Keep what prediction needs of the result of `refit`."""
        problems, self.kernels_ = training.problems, training.kernels().kernels
        self.kernels_.keep(expansion.columns)
        if self._precomputed:
            self.n_features_in_ = len(problems.matrix)
        self.problem_names_ = problems.names
        self.view_names_ = list(self.kernels_.names_)
        self.view_families_ = list(self.kernels_.families_)
        self.n_landmarks_ = training.source.landmarks
        self.dual_gap_, self.n_iter_ = expansion.gap, expansion.n_iter
        self.kernel_weights_, self.view_means_ = expansion.kernel_weights, expansion.view_means
        self.support_, self.intercept_ = expansion.support, expansion.intercept
        self.dual_coef_ = expansion.dual_coef


@dataclass(eq=False, repr=False, kw_only=True)
class BaseMKLClassifier(ClassifierMixin, BaseMKL):
    """One-vs-rest MKL."""

    class_weight: Any = None

    def decision_function(self, X: Any) -> np.ndarray:
        """Return scores, (n, n_classes); with two classes, (n,) in favour of ``classes_[1]``."""
        scores = self._assess(X).scores[:, : len(self.classes_)]
        return scores[:, 1] if scores.shape[1] == 2 and not self.multilabel_ else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, or for multi-label data an (n, n_classes) matrix of 0 and 1."""
        scores = self.decision_function(X)
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return accuracy, or for multi-label data the mean average precision over known labels."""
        check_is_fitted(self)
        if self.multilabel_:
            return mean_ap_scorer(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _assess(self, X: Any) -> selection.Assessment:
        X, parts = self._read_new(X), [np.empty((0, len(self.intercept_)))]
        for stack in self.kernels_.stacks(X):
            parts.append(contributions(stack, self.dual_coef_, self.kernel_weights_).sum(axis=2))
        scores = np.concatenate(parts) + self.intercept_
        is_binary = scores.shape[1] < len(self.classes_)
        return selection.Assessment.of_scores(scores[:, 0] if is_binary else scores)

    def _outputs(self) -> tuple[selection.Task, np.ndarray]:
        return selection.MULTILABEL if self.multilabel_ else selection.MULTICLASS, self.classes_

    def _set_fitted(self, training: Training, expansion: Expansion) -> None:
        problems = training.problems
        self.classes_, self.multilabel_ = problems.classes, problems.task.multilabel
        super()._set_fitted(training, expansion)
