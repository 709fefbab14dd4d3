"""Triplets, and the large-margin loss over them with its gradient, in one pass over the pairs.

A triplet is an anchor row, a target of the anchor's class, and an impostor of another class.
Rows are projected once. Then the gradient in M of ``sum(w_ij d(i, j))`` is ``X' (Laplacian X)``,
so no outer product of a difference is ever formed.
"""

from dataclasses import dataclass

import numpy as np

from taxokern._compiled import compiled
from taxokern.metric._neighbours import nearest

_MIN_PER_ANCHOR, _MAX_PER_ANCHOR = 2, 15  # targets, and as many impostors
_FAR = 1e30


@dataclass(frozen=True)
class Triplets:
    """Each target of an anchor is paired with each of its impostors. -1 is padding."""

    anchors: np.ndarray  # (n_anchors,)
    targets: np.ndarray  # (n_anchors, n_targets)
    impostors: np.ndarray  # (n_anchors, n_impostors)

    @property
    def count(self) -> int:
        return int((self.targets >= 0).sum(axis=1) @ (self.impostors >= 0).sum(axis=1))


def nearest_targets(X: np.ndarray, codes: np.ndarray, k: int, n_jobs: int | None) -> np.ndarray:
    """Return each row's k nearest other rows of its class, (n, k), padded with -1."""
    targets = np.empty((len(X), k), int)
    for rows in rows_by_class(codes):
        found, _ = nearest(X[rows], X[rows], k, labels=(rows, rows), n_jobs=n_jobs)
        targets[rows] = np.where(found >= 0, rows[found], -1)
    return targets


