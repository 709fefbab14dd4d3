"""Methods against each other, over repeated splits with nested selection."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from taxokern._messages import check_number, listed, require_choice, warn
from taxokern.evaluation._comparing._given_estimators import named_estimators
from taxokern.evaluation._comparing._given_folds import given_folds
from taxokern.evaluation._comparing._methods import (
    AVERAGE,
    FIT,
    TAXONOMY_COMPARISON,
    fixed_fit_method,
    method_names,
)
from taxokern.evaluation._comparing._notices import once_each
from taxokern.evaluation._comparing._permutations import p_value, shuffled_scores
from taxokern.evaluation._comparing._result import Comparison
from taxokern.evaluation._comparing._score_table import Scorer, ScoreTable
from taxokern.evaluation._comparing._splits import Split, can_teach, make_splits, used_rows
from taxokern.evaluation._comparing._trials import Trials
from taxokern.evaluation._comparing._wording import verdicts
from taxokern.exceptions import InputError, InputWarning, ReliabilityWarning
from taxokern.mkl import _internal as mkl
from taxokern.model._internal import LEARN
from taxokern.selection import _internal as selection
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels, warn_of_matches
from taxokern.views import Views

_N_SPLITS, _TEST_SIZE = 10, 0.25


def compare(
    X: Views,
    y: Any,
    *,
    task: str | None = None,
    adjust: Any = None,
    taxonomy: Taxonomy | str | None = None,
    groups: Any = None,
    methods: Sequence[str] | None = None,
    estimators: Any = None,
    folds: Any = None,
    n_splits: int = _N_SPLITS,
    test_size: float = _TEST_SIZE,
    score: str | None = None,
    permutations: int = 0,
    ps: Sequence[float] = mkl.DEFAULT_PS,
    Cs: Sequence[float] = mkl.DEFAULT_CS,
    cv: int = 3,
    full_grid: bool = False,
    metric: Any = "auto",
    kernel: Any = "auto",
    scale: Any = "auto",
    missing: str = "error",
    ap_definition: str = "step",
    max_memory: float | str | None = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Comparison:
    """Test whether the model that `fit` makes beats the baselines, on the same splits.

    Everything that a method learns or chooses comes from a split's training rows.

    Parameters
    ----------
    X : Views with n rows
    y : as for the `fit` of `MKLClassifierCV`, `MKLRegressorCV` or `MKLSurvivalCV`
    task : {"classification", "regression", "survival"}, optional
        By default, survival if `y` has `time` and `event`, and otherwise classification.
    adjust : str or list of str, optional
        The views or columns that are covariates. Adds the method "covariates alone".
    taxonomy : Taxonomy or "learn", optional
        Adds the nearest-neighbour methods. "learn" clusters the classes anew in each split.
    groups : array-like of shape (n,), optional
        Rows of one group, such as a patient, are never on both sides of a split.
    methods : list of str, optional
        Some of "MKL", "best single view", "lasso", "random forest", "boosting", and "p = 1" and
        the like for each of `ps`. For classes also "logistic regression", "one p for all" and
        "p per class"; with a taxonomy also "Euclidean k-NN", "LMNN", "multi-metric LMNN", "tree",
        "tree + sparsity" and "tree + disjoint". "average kernel" always runs.
    estimators : dict of str to estimator, or list, optional
        Your own baselines. Each is cloned and fitted to all columns side by side, or to the
        `Views` if it is one of taxokern's.
    folds : array-like of shape (n,), int, splitter or (train, test) pairs, optional
        Your own splits, in place of `n_splits` and `test_size`. An array names each row's fold.
        Rows with NaN, None or "" are left out, and rows with -1 are always trained on.
    n_splits : int, default=10
    test_size : float, default=0.25
        The fraction of the rows that a split tests on, as nearly as classes and groups allow.
    score : str, optional
        For classes "accuracy", "balanced_accuracy", "auroc", "f1", "sensitivity" or "specificity",
        and "mean_ap" if they are multi-label; "r2" or "rmse"; "harrell_c", "uno_c" or "ibs".
    permutations : int, default=0
        How often to refit MKL on shuffled outcomes, to test whether it beats chance.
    cv : int, default=3
        The folds within a split's training rows.
    ap_definition : {"step", "11-point", "envelope"}, default="step"
    max_memory : int or str, optional
        The budget for one split. Kernels that do not fit in it are approximated from landmarks.
    ps, Cs, full_grid, metric, kernel, scale, missing, random_state, n_jobs
        As in the task's estimator, which keeps its own grid unless `Cs` is given.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> views = Views({"sepal": X[:, :2], "petal": X[:, 2:]})
    >>> result = compare(views, y, methods=["MKL"], folds=2, metric="none", ps=[2], Cs=[1])
    >>> result.margins["verdict"].to_dict()
    {'average kernel': 'no clear difference'}
    """
    if not isinstance(X, Views):
        raise TypeError("X must be Views. Wrap it: taxokern.Views({name: block, ...}).")
    check_number(n_splits, "n_splits", Integral, min_val=1)
    check_number(test_size, "test_size", Real, min_val=0, max_val=1, include_boundaries="neither")
    check_number(permutations, "permutations", Integral, min_val=0)
    if folds is not None and (n_splits, test_size) != (_N_SPLITS, _TEST_SIZE):
        raise InputError(
            "folds gives the splits. Leave out n_splits and test_size.", option="folds"
        )
    if not isinstance(cv, Real):
        message = f"cv is the number of folds within the training rows; got {type(cv).__name__}."
        raise InputError(f"{message} Give your own splits as folds=.", option="cv")
    selection.check_fold_count(cv)
    require_choice("missing", missing, ("error", "impute"))
    require_choice("ap_definition", ap_definition, selection.DEFINITIONS)
    targets = targets_for(y, task)
    if len(X) != len(targets.matrix):
        raise InputError(f"X has {len(X)} rows, but y has {len(targets.matrix)}.")
    if isinstance(taxonomy, str) and taxonomy != LEARN:
        raise InputError(
            f'taxonomy must be a Taxonomy or "learn"; got {taxonomy!r}. Make one with '
            "Taxonomy.read or Taxonomy.from_wordnet.",
            option="taxonomy",
        )
    scorer = Scorer(score_for(score, targets), ap_definition)
    features, covariates = _split_covariates(X, adjust)
    selection.warn_of_confounding(targets, groups, covariates)
    selection.warn_of_few_events(targets)
    rows, tree = np.arange(len(X)), None
    every_target, groups = targets, selection.groups_of_repeats(X, groups)
    if taxonomy is not None and taxonomy != LEARN and targets.outcomes is None:
        rows, targets, tree = _on_leaves(targets, taxonomy)
    group_of = selection.group_codes(selection.group_codes(groups, len(X))[rows], len(rows))
    if len(rows) < len(X):
        X = X[rows]
        features, covariates = _split_covariates(X, adjust)

    ps = list(dict.fromkeys(mkl.SolverSettings.of(ps, Cs).ps.tolist()))
    names = method_names(methods, sorted(ps), targets, taxonomy is not None, covariates is not None)
    if FIT not in names and (estimators is not None or permutations):
        names.insert(0, FIT)
    estimators = named_estimators(estimators, targets, names)
    names += estimators

    seed = mkl.as_seed(random_state)
    if folds is None:
        own_groups = None if groups is None else group_of
        named, splits = {}, make_splits(targets, own_groups, n_splits, test_size, cv, seed)
    else:
        named = _among(given_folds(folds, every_target, groups, seed), rows, targets)
        splits = [Split.of(fold, targets, group_of, cv, seed) for fold in named.values()]
    _warn_of_untested(targets, splits)

    parameters = {
        "ps": ps,
        "full_grid": full_grid,
        "cv": cv,
        "metric": metric,
        "kernel": kernel,
        "scale": scale,
    }
    parameters |= {"missing": missing, "max_memory": max_memory}
    parameters |= {"random_state": seed, "n_jobs": n_jobs}
    parameters |= {} if Cs is mkl.DEFAULT_CS else {"Cs": Cs}
    trials = Trials(X, features, covariates, parameters, taxonomy, estimators)
    table = ScoreTable(features, targets, splits, tree, scorer)
    with once_each():
        shared = trials.run(names, table)

    tables, used = table.tables(names), used_rows(splits)
    lines = tables["predictions"]
    lines["row"] = rows[lines["row"]]
    if named:
        lines.insert(2, "fold", np.array(list(named))[lines["split"]])
    positive = selection.positive_class(targets.classes) if targets.codes is not None else None
    result = Comparison(
        metric=scorer.label,
        score_name=scorer.score.name,
        positive=None if positive is None else str(targets.classes[positive]),
        baseline=AVERAGE,
        fit_method=FIT if FIT in names or not table.choices else fixed_fit_method(targets),
        n_rows=len(used),
        n_groups=len(np.unique(group_of[used])),
        shared=shared,
        verdicts=[],
        **tables,
    )
    _warn_of_unscored(result)
    if permutations and np.isnan(observed := result.summary.loc[FIT, "mean"]):
        warn("There is no permutation test, as no split has a score.", ReliabilityWarning)
    elif permutations:
        shuffled = shuffled_scores(trials, table, group_of, permutations)
        chance = p_value(scorer.sign * observed, scorer.sign * np.array(shuffled))
        result = replace(result, permutation_scores=shuffled, permutation_p_value=chance)
    return replace(result, verdicts=verdicts(result))


def targets_for(y: Any, task: str | None) -> selection.Targets:
    """Check and encode `y` for the task of that name."""
    if task is None:
        task = "survival" if selection.holds_survival(y) else "classification"
    require_choice("task", task, selection.TASKS)
    try:
        return selection.encode_targets(y, selection.TASKS[task])
    except InputError as error:
        message = str(error).replace("MKLRegressorCV", 'task="regression"')
        message = message.replace("MKLSurvivalCV", 'task="survival"')
        if message == str(error):
            raise
        raise InputError(message, option="task") from None


def score_for(name: str | None, targets: selection.Targets) -> selection.Score:
    """Return the score of that name, or else the task's usual one."""
    return selection.find_score(name, selection.Scored.of(targets, targets.matrix).kind)


