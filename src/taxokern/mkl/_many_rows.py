"""What a fit does differently when it has very many rows.

Its choices and measurements need only samples of the folds. The rows that are left over then teach
one set of metrics for all folds, so that the Nystrom features are computed once.
"""

from collections.abc import Mapping

import numpy as np
from scipy import linalg, sparse
from scipy.special import log_softmax

from taxokern._messages import warn
from taxokern._threads import serial_blas
from taxokern.exceptions import FallbackWarning
from taxokern.kernels._internal import Metric, Nystrom, ViewKernels
from taxokern.metric._internal import MetricLearner
from taxokern.mkl.engine._held_out import CrossValidated
from taxokern.mkl.engine._plan import FOLD_ROWS, most_landmarks
from taxokern.mkl.engine._refit import Expansion
from taxokern.mkl.engine._source import KernelSource
from taxokern.mkl.engine._training import Training
from taxokern.selection import _internal as selection

_FEWEST_POSITIVES = 20  # that a sample keeps of a rare class
_FEWEST_SPARE_ROWS = 1000
_TRIAL_ROWS, _TRIAL_PROBLEMS, _TRIAL_RIDGE = 40_000, 64, 0.1
_LEAST_GAIN = 0.005  # of the loss, without which a curved kernel does not pay for its landmarks
_SURPLUS_LANDMARKS = 128  # beyond the columns, so that they span a linear kernel's rows
_C_TIMES_ROWS = 1e6
_MIXED_VALUES, _ROWS_PER_WEIGHT = 2**25, 5


