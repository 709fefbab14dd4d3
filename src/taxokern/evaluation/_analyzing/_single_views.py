"""Each view's own held-out scores: whether they are noise, and how they differ from another's."""

import numpy as np
import pandas as pd
from scipy import sparse, stats

from taxokern._progress import shown_by, track
from taxokern.mkl._internal import Training, search
from taxokern.selection._internal import Fold

_LEVEL = 0.005  # of each of the two tests against chance
_STRONG = 0.7  # an area under the ROC curve that is too high to be called noise
_SAME = 0.9


def single_view_scores(training: Training, folds: list[Fold]) -> np.ndarray:
    """Return out-of-fold scores of an SVM on each kernel, (n, k, M); NaN where there is none."""
    n_views, svm = len(training.kernels().views), training.solver.with_grid([np.inf], [1])
    scores = np.full((*training.problems.matrix.shape, n_views), np.nan, np.float32)
    for view in track(range(n_views), "Testing each view", n_views):
        with shown_by(lambda items, *_: items):  # one bar is enough
            found = search(training.variant(svm, view), folds)
        held_out = found.at([(0, 0)] * scores.shape[1], len(scores)).scores
        scores[held_out.rows, :, view] = held_out.scores
    scores[np.isinf(scores)] = np.nan
    return scores


def judge_views(
    scores: np.ndarray, Y: np.ndarray, folds: list[Fold], group_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Flag the views that are noise, and those that score well on too few rows or groups to tell.

    `scores` is (n, k, M), and `Y` (n, k) is NaN wherever they are.
    """
    unproven = _within_chance(*_pool_uniform_groups(scores, Y, group_of), folds, group_of)
    promising = _mean_auc(scores, Y, folds) >= _STRONG
    return unproven & ~promising, unproven & promising


def _pool_uniform_groups(
    scores: np.ndarray, Y: np.ndarray, group_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Let the first row of a group whose labels are all alike stand for it, with its mean scores.

    Such a group is one observation. Counted by its rows, a few large ones would drown the others.
    """
    kinds = pd.DataFrame(Y).groupby(group_of).nunique(dropna=False)
    uniform = (kinds == 1).all(axis=1).to_numpy()[group_of]
    means = _membership(group_of) @ scores.reshape(len(Y), -1) / np.bincount(group_of)[:, None]
    scores = np.where(uniform[:, None, None], means[group_of].reshape(scores.shape), scores)
    is_spare = uniform & pd.Series(group_of).duplicated().to_numpy()
    return scores, np.where(is_spare[:, None], np.nan, Y)


def _mean_auc(scores: np.ndarray, Y: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Return each view's area under the ROC curve within folds, as a mean over the classes."""
    wins, pairs = np.zeros(scores.shape[1:]), np.zeros((Y.shape[1], 1))
    for _, test in folds:
        for k, labels in enumerate(Y[test].T):
            positive, negative = scores[test[labels == 1], k], scores[test[labels == 0], k]
            ranks = stats.rankdata(np.vstack([positive, negative]), axis=0)[: len(positive)]
            wins[k] += ranks.sum(axis=0) - len(positive) * (len(positive) + 1) / 2
            pairs[k] += len(positive) * len(negative)
    return _divide(wins, pairs).sum(axis=0) / max(np.count_nonzero(pairs), 1)


def _membership(group_of: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(group_of)), (group_of, np.arange(len(group_of)))))