def _split_covariates(X: Views, adjust: Any) -> tuple[Views, Views | None]:
    """Return the features and the covariates, under names that let them be joined again."""
    if adjust is None or not len(adjust):
        return X, None
    features, covariates = mkl.split_covariates(X, adjust)
    in_both = {*features.names} & {*covariates.names}
    return features, covariates.rename({name: f"{name} (covariates)" for name in in_both})


def _on_leaves(
    targets: selection.Targets, taxonomy: Any
) -> tuple[np.ndarray, selection.Targets, Taxonomy]:
    """Return the rows of leaves. Flat methods can neither learn nor predict an inner node."""
    codes = targets.class_codes(TAXONOMY_COMPARISON)
    tree, classes = fit_labels(taxonomy, targets.classes)[0], targets.classes
    warn_of_matches(taxonomy, classes)
    leaves = set(tree.leaves)
    is_leaf = np.array([label in leaves for label in classes.tolist()])
    rows = np.flatnonzero(is_leaf[codes])
    if is_leaf.all():
        return rows, targets, tree
    warn(
        f"Left out the rows labelled {listed(classes[~is_leaf])}, which are not leaves.",
        InputWarning,
    )
    targets = selection.encode_targets(classes[codes[rows]])
    return rows, targets, tree.compact(targets.classes)


