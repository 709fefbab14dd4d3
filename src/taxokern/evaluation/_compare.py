"""Methods against each other, over repeated splits with nested selection."""

import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from taxokern._memory import budget_bytes, room_for_arrays, size_text
from taxokern._messages import listed, require_choice
from taxokern._progress import track
from taxokern._threads import thread_count
from taxokern.evaluation._compare_kernels import KernelSource
from taxokern.evaluation._compare_ledger import Ledger
from taxokern.evaluation._compare_mkl import MAX_ITER, TOL, KernelMethods
from taxokern.evaluation._compare_splits import Split, make_splits
from taxokern.evaluation._compare_tables import logistic_regression, metric_methods
from taxokern.evaluation._comparison import (
    AVERAGE,
    LOGISTIC,
    METRIC_METHODS,
    ONE_P,
    PER_CLASS,
    SINGLE,
    Comparison,
    p_name,
)
from taxokern.exceptions import InputError
from taxokern.kernels._internal import ViewKernels
from taxokern.mkl._internal import DEFAULT_CS, DEFAULT_PS, Sizes, checked_grid, make_binary_problems
from taxokern.model._internal import LEARN
from taxokern.selection._internal import (
    DEFINITIONS,
    Targets,
    check_fold_count,
    encode_targets,
    group_codes,
)
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels
from taxokern.views import Views


