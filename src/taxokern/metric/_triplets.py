"""The triplets that a metric learns from: a row, a target of its class, and an impostor."""

from dataclasses import dataclass

import numpy as np

from taxokern.metric._neighbours import nearest

_SIDE = 2  # targets, and impostors, of one anchor: 4 triplets for 4 distances
_WIDEST_SIDE = 15


@dataclass(frozen=True)
class Triplets:
    """Every target of an anchor is paired with every impostor of it. -1 marks an empty place."""

    anchors: np.ndarray  # (a,)
    targets: np.ndarray  # (a, k)
    impostors: np.ndarray  # (a, r)

    @property
    def count(self) -> int:
        return int((self.targets >= 0).sum(axis=1) @ (self.impostors >= 0).sum(axis=1))


def nearest_targets(X: np.ndarray, codes: np.ndarray, k: int, n_jobs: int | None) -> np.ndarray:
    """Each row's k nearest other rows of its class, (n, k). A small class has fewer."""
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
    """About `per_class` triplets for each class that has two rows or more.

    Targets and impostors come from the `pool` nearest of each kind, or with None from all rows.
    """
    classes = rows_by_class(codes)
    most_anchors = -(-per_class // _SIDE**2)
    anchors = [rng.permutation(rows)[:most_anchors] for rows in classes]
    sides = [min(round((per_class / len(chosen)) ** 0.5), _WIDEST_SIDE) for chosen in anchors]
    targets: list[np.ndarray] = []
    impostors: list[np.ndarray] = []
    for rows, chosen, side in zip(classes, anchors, sides, strict=True):
        if pool is None:
            rivals = np.flatnonzero(codes != codes[rows[0]])
            near = _draw_others(rows, chosen, side, rng)
            far = rivals[rng.integers(len(rivals), size=(len(chosen), side))]
        else:
            found, _ = nearest(X[chosen], X[rows], pool, labels=(chosen, rows))
            near = _draw_found(np.where(found >= 0, rows[found], -1), side, rng)
            found, _ = nearest(X[chosen], X, pool, labels=(codes[chosen], codes))
            far = _draw_found(found, side, rng)
        for parts, part in (targets, near), (impostors, far):
            parts.append(
                np.pad(part, ((0, 0), (0, max(sides) - part.shape[1])), constant_values=-1)
            )
    return Triplets(np.concatenate(anchors), np.vstack(targets), np.vstack(impostors))


def _draw_others(
    rows: np.ndarray, chosen: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """For each of `chosen`, up to `count` of the sorted `rows` other than itself."""
    size = len(chosen), min(count, len(rows) - 1)
    ahead = rng.integers(1, max(len(rows), 2), size=size)
    return rows[(np.searchsorted(rows, chosen)[:, None] + ahead) % len(rows)]


def _draw_found(found: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permuted(found[:, (found >= 0).all(axis=0)], axis=1)[:, :count]
