"""What a set of views knows, where they overlap, and whether weighing them will pay."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from taxokern._memory import budget_bytes, room_for_arrays, size_text
from taxokern._messages import check_number, listed, warn
from taxokern.evaluation._analyzing import _single_views
from taxokern.evaluation._analyzing._findings import CS, PS, Outlook, findings, try_mkl
from taxokern.exceptions import FallbackWarning, InputError, ReliabilityWarning
from taxokern.kernels._internal import (
    ViewKernels,
    conditional_deviations,
    information_split,
    kernel_alignment,
    target_alignment,
)
from taxokern.mkl._internal import KernelSource, Sizes, SolverSettings, Training, refit
from taxokern.selection import average_precision
from taxokern.selection._internal import (
    Problems,
    Targets,
    encode_targets,
    group_codes,
    groups_of_repeats,
    make_folds,
)
from taxokern.views import Views

_FOLDS = 3
_TOL = 1e-2  # enough for scoring
_FEWEST_ROWS = 10
_ROWS_KEPT_PER_CLASS = 2 * _FOLDS


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The result of `analyze`. Two classes are one problem, named after the second.

    Attributes
    ----------
    kernel_alignment : DataFrame, view by view
        Centred alignment, without the kernels' diagonals.
    class_alignment : DataFrame, class by view
        The same with each class's ideal kernel.
    diversity_mean, diversity_max : DataFrame, view by view
        From 0 to 2: how far the held-out rows that two views get right differ, over the classes.
    deviations : DataFrame, class by view
        The kernel's standard deviation over equal-label pairs plus that over the other pairs.
        It is no measure of noise: a view of many noise columns has the least.
    split : DataFrame with the columns class, view, equal, opposite
        Sums of ``alpha_i alpha_j K_ij`` for MKL at p = 2 and C = 1, whose weights are in
        proportion to ``equal - opposite``.
    single_scores : DataFrame, class by view
        Held-out average precision of an SVM on that view alone.
    families : Series
        Each view's family.
    findings : list of str
    summary : DataFrame with a row per view
        mean_ap, alignment and deviation are means over the classes, and diversity over the other
        views too. noise is a flag, and repeats names the view that makes this one redundant.
        undecided flags a view that scores well, but on too few rows or groups to rule out chance.
    outlook : object with metric, single, average, mkl, low, high and verdict; None for one view
        The held-out trial of the best single view, the average kernel and MKL. low and high bound
        the gain of MKL over the average kernel.
    n_rows : int
        The rows that were analysed.
    """

    kernel_alignment: pd.DataFrame
    class_alignment: pd.DataFrame
    diversity_mean: pd.DataFrame
    diversity_max: pd.DataFrame
    deviations: pd.DataFrame
    split: pd.DataFrame
    single_scores: pd.DataFrame
    families: pd.Series
    findings: list[str]
    summary: pd.DataFrame
    outlook: Outlook | None
    n_rows: int