def _within_chance(
    scores: np.ndarray, Y: np.ndarray, folds: list[Fold], group_of: np.ndarray
) -> np.ndarray:
    """Flag the views that rank held-out rows no better than chance, for any class or overall.

    The tests are on rank sums.
    """
    labels = _centred_in_folds(Y, folds)
    label_products = labels.T @ labels
    known = ~np.isnan(Y)
    counts = np.maximum(known.sum(axis=0), 1)
    noise = np.empty(scores.shape[2], bool)
    for view in range(len(noise)):
        ranks = np.where(np.isnan(Y), np.nan, scores[:, :, view])
        for _, test in folds:
            ranks[test] = stats.rankdata(ranks[test], axis=0, nan_policy="omit")
        ranks = _centred_in_folds(ranks, folds)
        # Twice the variance under shuffling: each pair of rows meets twice, in swapped roles.
        covariance = 2 * (ranks.T @ ranks) * label_products / np.sqrt(np.outer(counts, counts))
        units = _divide(1, np.sqrt(covariance.diagonal()))
        together = units * _divide(1, np.sqrt(max(units @ covariance @ units, 0)))
        terms, between, within = (
            np.column_stack([products * units, products @ together])
            for products in (ranks * labels, *_by_group(ranks, labels, known, group_of))
        )
        # What a group's rows have in common counts once, and their differences count per row.
        spread = np.sum(between**2, axis=0) + np.sum(within**2, axis=0)
        inflation = _divide(spread, np.sum(terms**2, axis=0))
        p_values = stats.norm.sf(terms.sum(axis=0) / np.sqrt(np.maximum(inflation, 1)))
        noise[view] = min(p_values[:-1].min() * Y.shape[1], p_values[-1]) > _LEVEL
    return noise


def repeated_views(
    alignment: np.ndarray, scores: np.ndarray, best_first: np.ndarray
) -> dict[int, int]:
    """Map each view in `best_first` that repeats a better one to that view.

    Both their kernels and their held-out scores must agree. Alignment alone is high for two
    views that share a batch effect, whatever else they know.
    """
    centred = np.nan_to_num(scores)
    tested = ~np.isnan(scores)
    centred -= tested * _divide(centred.sum(axis=0), tested.sum(axis=0))
    columns = centred.reshape(-1, scores.shape[2])
    products = columns.T @ columns
    correlation = _divide(products, np.sqrt(np.outer(products.diagonal(), products.diagonal())))
    similarity = np.minimum(alignment, correlation)
    kept: list[int] = []
    repeats = {}
    for view in best_first.tolist():
        if kept and similarity[view, kept].max() >= _SAME:
            repeats[view] = kept[similarity[view, kept].argmax()]
        else:
            kept.append(view)
    return repeats


def _by_group(
    a: np.ndarray, b: np.ndarray, known: np.ndarray, group_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The products of `a` and `b` in two parts: of each group's means, and of each row's rest."""
    membership = _membership(group_of)
    sizes = membership @ known
    mean_a, mean_b = (_divide(membership @ values, sizes) for values in (a, b))
    rest = known * (a - mean_a[group_of]) * (b - mean_b[group_of])
    return sizes * mean_a * mean_b, rest * np.sqrt(_divide(sizes, sizes - 1))[group_of]


def _centred_in_folds(values: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Each column less its mean in the row's fold, with 0 for NaN."""
    centred = np.zeros(values.shape)
    for _, test in folds:
        part = values[test].astype(np.float64)
        means = _divide(np.nansum(part, axis=0), np.sum(~np.isnan(part), axis=0))
        centred[test] = np.nan_to_num(part - means)
    return centred


def _divide(top: float | np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 0)


def kernel_diversities(scores: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the diversity of kernels' true positives plus that of true negatives, (k, M, M).

    See Binder et al. (2012), eqs. 13 and 14.
    `scores` (n, k, M) are held-out outputs of single-kernel SVMs, and `Y` (n, k) holds 0, 1 and
    NaN. A class's rows are those with a label and finite scores; NaN if these are all on one side.
    """
    _, n_classes, n_kernels = scores.shape
    diversities = np.full((n_classes, n_kernels, n_kernels), np.nan)
    for k in range(n_classes):
        rows = ~np.isnan(Y[:, k]) & np.isfinite(scores[:, k]).all(axis=1)
        positive, accepted = Y[rows, k, None] == 1, scores[rows, k] > 0
        if positive.any() and not positive.all():
            diversities[k] = _pairwise(accepted & positive) + _pairwise(~accepted & ~positive)
    return diversities


def _pairwise(masks: np.ndarray) -> np.ndarray:
    """Return the diversity of each pair of columns of `masks`, (n, M).

    It is 0 if one set of rows contains the other, and 1 if they overlap as little as they can.
    """
    members = masks.astype(np.float64)
    shared = members.T @ members
    sizes = shared.diagonal()
    summed, larger = np.add.outer(sizes, sizes), np.maximum.outer(sizes, sizes)
    room = np.minimum(summed, len(masks)) - larger
    return np.divide(summed - shared - larger, room, out=np.zeros_like(room), where=room > 0)