def rows_by_class(codes: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def sample_triplets(
    X: np.ndarray, codes: np.ndarray, per_class: int, pool: int | None, rng: np.random.Generator
) -> Triplets:
    """Sample about `per_class` triplets for each class that has two rows or more.

    Targets and impostors each come from the `pool` nearest candidates, or for None from all rows.
    """
    classes = rows_by_class(codes)
    max_anchors = -(-per_class // _MIN_PER_ANCHOR**2)
    anchors = [rng.permutation(rows)[:max_anchors] for rows in classes]
    counts = [min(round((per_class / len(chosen)) ** 0.5), _MAX_PER_ANCHOR) for chosen in anchors]
    targets, impostors = [], []
    for rows, chosen, count in zip(classes, anchors, counts, strict=True):
        if pool is None:
            others = np.flatnonzero(codes != codes[rows[0]])
            near = _draw_others(rows, chosen, count, rng)
            far = others[rng.integers(len(others), size=(len(chosen), count))]
        else:
            found, _ = nearest(X[chosen], X[rows], pool, labels=(chosen, rows))
            near = _draw_found(np.where(found >= 0, rows[found], -1), count, rng)
            found, _ = nearest(X[chosen], X, pool, labels=(codes[chosen], codes))
            far = _draw_found(found, count, rng)
        padding = [((0, 0), (0, max(counts) - part.shape[1])) for part in (near, far)]
        targets.append(np.pad(near, padding[0], constant_values=-1))
        impostors.append(np.pad(far, padding[1], constant_values=-1))
    return Triplets(np.concatenate(anchors), np.vstack(targets), np.vstack(impostors))


def _draw_others(
    rows: np.ndarray, chosen: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """For each row in `chosen`, draw up to `count` of the other `rows`, which must be sorted."""
    size = len(chosen), min(count, len(rows) - 1)
    ahead = rng.integers(1, max(len(rows), 2), size=size)
    return rows[(np.searchsorted(rows, chosen)[:, None] + ahead) % len(rows)]


def _draw_found(found: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permuted(found[:, (found >= 0).all(axis=0)], axis=1)[:, :count]


class Pairs:
    """The pairs of rows that one metric measures, and where their distances are stored."""

    def __init__(self, X: np.ndarray, ends: np.ndarray, slots: np.ndarray) -> None:
        used, local = np.unique(ends, return_inverse=True)
        self.X = np.ascontiguousarray(X[used], np.float32)
        self.ends = local.reshape(ends.shape).astype(np.uint32)
        self.slots = slots.astype(np.uint32)

    def measure(self, projected: np.ndarray, distances: np.ndarray) -> None:
        """Write the squared distances between `projected` rows into `distances`."""
        _measure(projected, self.ends, self.slots, distances.ravel())

    def laplacian_times(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        product = np.zeros_like(values)
        _laplacian_times(values, self.ends, self.slots, weights.ravel(), product)
        return product


class MarginLoss:
    """The mean over triplets of ``pull d(i, j) + max(0, 1 + d(i, j) - d(i, l))``.

    If `metric_of` gives a metric's number per row, the distance to a row uses that row's metric.
    """

    def __init__(
        self, X: np.ndarray, triplets: Triplets, pull: float, metric_of: np.ndarray | None = None
    ) -> None:
        others = np.hstack([triplets.targets, triplets.impostors])
        slots = np.flatnonzero(others >= 0)
        ends = np.column_stack([triplets.anchors[slots // others.shape[1]], others.flat[slots]])
        owners = np.zeros(len(X), int) if metric_of is None else metric_of
        owned = [owners[ends[:, 1]] == metric for metric in range(owners.max() + 1)]
        self.pairs = [Pairs(X, ends[mine], slots[mine]) for mine in owned]

        self.n_targets = triplets.targets.shape[1]
        self.count = triplets.count
        # Padding is a target that is always near enough, or an impostor that is far enough.
        self.distances = np.full(others.shape, _FAR, np.float32)
        self.distances[:, : self.n_targets] = -_FAR
        self.pulls = np.zeros(others.shape, np.float32)
        n_impostors = (triplets.impostors >= 0).sum(axis=1, keepdims=True)
        self.pulls[:, : self.n_targets] = pull * n_impostors * (triplets.targets >= 0)

    def evaluate(
        self, projected: list[np.ndarray], smoothing: float
    ) -> tuple[float, float, np.ndarray]:
        """Return the exact loss, the smoothed loss, and its derivative in each distance.

        The hinge is smoothed over ±`smoothing`. `projected` has `pairs.X` under each metric.
        """
        for pairs, rows in zip(self.pairs, projected, strict=True):
            pairs.measure(rows, self.distances)
        slopes = self.pulls.copy()
        exact, excess = _hinge(self.distances, self.n_targets, np.float32(smoothing), slopes)
        slopes /= self.count
        return exact / self.count, (exact + excess) / self.count, slopes


@compiled(fastmath=True)
def _measure(rows: np.ndarray, ends: np.ndarray, slots: np.ndarray, distances: np.ndarray) -> None:
    for pair in range(len(ends)):
        first, second = rows[ends[pair, 0]], rows[ends[pair, 1]]
        total = np.float32(0)
        for column in range(len(first)):
            difference = first[column] - second[column]
            total += difference * difference
        distances[slots[pair]] = total


@compiled(fastmath=True)
def _laplacian_times(
    rows: np.ndarray, ends: np.ndarray, slots: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for pair in range(len(ends)):
        weight = weights[slots[pair]]
        if not weight:
            continue
        first, second = rows[ends[pair, 0]], rows[ends[pair, 1]]
        to_first, to_second = out[ends[pair, 0]], out[ends[pair, 1]]
        for column in range(len(first)):
            step = weight * (first[column] - second[column])
            to_first[column] += step
            to_second[column] -= step


@compiled(fastmath=True, error_model="numpy")
def _hinge(
    distances: np.ndarray, n_targets: int, smoothing: np.float32, slopes: np.ndarray
) -> tuple[float, float]:
    """Return the summed loss and what smoothing adds. `slopes` holds the pulls, and is added to."""
    exact = excess = 0.0
    zero, one, half = np.float32(0), np.float32(1), np.float32(0.5)
    ramp = half / smoothing
    for anchor in range(len(distances)):
        far, far_slopes = distances[anchor, n_targets:], slopes[anchor, n_targets:]
        for target in range(n_targets):
            near = distances[anchor, target]
            if near < 0:
                continue
            loss = smoothed = total = zero
            for impostor in range(len(far)):
                violation = one + near - far[impostor]
                slope = min(max(violation * ramp + half, zero), one)
                loss += max(violation, zero)
                smoothed += min(slope, one - slope) ** 2
                total += slope
                far_slopes[impostor] -= slope
            exact += loss + slopes[anchor, target] * near
            excess += float(smoothed * smoothing)
            slopes[anchor, target] += total
    return exact, excess