def analyze(
    X: Views,
    y: Any,
    *,
    groups: Any = None,
    kernel: Any = "auto",
    scale: Any = "auto",
    missing: str = "error",
    max_rows: int = 4000,
    max_memory: float | str | None = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Analysis:
    """Find the redundant and the noise views, and whether MKL is likely to beat their average.

    The kernels are fixed, as with ``MKLClassifierCV(metric="none")``.

    Parameters
    ----------
    X : Views with n rows
    y : array-like of shape (n,) or (n, k)
        One label per row, or a matrix of 0, 1 and NaN (unknown).
    groups : array-like of shape (n,), optional
        Rows with the same value, such as one patient's, are held out together.
    kernel, scale, missing, n_jobs
        As in `MKLClassifier`.
    max_rows : int, default=4000
        Larger data are sampled, with a warning.
    max_memory : int or str, optional
        Such as "4GB"; by default half of the machine's. The sample shrinks until it fits.
    random_state : int, RandomState or None, default=0
        Seeds the sample and the folds.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> table, y = load_iris(return_X_y=True)
    >>> X = Views({"sepal": table[:, :2], "petal": table[:, 2:], "inches": table[:, 2:] / 2.54})
    >>> analyze(X, y).summary["repeats"].dropna().to_dict()
    {'inches': 'petal'}
    """
    if not isinstance(X, Views):
        raise TypeError(f"X is a {type(X).__name__}. Wrap it: taxokern.Views({{name: block}}).")
    check_number(max_rows, "max_rows", Integral, min_val=_FEWEST_ROWS)
    targets = encode_targets(y)
    if len(X) != len(targets.matrix):
        raise InputError(f"X has {len(X)} rows, but y has {len(targets.matrix)}.")
    if len(X) < _FEWEST_ROWS:
        raise InputError(f"An analysis needs at least {_FEWEST_ROWS} rows; there are {len(X)}.")
    group_of = group_codes(groups_of_repeats(X, groups), len(X))
    rows = _sample(X, targets, max_rows, max_memory, random_state, n_jobs)
    if len(rows) < len(X):
        X, targets = X[rows], targets.take(rows)
        group_of = group_codes(group_of[rows], len(rows))
    problems = targets.to_problems()
    folds = make_folds(_FOLDS, targets, group_of, random_state)
    kernels = ViewKernels(kernel=kernel, scale=scale, missing=missing, n_jobs=n_jobs)
    training = Training(KernelSource(X, problems, kernels), SolverSettings.of(PS, CS, _TOL), n_jobs)
    fitted = training.kernels()
    stack = np.asarray(fitted.values)

    scores = _single_views.single_view_scores(training, folds)
    tested = _tested_labels(problems, scores)
    precisions = [average_precision(tested, of_view) for of_view in np.moveaxis(scores, 2, 0)]
    diversities = _single_views.kernel_diversities(scores, tested)
    equal, opposite = information_split(stack, _dual_coef(training))
    outlook = try_mkl(training, scores, tested, folds, group_of) if stack.shape[2] > 1 else None

    views, classes = (
        pd.Index(fitted.kernels.names_, name="view"),
        pd.Index(problems.names, name="class"),
    )
    alignment = pd.DataFrame(kernel_alignment(stack, diagonal=False), views, views)
    with_classes = target_alignment(stack, problems.matrix, diagonal=False)
    class_alignment = pd.DataFrame(with_classes, classes, views)
    deviations = pd.DataFrame(conditional_deviations(stack, problems.matrix), classes, views)
    single_scores = pd.DataFrame(np.transpose(precisions), classes, views)
    diversity_mean = pd.DataFrame(np.nanmean(diversities, axis=0), views, views)

    noise, undecided = _single_views.judge_views(scores, tested, folds, group_of)
    # Rounding keeps the first of two copies, whichever of them scored a hair higher.
    best_first = np.argsort(-single_scores.mean().round(3).to_numpy(), kind="stable")
    repeats = _single_views.repeated_views(alignment.to_numpy(), scores, best_first)
    summary = pd.DataFrame(
        {
            "mean_ap": single_scores.mean(),
            "alignment": class_alignment.mean(),
            "diversity": diversity_mean.mask(np.eye(len(views), dtype=bool)).mean(),
            "deviation": deviations.mean(),
            "noise": noise,
            "repeats": pd.Series({views[a]: views[b] for a, b in repeats.items()}, dtype=object),
            "undecided": undecided,
        },
        index=views,
    )
    split = pd.DataFrame(
        {"equal": equal.ravel(), "opposite": opposite.ravel()},
        pd.MultiIndex.from_product([classes, views]),
    )
    return Analysis(
        kernel_alignment=alignment,
        class_alignment=class_alignment,
        diversity_mean=diversity_mean,
        diversity_max=pd.DataFrame(np.nanmax(diversities, axis=0), views, views),
        deviations=deviations,
        split=split.reset_index(),
        single_scores=single_scores,
        families=pd.Series(fitted.kernels.families_, views, name="family"),
        findings=findings(summary, outlook),
        summary=summary,
        outlook=outlook,
        n_rows=len(X),
    )


def _sample(
    X: Views,
    targets: Targets,
    max_rows: int,
    max_memory: float | str | None,
    random_state: Any,
    n_jobs: int | None,
) -> np.ndarray:
    """Return as many random rows as are allowed and fit, with a few of every class."""
    order = check_random_state(random_state).permutation(len(X))
    members = targets.matrix[order] == 1
    if members.shape[1] < len(targets.classes):  # two classes have one column
        members = np.column_stack([members, ~members])
    places = np.where(members, members.cumsum(axis=0, dtype=np.int32), len(X)).min(axis=1)
    order = order[np.argsort(np.minimum(places, _ROWS_KEPT_PER_CLASS + 1), kind="stable")]

    budget, count, limit = budget_bytes(max_memory), min(len(X), max_rows), "max_rows, --max-rows"
    while True:
        problems = targets.take(order[:count]).to_problems()
        sizes = Sizes.of(X, problems, (len(PS), len(CS)), _FOLDS, n_jobs)
        sizes = replace(sizes, data=sizes.data * count // len(X))
        if sizes.exact() <= room_for_arrays(budget):
            break
        count, limit = int(0.9 * count), "max_memory, --memory"
        if count < _FEWEST_ROWS:
            raise InputError(
                f"A memory budget of {size_text(budget)} is too small. Raise it.",
                option="max_memory",
            )
    if count < len(X):
        warn(
            f"Analysing a sample of {count:,} of the {len(X):,} rows. For more, raise the limit "
            f"({limit}).",
            FallbackWarning,
        )
    return np.sort(order[:count])


def _tested_labels(problems: Problems, scores: np.ndarray) -> np.ndarray:
    """Return the labels, with NaN for the rows and classes that could not be tested."""
    labels = np.where(np.isnan(scores[:, :, 0]), np.nan, problems.matrix)
    untested = ~((labels == 1).any(axis=0) & (labels == 0).any(axis=0))
    if untested.all():
        raise InputError(
            "No class has both rows to learn from and rows to hold out. Give each class several "
            "rows, in several groups if there are groups."
        )
    if untested.any():
        warn(
            f"Too few rows to test {listed(problems.classes[untested].tolist())} on held-out "
            "ones, so the views are judged on the other classes.",
            ReliabilityWarning,
        )
    labels[:, untested] = np.nan
    return labels


def _dual_coef(training: Training) -> np.ndarray:
    """Return ``y * alpha`` of MKL at p = 2 and C = 1 on all rows, (k, n)."""
    coef = np.zeros(training.problems.matrix.T.shape)
    (fitted,) = refit(training.variant(SolverSettings.of(2, 1, tol=5e-4)), [(0, 0)] * len(coef))
    coef[:, fitted.support] = fitted.dual_coef
    return coef