def sample_folds(
    folds: list[selection.Fold], problems: selection.Problems, n_held_out: int
) -> list[selection.Fold]:
    """Return samples of the folds that hold out `n_held_out` rows in all, and say so."""
    sampled = []
    for number, (train, test) in enumerate(folds):
        drawn = selection.thinned(train, FOLD_ROWS, number)
        for k in np.flatnonzero((problems.matrix[drawn] == 1).sum(axis=0) < _FEWEST_POSITIVES):
            positives = train[problems.matrix[train, k] == 1]
            drawn = np.union1d(drawn, selection.thinned(positives, _FEWEST_POSITIVES))
        sampled.append((drawn, selection.thinned(test, max(n_held_out // len(folds), 1), number)))
    n_train, n_test = (max(map(len, rows)) for rows in zip(*sampled, strict=True))
    warn(
        f"The model is fitted on all {len(problems.matrix):,} rows, but its settings, calibration, "
        f"held-out scores and explanations come from samples: each fold trains on {n_train:,} "
        f"rows and holds out {n_test:,}.",
        FallbackWarning,
    )
    return sampled


def spare_rows(folds: list[selection.Fold], group_of: np.ndarray) -> np.ndarray:
    """Return the rows of the groups that no fold holds out, or if few, the rows that none does."""
    held_out = np.concatenate([test for _, test in folds])
    rows = np.flatnonzero(~np.isin(group_of, group_of[held_out]))
    return (
        rows if len(rows) >= _FEWEST_SPARE_ROWS else np.delete(np.arange(len(group_of)), held_out)
    )


def fix_metrics(
    training: Training, learner: MetricLearner, fold: selection.Fold, rows: np.ndarray, fewer: bool
) -> None:
    """Learn the metrics of all folds from `rows`, and make a view linear if `fold` favours that.

    A linear kernel loses nothing once the landmarks outnumber the columns. A curved one can lose
    more by its approximation than it gains. With `fewer`, landmarks that add nothing are dropped.
    """
    source = training.source
    assert source.metrics is not None
    assert source.landmarks is not None
    metrics, linear = source.metrics(rows), learner.linear(rows, source.landmarks)
    widest = max(block.shape[1] for block in source.rows.blocks.values())
    if fewer and source.landmarks <= widest < most_landmarks(len(source.rows.absent)):
        warn(
            f"A view has {widest:,} columns, and only {source.landmarks:,} landmarks fit in the "
            "memory budget, so a linear model may be more accurate. Raise it (max_memory, "
            "--memory) until there are more landmarks than columns.",
            FallbackWarning,
        )
    if linear:
        assert isinstance(source.kernels, ViewKernels)
        views = [source.kernels.names_.index(name) for name in linear]
        as_chosen, as_linear = (
            _losses(source, some, views, fold, training.n_jobs)
            for some in (metrics, metrics | linear)
        )
        wins = as_chosen > (1 - _LEAST_GAIN) * as_linear
        metrics |= {name: linear[name] for name, won in zip(linear, wins, strict=True) if won}
        if fewer and wins.sum() == len(source.kernels.names_):
            source.landmarks = min(source.landmarks, widest + _SURPLUS_LANDMARKS)
    source.metrics = lambda _: metrics


def affordable_C(training: Training) -> float:
    """Return the largest C to choose. Coordinate descent takes time in proportion to C and rows.

    Both weaken the penalty alike, so the limit still leaves it very weak. A linear kernel on
    whitened columns has no faint directions that a larger C would bring out.
    """
    if training.problems.is_smooth:
        return np.inf
    kernels = training.kernels().kernels
    assert isinstance(kernels, ViewKernels)
    if all(f.kernel == "linear" for view in kernels.views_ for f in view.factors.values()):
        return 1
    return max(_C_TIMES_ROWS / len(training.problems.matrix), 1)


def mixed_readout(
    readout: selection.Readout,
    held_out: CrossValidated,
    final: Expansion,
    rows: np.ndarray,
) -> selection.Readout:
    """Return `readout`, or one that mixes the problems' scores if the held-out rows prefer it.

    The mixture is learned from the `final` model's scores of `rows`, which are not held out.
    """
    training, problems = held_out.training, held_out.training.problems
    if not problems.compete:
        return readout
    codes, weights = problems.class_codes(), problems.costs[:, 0]
    usable = (codes >= 0) & (weights > 0)
    rows = selection.thinned(rows[usable[rows]], _MIXED_VALUES // len(problems.names))
    if len(rows) < _ROWS_PER_WEIGHT * np.prod(readout.weights.shape):
        return readout
    nystrom = training.kernels().values
    assert isinstance(nystrom, Nystrom)
    scores = _scores(final, nystrom.take(rows))
    mixed = selection.fit_mixing(readout, scores, codes[rows], weights[rows], training.n_jobs)

    tested = held_out.scores.take(usable[held_out.scores.rows])
    (_, before), (sharpness, after) = (
        selection.fit_temperature(
            each.of_held_out(tested.scores), codes[tested.rows], weights[tested.rows]
        )
        for each in (readout, mixed)
    )
    if after >= before:
        return readout
    return selection.Readout(mixed.weights * sharpness, mixed.offsets * sharpness)


def _scores(final: Expansion, nystrom: Nystrom) -> np.ndarray:
    """Return the (t, k) scores of training rows from their features."""
    directions = np.zeros((len(final.dual_coef), *nystrom.features.shape[1:]), np.float32)
    with serial_blas():
        for view in np.flatnonzero(final.kernel_weights.any(axis=0)):
            coef = final.dual_coef[:, :, view].T * final.kernel_weights[:, view]
            directions[:, view] = linalg.solve_triangular(nystrom.whitening[view], coef).T
        scores = nystrom.scores(directions).T
    scores += final.intercept + final.view_means.sum(axis=1)
    return scores


def _losses(
    source: KernelSource,
    metrics: Mapping[str, Metric],
    views: list[int],
    fold: selection.Fold,
    n_jobs: int | None,
) -> np.ndarray:
    """Return the loss to expect from each of `views` alone, by ridge regression on a sample.

    A model's losses on its training rows and on others lie about equally far from their limit, and
    approach it as 1 / n. That carries the result over from the sample to all rows.
    """
    train, test = (rows[source.problems.costs[rows].any(axis=1)] for rows in fold)
    train = selection.thinned(train, _TRIAL_ROWS)
    problems = source.problems.take(rows := np.r_[train, test])
    problems = problems.take_classes(problems.largest_classes(_TRIAL_PROBLEMS))
    is_train = np.arange(len(rows)) < len(train)
    if problems.compete:
        kept = np.flatnonzero(problems.class_codes() >= 0)
        problems, rows, is_train = problems.take(kept), rows[kept], is_train[kept]
    if is_train.all() or not is_train.any():
        return np.ones(len(views))
    labels = np.ma.masked_invalid(
        problems.matrix if problems.residuals is None else problems.residuals
    )
    targets = (labels - labels.mean(axis=0)).filled(0).astype(np.float32)
    nystrom, losses = source.features(metrics, n_jobs, rows), []
    for view in views:
        with serial_blas():
            scores = _ridge_scores(nystrom, view, targets[is_train])
        by_row = np.square(scores - targets).sum(axis=1)
        if problems.compete:
            codes, k = problems.class_codes(), scores.shape[1]
            parts = scores[is_train], codes[is_train], np.ones(is_train.sum())
            sharpness, _ = selection.fit_temperature(*parts)
            start = selection.Readout(sharpness * sparse.eye_array(k, format="csr"), np.zeros(k))
            log_odds = selection.fit_mixing(start, *parts, n_jobs)(scores)
            by_row = -log_softmax(log_odds, axis=1)[np.arange(len(codes)), codes]
        seen, unseen = by_row[is_train].mean(), by_row[~is_train].mean()
        losses.append(unseen - (unseen - seen) * (1 - len(train) / len(source.X)) / 2)
    return np.array(losses)


def _ridge_scores(nystrom: Nystrom, view: int, targets: np.ndarray) -> np.ndarray:
    """Return the predictions for all rows of a ridge regression on the first, with `targets`."""
    one = nystrom.only(view)
    size = one.features.shape[2]
    gram, products = np.zeros((size, size)), np.zeros((size, targets.shape[1]))
    for part, values in one.strips(np.arange(len(targets))):
        gram += values[:, 0].T @ values[:, 0]
        products += values[:, 0].T @ targets[part]
    gram.flat[:: size + 1] += _TRIAL_RIDGE * gram.trace() / len(targets) or 1
    return one.scores(np.linalg.solve(gram, products).T[:, None].astype(np.float32)).T
