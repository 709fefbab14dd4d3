"""The triplets that a metric learns from: an anchor row, a target and an impostor.

A target has the anchor's class, and an impostor has another class.
"""

from dataclasses import dataclass

import numpy as np

from taxokern.metric._neighbours import nearest

_MIN_PER_ANCHOR, _MAX_PER_ANCHOR = 2, 15  # targets, and as many impostors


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
