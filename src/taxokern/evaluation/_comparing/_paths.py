"""Lasso and boosting for any loss. Each is a path of ever larger models, cut where folds say."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from sklearn.linear_model import enet_path
from sklearn.tree import DecisionTreeRegressor

from taxokern._threads import stop_if_cancelled
from taxokern.evaluation._comparing._losses import Loss
from taxokern.selection._internal import Fold

PENALTIES = np.geomspace(1, 0.01, 16)  # fractions of the least penalty that selects nothing
_NEWTON_STEPS, _HALVINGS, _LEAST_CURVATURE = 30, 10, 1e-6
_LEARNING_RATE, _MOST_TREES, _TREES_PER_STEP = 0.1, 300, 5
_ROWS_PER_TREE, _COLUMNS_PER_NODE = 1000, 150
_PATIENCE, _LEAST_PROGRESS = 3, 1e-3  # in steps; as a fraction of the first step's loss
_UNTUNED_STEP = 8


class Columns(NamedTuple):
    """Rows of features, and of the covariates, which begin with a column of ones."""

    features: np.ndarray
    covariates: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Columns":
        return Columns(self.features[rows], self.covariates[rows])


Path = Callable[[Columns, Loss, Columns], Iterator[np.ndarray]]


def tuned(
    path: Path, train: Columns, loss: Loss, folds: list[Fold], new: Columns
) -> tuple[np.ndarray, np.ndarray]:
    """Return scores at the step of `path` with the lowest loss on the `folds`.

    They are those of `new`, and the held-out ones of `train`, which are 0 for an untested row.
    """
    paths = [path(train.take(rows), loss.take(rows), train.take(held)) for rows, held in folds]
    parts, best = [loss.take(held) for _, held in folds], 0 if folds else _UNTUNED_STEP
    held_out, totals = np.zeros((len(train.features), loss.n_outputs)), list[float]()
    for step, scores in enumerate(zip(*paths, strict=True)):
        stop_if_cancelled()
        totals.append(sum(part.value(own) for part, own in zip(parts, scores, strict=True)))
        if not step or totals[step] < totals[best] - _LEAST_PROGRESS * totals[0]:
            best = step
            held_out[np.concatenate([held for _, held in folds])] = np.vstack(scores)
        elif step - best >= _PATIENCE:
            break
    return next(islice(path(train, loss, new), best, None)), held_out


def unpenalised(covariates: np.ndarray, loss: Loss) -> np.ndarray:
    """Return the (c, k) coefficients of a plain linear, logistic or Cox model."""
    rows = Columns(covariates[:, :0], covariates)
    start = np.zeros(covariates.shape[1])
    return np.column_stack([_solve(rows, part, 0, start, 1e-10) for part in loss.parts()])


def lasso_path(train: Columns, loss: Loss, new: Columns, tol: float = 1e-3) -> Iterator[np.ndarray]:
    """Yield the scores of `new` at each of the `PENALTIES`. The covariates are not penalised."""
    free = unpenalised(train.covariates, loss)
    residuals, _ = loss.slopes(train.covariates @ free)
    largest = np.abs(train.features.T @ residuals).max(axis=0)
    coef, parts = np.vstack([np.zeros((train.features.shape[1], len(largest))), free]), loss.parts()
    yield _scores(new, coef)
    for fraction in PENALTIES[1:]:
        for k, part in enumerate(parts):
            coef[:, k] = _solve(train, part, fraction * largest[k], coef[:, k], tol)
        yield _scores(new, coef)


def boosting_path(train: Columns, loss: Loss, new: Columns, seed: int) -> Iterator[np.ndarray]:
    """Yield the scores of `new` as trees are added to the model of the covariates.

    This is Friedman's stochastic gradient boosting. All outputs share a tree, which is deeper for
    it, and each takes its own Newton step in a leaf.
    """
    free, rng = unpenalised(train.covariates, loss), np.random.RandomState(seed)
    scores, new_scores = train.covariates @ free, new.covariates @ free
    table, new_table = (np.hstack(rows, dtype=np.float32) for rows in (train, new))
    tree = DecisionTreeRegressor(
        max_depth=3 + int(np.log2(loss.n_outputs)),
        min_samples_leaf=3,
        max_features=min(-(-table.shape[1] // 2), max(_COLUMNS_PER_NODE // loss.n_outputs, 30)),
        random_state=rng,
    )
    yield new_scores
    for number in range(1, _MOST_TREES + 1):
        residuals, curvatures = loss.slopes(scores)
        rows = rng.permutation(len(table))[: min(-(-len(table) // 2), _ROWS_PER_TREE)]
        tree.fit(table[rows], residuals[rows], check_input=False)
        leaves = tree.apply(table, check_input=False)
        members = np.arange(tree.tree_.node_count)[:, None] == leaves[rows]
        # The 1 is a ridge, for leaves of rows that are nearly sure.
        steps = _LEARNING_RATE * (members @ residuals[rows]) / (members @ curvatures[rows] + 1)
        scores = scores + steps[leaves]
        new_scores = new_scores + steps[tree.apply(new_table, check_input=False)]
        if number % _TREES_PER_STEP == 0:
            yield new_scores


def _scores(rows: Columns, coef: np.ndarray) -> np.ndarray:
    width = rows.features.shape[1]
    return rows.features @ coef[:width] + rows.covariates @ coef[width:]


def _solve(rows: Columns, loss: Loss, penalty: float, coef: np.ndarray, tol: float) -> np.ndarray:
    """Minimise one output's loss plus `penalty` times the features' 1-norm, starting at `coef`.

    As in glmnet (Friedman, Hastie and Tibshirani, 2010), each step is a weighted lasso.
    """
    width, scores = rows.features.shape[1], _scores(rows, coef[:, None])
    value = loss.value(scores) + penalty * np.abs(coef[:width]).sum()
    for _ in range(_NEWTON_STEPS):
        residuals, curvatures = loss.slopes(scores)
        pulls = np.abs(rows.features.T @ residuals[:, 0])
        active = np.flatnonzero((coef[:width] != 0) | (pulls > penalty))
        roots = np.sqrt(curvatures + _LEAST_CURVATURE)
        target = (roots * scores + residuals / roots)[:, 0]
        features, covariates = roots * rows.features[:, active], roots * rows.covariates
        proposed = np.zeros(len(coef))
        if len(active):
            basis = orth(covariates)
            proposed[active] = enet_path(
                np.asfortranarray(features - basis @ (basis.T @ features)),
                target - basis @ (basis.T @ target),
                l1_ratio=1,
                alphas=[penalty / len(target)],
                precompute=False,
                coef_init=coef[active],
                check_input=False,
                tol=tol,
            )[1][:, 0]
        proposed[width:] = np.linalg.lstsq(covariates, target - features @ proposed[active], None)[
            0
        ]
        for _ in range(_HALVINGS):
            new_scores = _scores(rows, proposed[:, None])
            if (
                lower := loss.value(new_scores) + penalty * np.abs(proposed[:width]).sum()
            ) <= value:
                break
            proposed = (proposed + coef) / 2
        else:
            return coef
        coef, scores, fall, value = proposed, new_scores, value - lower, lower
        if fall <= tol * value:
            break
    return coef
