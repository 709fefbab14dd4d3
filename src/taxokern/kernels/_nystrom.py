"""Nystrom features, whose inner products approximate each view's kernel."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numba import types
from numba.extending import overload
from scipy.linalg import cholesky, lapack

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled, thread_map

# Added to the landmarks' kernel, as a fraction of its diagonal. It is singular for a linear kernel
# or repeated rows, and its float32 rounding must not be magnified.
_JITTER = 1e-4
_STRIP_ROWS = 256
_FEW_DIRECTIONS = 8  # BLAS is faster only for more


@dataclass(frozen=True)
class Nystrom:
    """The features W^(-1/2) k(x): W is the kernel among L landmarks, k(x) a row's with them.

    The features are centred, which the intercept compensates for. They are float32, or else
    bfloat16, which is the upper half of a float32 and is stored as uint16.
    """

    landmarks: np.ndarray  # (L,) row numbers
    features: np.ndarray  # (n, M, L)
    whitening: np.ndarray  # (M, L, L): kernel values times this are features
    mean_kernel: np.ndarray  # (L, M), over all rows
    taken: np.ndarray | None = None  # the rows of `features` that `take` chose

    @classmethod
    def of(
        cls,
        landmarks: np.ndarray,
        among: np.ndarray,
        stacks: Iterable[np.ndarray],
        n_rows: int,
        n_jobs: int | None,
        halved: bool = False,
    ) -> "Nystrom":
        """Build from the landmarks' stack `among`, (L, L, M), and all rows' `stacks` with them."""
        size, _, n_kernels = among.shape
        whitening = np.zeros((n_kernels, size, size), np.float32)
        for view in range(n_kernels):
            if among[:, :, view].any():
                whitening[view] = _inverse_root(among[:, :, view].astype(np.float64))
        # The mean is known only at the end. Until then, that of the landmarks stands in for it.
        centre = among.mean(axis=0, dtype=np.float64).astype(np.float32)
        features = np.empty((n_rows, n_kernels, size), np.uint16 if halved else np.float32)

        def whiten(task: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            strip, out = task
            for view, root in enumerate(whitening):
                _store((strip[:, :, view] - centre[:, view]) @ root, out[:, view])
            return strip.sum(axis=0, dtype=np.float64)

        start, total = 0, np.zeros((size, n_kernels))
        for chunk in stacks:
            tasks = [(chunk[rows], features[start:][rows]) for rows in _strips(len(chunk))]
            total += sum(thread_map(whiten, tasks, n_jobs))
            start += len(chunk)
            del chunk, tasks  # before the next is computed
        nystrom = cls(landmarks, features, whitening, total / n_rows)
        shift = np.einsum("lm,mlj->mj", (total / n_rows - centre).astype(np.float32), whitening)

        def recentre(rows: slice) -> None:
            _store(nystrom.values(rows) - shift, features[rows])

        list(thread_map(recentre, _strips(n_rows), n_jobs))
        return nystrom

    def __len__(self) -> int:
        return len(self.features if self.taken is None else self.taken)

    def take(self, rows: np.ndarray) -> Self:
        """Return the features of these rows, without a copy."""
        return replace(self, taken=self.places(rows))

    def only(self, view: int) -> Self:
        """Return the features of one view."""
        one = slice(view, view + 1)
        parts = np.ascontiguousarray(self.features[:, one]), self.whitening[one]
        return type(self)(self.landmarks, *parts, self.mean_kernel[:, one], self.taken)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Return where `rows` are in `features`."""
        return rows if self.taken is None else self.taken[rows]

    def values(self, rows: Any, rank: int | None = None) -> np.ndarray:
        """Return each view's first `rank` features of some rows as float32, (t, M, rank)."""
        stored = self.features[self.places(rows), :, :rank]
        if stored.dtype != np.uint16:
            return stored
        return np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)

    def strips(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield consecutive parts of `rows`, with their `values`."""
        for part in _strips(len(rows)):
            stop_if_cancelled()
            yield part, self.values(rows[part])

    def squared_norms(self) -> np.ndarray:
        """Return the squared length of each row's features, (n, M)."""
        strips = self.strips(np.arange(len(self)))
        return np.concatenate([np.vecdot(values, values) for _, values in strips])

    def directions(self, coef: np.ndarray) -> np.ndarray:
        """Return the sums of the rows' features, (k, M, L), weighted by `coef`, (k, n)."""
        rows = np.flatnonzero(coef.any(axis=0))
        sums = np.zeros((len(coef), *self.features.shape[1:]))
        for part, values in self.strips(rows):
            sums += np.tensordot(coef[:, rows[part]].astype(np.float32), values, 1)
        return sums.astype(np.float32)

    def scores(self, directions: np.ndarray) -> np.ndarray:
        """Return the (k, n) products of all rows' features with `directions`, (k, M, L)."""
        flat, rows = directions.reshape(len(directions), -1), np.arange(len(self))
        if len(flat) <= _FEW_DIRECTIONS:
            return _products(self.features.reshape(len(self.features), -1), self.places(rows), flat)
        scores = np.empty((len(flat), len(rows)), np.float32)
        for part, values in self.strips(rows):
            scores[:, part] = flat @ values.reshape(len(values), -1).T
        return scores


def as_float(stored: Any) -> Any:
    """Return one of the stored features as a number. This works only in compiled code."""
    raise NotImplementedError


@overload(as_float)
def _as_float(stored: Any) -> Any:
    def widened(stored: Any) -> Any:
        return np.uint32(np.uint32(stored) << np.uint32(16)).view(np.float32)

    def unchanged(stored: Any) -> Any:
        return stored

    return widened if stored == types.uint16 else unchanged


def _store(values: np.ndarray, out: np.ndarray) -> None:
    """Write float32 `values` to `out`. They are overwritten if they must be rounded."""
    if out.dtype == np.uint16:
        values = values.view(np.uint32)
        values += 1 << 15
        values >>= 16
    out[:] = values


def _strips(n_rows: int) -> list[slice]:
    return [slice(at, min(at + _STRIP_ROWS, n_rows)) for at in range(0, n_rows, _STRIP_ROWS)]


def _inverse_root(kernel: np.ndarray) -> np.ndarray:
    """Return the upper triangle R with R R' the inverse of the kernel."""
    kernel.flat[:: len(kernel) + 1] += _JITTER * kernel.diagonal().mean()
    return lapack.dtrtri(cholesky(kernel.T, overwrite_a=True), overwrite_c=True)[0]


@compiled(fastmath=True)
def _products(features: np.ndarray, places: np.ndarray, directions: np.ndarray) -> np.ndarray:
    products = np.empty((len(directions), len(places)), np.float32)
    for i, place in enumerate(places):
        for k in range(len(directions)):
            row, direction, product = features[place], directions[k], np.float32(0)
            for j in range(len(row)):
                product += as_float(row[j]) * direction[j]
            products[k, i] = product
    return products