def compare(
    X: Views,
    y: Any,
    *,
    taxonomy: Taxonomy | str | None = None,
    groups: Any = None,
    methods: Sequence[str] | None = None,
    n_splits: int = 10,
    test_size: float = 0.25,
    ps: Sequence[float] = DEFAULT_PS,
    Cs: Sequence[float] = DEFAULT_CS,
    cv: int = 3,
    kernel: Any = "auto",
    scale: Any = "auto",
    missing: str = "error",
    ap_definition: str = "step",
    max_memory: float | str | None = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Comparison:
    """Score methods on the same repeated splits, and test each against the average kernel.

    Everything that a method learns or chooses comes from a split's training rows.

    Parameters
    ----------
    X : Views with n rows
    y : array-like of shape (n,), or (n, k) of 0, 1 and NaN (unknown)
    taxonomy : Taxonomy or "learn", optional
        Adds the nearest-neighbour methods. "learn" clusters the classes anew in each split.
    groups : array-like of shape (n,), optional
        Rows of one group, such as a patient, are never on both sides of a split.
    methods : list of str, optional
        Some of "best single view", "p = 1" and the like for each of `ps`, "one p for all",
        "p per class" and "logistic regression"; with a taxonomy also "Euclidean k-NN", "LMNN",
        "multi-metric LMNN", "tree", "tree + sparsity" and "tree + disjoint". The default is all.
        "average kernel" always runs.
    n_splits : int, default=10
    test_size : float, default=0.25
        The share of the rows that a split tests on, as nearly as classes and groups allow.
    cv : int, default=3
        The folds within a split's training rows.
    ap_definition : {"step", "11-point", "envelope"}, default="step"
    max_memory : int or str, optional
        The exact kernels of one split must fit in it. What is left keeps distances between splits.
    ps, Cs, kernel, scale, missing, random_state, n_jobs
        As in `MKLClassifierCV`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> views = Views({"sepal": X[:, :2], "petal": X[:, 2:]})
    >>> result = compare(views, y, methods=["best single view"], n_splits=3)
    >>> result.summary["verdict"].to_dict()
    {'best single view': 'no clear difference', 'average kernel': 'baseline'}
    """
    if not isinstance(X, Views):
        raise TypeError("X must be Views. Wrap it: taxokern.Views({name: block, ...}).")
    check_scalar(n_splits, "n_splits", Integral, min_val=1)
    check_scalar(test_size, "test_size", Real, min_val=0, max_val=1, include_boundaries="neither")
    check_fold_count(cv)
    require_choice("missing", missing, ("error", "impute"))
    require_choice("ap_definition", ap_definition, DEFINITIONS)
    candidates, costs = (np.unique(values) for values in checked_grid(ps, Cs, TOL, MAX_ITER))
    targets = encode_targets(y)
    if len(X) != len(targets.matrix):
        raise InputError(f"X has {len(X)} rows, but y has {len(targets.matrix)}.")
    if isinstance(taxonomy, str) and taxonomy != LEARN:
        raise InputError(
            f'taxonomy must be a Taxonomy or "learn"; got {taxonomy!r}. Make one with '
            "Taxonomy.read or Taxonomy.from_wordnet."
        )
    tree = None
    if taxonomy is not None and taxonomy != LEARN and not targets.multilabel:
        X, targets, groups, tree = _on_leaves(X, targets, groups, taxonomy)

    names = method_names(methods, candidates.tolist(), targets, taxonomy is not None)
    if not {PER_CLASS, ONE_P} & set(names):
        candidates = candidates[[p_name(p) in names for p in candidates]]
    grid = np.union1d(candidates, [np.inf])
    splits = make_splits(targets, groups, n_splits, test_size, cv, random_state)
    _warn_of_untested(targets, splits)
    room = _spare_memory(X, splits, grid.size * costs.size, max_memory, n_jobs)
    settings = ViewKernels(kernel=kernel, scale=scale, missing=missing, n_jobs=n_jobs)
    source = KernelSource(X, settings, room)

    ledger = Ledger(X, targets, splits, tree, ap_definition)
    for number, split in enumerate(track(splits, "Comparing", len(splits))):
        kernel_methods = KernelMethods(split, source.of(split), costs, n_jobs)
        if SINGLE in names:
            ledger.add_fits(kernel_methods.single_view())
        ledger.add_grid(number, grid, kernel_methods.grid(grid, len(candidates), names))
        del kernel_methods  # its kernels make way for the next split's
        if LOGISTIC in names:
            ledger.add(LOGISTIC, logistic_regression(X, split, missing, n_jobs))
        if set(names) & set(METRIC_METHODS):
            for method, answers in metric_methods(
                X, split, names, taxonomy, missing, random_state=random_state, n_jobs=n_jobs
            ):
                ledger.add(method, answers)
    return ledger.close(names, _fit_method(targets), _shared(source))


def method_names(
    methods: Sequence[str] | None, ps: Sequence[float], targets: Targets, has_taxonomy: bool
) -> list[str]:
    """The methods to run, in the order of the table. Case and spaces do not matter."""
    if has_taxonomy and targets.multilabel:
        raise InputError("The methods that use a taxonomy need one label a row. Leave it out.")
    offered = [SINGLE, AVERAGE, *map(p_name, ps), _fit_method(targets), PER_CLASS, LOGISTIC]
    offered = list(dict.fromkeys([*offered, *METRIC_METHODS * has_taxonomy]))
    if methods is None:
        return offered

    def key(name: str) -> str:
        bare = "".join(str(name).lower().split())
        return key(AVERAGE) if bare in ("p=inf", "p=infinity") else bare

    asked = {key(name): name for name in ([methods] if isinstance(methods, str) else methods)}
    if unknown := [name for name in asked.values() if key(name) not in map(key, offered)]:
        hint = "" if has_taxonomy else " A taxonomy adds the nearest-neighbour methods."
        raise InputError(
            f"There is no method {listed(unknown)} for these data. "
            f"Choose from {listed(offered, len(offered))}.{hint}"
        )
    return [name for name in offered if key(name) in asked or name == AVERAGE]


def _fit_method(targets: Targets) -> str:
    return ONE_P if len(targets.classes) > 2 and not targets.multilabel else PER_CLASS


def _on_leaves(
    X: Views, targets: Targets, groups: Any, taxonomy: Any
) -> tuple[Views, Targets, Any, Taxonomy]:
    """The data without the rows of inner nodes, which flat methods can neither learn nor name."""
    tree, classes = fit_labels(taxonomy, targets.classes)[0], targets.classes
    leaves = set(tree.leaves)
    is_leaf = np.array([label in leaves for label in classes.tolist()])
    if is_leaf.all():
        return X, targets, groups, tree
    warnings.warn(
        f"Left out the rows labelled {listed(classes[~is_leaf])}, as other labels lie below these.",
        UserWarning,
        stacklevel=3,
    )
    kept = is_leaf[targets.codes]
    groups = None if groups is None else group_codes(groups, len(kept))[kept]
    return X[kept], encode_targets(classes[targets.codes][kept]), groups, tree


def _warn_of_untested(targets: Targets, splits: list[Split]) -> None:
    rows = np.concatenate([split.test for split in splits])
    if targets.codes is None:
        tested = (targets.matrix[rows] == 1).any(axis=0)
    else:
        tested = np.isin(np.arange(len(targets.classes)), targets.codes[rows])
    if not tested.all():
        warnings.warn(
            f"No split tests on {listed(targets.classes[~tested])}, for lack of rows. "
            "The scores say nothing about them.",
            UserWarning,
            stacklevel=3,
        )


def _spare_memory(
    X: Views, splits: list[Split], grid: int, max_memory: Any, n_jobs: int | None
) -> float:
    """The bytes that are left beside the largest split's work."""
    split = max(splits, key=lambda split: len(split.train))
    problems = make_binary_problems(split.targets, None, None)
    need = Sizes.of(X, problems, grid, len(split.folds), thread_count(n_jobs)).exact()
    budget = budget_bytes(max_memory)
    if need > (room := room_for_arrays(budget)):
        raise InputError(
            f"Comparing takes the exact kernels of {len(split.train):,} training rows and "
            f"{len(X.view_names)} views. They need about {size_text(need + budget - room)}, and "
            f"the memory budget is {size_text(budget)}. Raise it (max_memory, --memory), or "
            "compare on a sample of the rows."
        )
    return room - need


def _shared(source: KernelSource) -> list[str]:
    sentences = ["Kernels, scaling, widths and every choice come from a split's own training rows."]
    if source.tables:
        sentences.append(
            "Distances between histograms were computed once. Each depends on its two rows alone."
        )
    return sentences