def _among(
    folds: dict[str, selection.Fold], rows: np.ndarray, targets: selection.Targets
) -> dict[str, selection.Fold]:
    """Return the folds as positions in `rows`, whose `targets` must allow a fit in each."""
    kept = {}
    for name, fold in folds.items():
        train, test = (np.searchsorted(rows, part[np.isin(part, rows)]) for part in fold)
        kept[name] = train, test
        if not (len(test) and can_teach(targets.take(train))):
            raise InputError(
                f"Fold {name} has no rows to test, or none to learn from: that takes two classes, "
                "a measurement or an event among the other rows. Choose other folds.",
                option="folds",
            )
    return kept


def _warn_of_unscored(result: Comparison) -> None:
    unscored = result.scores["split"][result.scores["score"].isna()].nunique()
    if unscored:
        warn(
            f"The test rows of {unscored:,} of {result.scores['split'].nunique():,} splits are too "
            f"few or too alike to give the {result.metric}. The means leave those splits out.",
            ReliabilityWarning,
        )


def _warn_of_untested(targets: selection.Targets, splits: list[Split]) -> None:
    if targets.outcomes is not None:
        return
    truth = targets.take(np.concatenate([split.test for split in splits]))
    tested = ~np.isnan(truth.task.score(truth, np.zeros(truth.matrix.shape))[1])
    if not tested.all():
        warn(
            f"No split tests on {listed(targets.classes[~tested])}, for lack of rows. "
            "The scores say nothing about them.",
            ReliabilityWarning,
        )
