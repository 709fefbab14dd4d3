"""Methods against each other, over repeated splits with nested selection."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from taxokern._messages import check_number, listed, require_choice, warn
from taxokern._progress import track
from taxokern.evaluation._comparing._kernel_methods import (
    KernelTrial,
    fit_and_score,
    kernel_methods,
)
from taxokern.evaluation._comparing._result import (
    AVERAGE,
    ONE_P,
    PER_CLASS,
    SINGLE,
    Comparison,
    p_name,
)
from taxokern.evaluation._comparing._score_table import ScoreTable
from taxokern.evaluation._comparing._splits import Split, make_splits
from taxokern.evaluation._comparing._table_methods import FLAT_METHODS, TAXONOMY_METHODS, TableTrial
from taxokern.exceptions import InputError, InputWarning, ReliabilityWarning
from taxokern.kernels._internal import DistanceCache, ViewKernels
from taxokern.mkl import _internal as mkl
from taxokern.model._internal import LEARN
from taxokern.selection import _internal as selection
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels, warn_of_matches
from taxokern.views import Views

_TAXONOMY_COMPARISON = "A comparison with a taxonomy"


def compare(
    X: Views,
    y: Any,
    *,
    taxonomy: Taxonomy | str | None = None,
    groups: Any = None,
    methods: Sequence[str] | None = None,
    n_splits: int = 10,
    test_size: float = 0.25,
    ps: Sequence[float] = mkl.DEFAULT_PS,
    Cs: Sequence[float] = mkl.DEFAULT_CS,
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

    Everything that a method learns or chooses comes from a split's training rows. The kernel
    methods use fixed kernels, as with ``MKLClassifierCV(metric="none")``.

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
        The fraction of the rows that a split tests on, as nearly as classes and groups allow.
    cv : int, default=3
        The folds within a split's training rows.
    ap_definition : {"step", "11-point", "envelope"}, default="step"
    max_memory : int or str, optional
        The budget for one split. Kernels that do not fit in it are approximated from landmarks.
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
    check_number(n_splits, "n_splits", Integral, min_val=1)
    check_number(test_size, "test_size", Real, min_val=0, max_val=1, include_boundaries="neither")
    selection.check_fold_count(cv)
    require_choice("missing", missing, ("error", "impute"))
    require_choice("ap_definition", ap_definition, selection.DEFINITIONS)
    solver = mkl.HingeSolver.of(ps, Cs)
    candidates = np.unique(solver.ps)
    targets = selection.encode_targets(y)
    if len(X) != len(targets.matrix):
        raise InputError(f"X has {len(X)} rows, but y has {len(targets.matrix)}.")
    if isinstance(taxonomy, str) and taxonomy != LEARN:
        raise InputError(
            f'taxonomy must be a Taxonomy or "learn"; got {taxonomy!r}. Make one with '
            "Taxonomy.read or Taxonomy.from_wordnet.",
            option="taxonomy",
        )
    tree = None
    if taxonomy is not None and taxonomy != LEARN:
        X, targets, groups, tree = _on_leaves(X, targets, groups, taxonomy)

    names = method_names(methods, candidates.tolist(), targets, taxonomy is not None)
    if not {PER_CLASS, ONE_P} & set(names):
        candidates = candidates[[p_name(p) in names for p in candidates]]
    solver = solver.with_grid(np.union1d(candidates, [np.inf]), np.unique(solver.Cs))
    groups = selection.groups_of_repeats(X, groups)
    splits = make_splits(targets, groups, n_splits, test_size, cv, random_state)
    _warn_of_untested(targets, splits)
    plan = _plan(X, splits, solver, max_memory, n_jobs)
    kernels = ViewKernels(kernel=kernel, scale=scale, missing=missing, n_jobs=n_jobs)
    distances = DistanceCache(X, kernels, plan.spare)
    needed = {*names, *map(p_name, solver.ps)}  # the table of choices covers every p
    on_kernels = {name: m for name, m in kernel_methods(solver.ps).items() if name in needed}

    table = ScoreTable(X, targets, splits, tree, ap_definition)
    for number, split in enumerate(track(splits, "Comparing", len(splits))):
        problems = split.targets.to_problems()
        source = mkl.KernelSource(
            X[split.train],
            problems,
            kernels,
            None,
            plan.landmarks,
            random_state,
            cached=distances.rows(split.train),
        )
        trial = KernelTrial(
            mkl.Training(source, solver, n_jobs), split.folds, len(candidates), plan
        )
        choices = {name: choose(trial) for name, choose in on_kernels.items()}
        stacks = trial.training.kernels().stacks(X[split.test], distances.rows(split.test))
        fits = fit_and_score(trial, choices, stacks)
        table.add_kernel_fits(number, fits, solver.ps, trial.inner_scores())
        if PER_CLASS in names and split.folds:
            table.importances.append(trial.held_out(choices[PER_CLASS]).view_importances())
        del trial, choices, stacks  # their kernels make way for the next split's

        on_table = TableTrial(X, split, taxonomy, missing, random_state, n_jobs)
        for name, method in (FLAT_METHODS | TAXONOMY_METHODS).items():
            if name in names:
                table.add(name, method(on_table))

    shared = ["Kernels, scaling, widths and every choice come from a split's own training rows."]
    if distances.tables:
        shared.append(
            "Distances between histograms were computed once. Each depends on its two rows alone."
        )
    if plan.landmarks:
        shared.append(f"Kernels were approximated from {plan.landmarks:,} landmark rows.")
    return table.to_comparison(names, _fit_method(targets), shared)


def method_names(
    methods: Sequence[str] | None,
    ps: Sequence[float],
    targets: selection.Targets,
    has_taxonomy: bool,
) -> list[str]:
    """Return the methods to run, in the order of the table. Case and spaces do not matter."""
    offered = [SINGLE, AVERAGE, *map(p_name, ps), _fit_method(targets), PER_CLASS, *FLAT_METHODS]
    offered = list(dict.fromkeys(offered))
    if has_taxonomy:
        targets.class_codes(_TAXONOMY_COMPARISON)
        offered += TAXONOMY_METHODS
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
            f"Choose from {listed(offered, len(offered))}.{hint}",
            option="methods",
        )
    return [name for name in offered if key(name) in asked or name == AVERAGE]


def _fit_method(targets: selection.Targets) -> str:
    return ONE_P if len(targets.classes) > 2 and not targets.task.multilabel else PER_CLASS


def _on_leaves(
    X: Views, targets: selection.Targets, groups: Any, taxonomy: Any
) -> tuple[Views, selection.Targets, Any, Taxonomy]:
    """Leave out the rows of inner nodes, which flat methods can neither learn nor predict."""
    codes = targets.class_codes(_TAXONOMY_COMPARISON)
    tree, classes = fit_labels(taxonomy, targets.classes)[0], targets.classes
    warn_of_matches(taxonomy, classes)
    leaves = set(tree.leaves)
    is_leaf = np.array([label in leaves for label in classes.tolist()])
    if is_leaf.all():
        return X, targets, groups, tree
    warn(
        f"Left out the rows labelled {listed(classes[~is_leaf])}, which are not leaves.",
        InputWarning,
    )
    kept = is_leaf[codes]
    groups = None if groups is None else selection.group_codes(groups, len(kept))[kept]
    targets = selection.encode_targets(classes[codes[kept]])
    return X[kept], targets, groups, tree.compact(targets.classes)


def _warn_of_untested(targets: selection.Targets, splits: list[Split]) -> None:
    truth = targets.take(np.concatenate([split.test for split in splits]))
    tested = ~np.isnan(truth.task.score(truth, np.zeros(truth.matrix.shape))[1])
    if not tested.all():
        warn(
            f"No split tests on {listed(targets.classes[~tested])}, for lack of rows. "
            "The scores say nothing about them.",
            ReliabilityWarning,
        )


def _plan(
    X: Views, splits: list[Split], solver: mkl.HingeSolver, max_memory: Any, n_jobs: int | None
) -> mkl.Plan:
    """Plan for the largest split, so that all splits are treated alike."""
    split = max(splits, key=lambda split: len(split.train))
    problems = split.targets.to_problems()
    sizes = mkl.Sizes.of(X, problems, solver.shape, len(split.folds), n_jobs)
    return mkl.plan_fit(sizes, max_memory, None, can_approximate=True)
