"""Linear algebra on the two forms of kernels: an exact stack, and Nystrom features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled
from taxokern.kernels._internal import Nystrom, as_float
from taxokern.mkl.solvers._stack import WorkingSet, kernel_scores

Map = Callable[[np.ndarray], np.ndarray]

_PRECONDITIONER_RANK, _CHUNK_ROWS = 512, 2048
_CG_STEPS, _CG_TOL = 300, 1e-3  # the Newton steps that follow refine a rough solution


class Combined(NamedTuple):
    """A weighted sum K of the kernels among t rows. Its maps take vectors as rows, (q, t)."""

    times: Map
    inverse: Callable[[np.ndarray], Map]  # from the diagonal of S to the inverse of I + S K S


class Among(NamedTuple):
    """The kernels among t rows."""

    products: Map  # from coefficients to each kernel's product with them, (M, t)
    combined: Callable[[np.ndarray], Combined]  # from kernel weights


@dataclass(frozen=True)
class ExactOperator:
    stack: np.ndarray  # (n, n, M)

    @property
    def n_kernels(self) -> int:
        return self.stack.shape[2]

    def on(self, rows: np.ndarray) -> Self:
        """Return the kernels of a copy of these rows."""
        return replace(self, stack=self.stack[np.ix_(rows, rows)])

    def among(self, rows: np.ndarray) -> Among:
        kernels = WorkingSet(self.stack, rows, np.dtype(np.float64))

        def combined(weights: np.ndarray) -> Combined:
            kernel = kernels.combined(weights)
            return Combined(
                lambda vectors: vectors @ kernel,
                lambda roots: _cholesky_inverse(_scaled_plus_identity(kernel, roots)),
            )

        return Among(kernels.support_scores, combined)

    def scores(self, rows: np.ndarray, coef: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (P, n) scores of all rows, from P sets of `coef` on `rows` and `weights`."""
        return np.vecdot(kernel_scores(self.stack, rows, coef), weights[:, None])

    def view_scores(self, coef: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Return each view's score on `test` less its mean on `train`, (k, t, M)."""
        scores = kernel_scores(self.stack, np.arange(len(self.stack)), coef.astype(np.float32))
        return scores[:, test] - scores[:, train].mean(axis=1, keepdims=True)

    def expansion(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the support vectors, their columns of `coef`, and their mean kernel (s, M)."""
        # Row 0 stands in when no label can be learned, so that there is a kernel to compute.
        support = np.flatnonzero(coef.any(axis=0)) if coef.any() else np.zeros(1, int)
        row_weights = np.full(len(self.stack), 1 / len(self.stack), self.stack.dtype)
        return (
            support,
            coef[:, support],
            np.array([row_weights @ self.stack[row] for row in support]),
        )


@dataclass(frozen=True)
class NystromOperator:
    """Has the methods of `ExactOperator`, with time and memory that grow linearly with the rows."""

    nystrom: Nystrom

    @property
    def n_kernels(self) -> int:
        return self.nystrom.features.shape[1]

    def on(self, rows: np.ndarray) -> Self:
        return replace(self, nystrom=self.nystrom.take(rows))

    def among(self, rows: np.ndarray) -> Among:
        def products(coef: np.ndarray) -> np.ndarray:
            alone = (self._factor(rows, one) for one in np.eye(self.n_kernels))
            return np.vstack([factor.expand(factor.project(coef[None])) for factor in alone])

        def combined(weights: np.ndarray) -> Combined:
            factor = self._factor(rows, weights)
            return Combined(lambda vectors: factor.expand(factor.project(vectors)), factor.inverse)

        return Among(products, combined)

    def scores(self, rows: np.ndarray, coef: np.ndarray, weights: np.ndarray) -> np.ndarray:
        everything, ones = np.arange(len(self.nystrom)), np.ones(self.n_kernels)
        directions = self._factor(rows, ones).project(coef) * weights[:, :, None]
        return self._factor(everything, ones).expand(directions)

    def view_scores(self, coef: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        by_view = self.nystrom.directions(coef).swapaxes(0, 1)
        mean = self.nystrom.directions(np.bincount(train)[None] / len(train))
        scores = np.empty((len(coef), len(test), self.n_kernels), np.float32)
        for part, values in self.nystrom.strips(test):
            scores[:, part] = (by_view @ (values - mean).transpose(1, 2, 0)).transpose(1, 2, 0)
        return scores

    def expansion(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the landmarks, their coefficients (k, L, M), and their mean kernel (L, M)."""
        directions, whitening = self.nystrom.directions(coef), self.nystrom.whitening
        by_view = [directions[:, view] @ root.T for view, root in enumerate(whitening)]
        return self.nystrom.landmarks, np.stack(by_view, axis=2), self.nystrom.mean_kernel

    def _factor(self, rows: np.ndarray, weights: np.ndarray) -> "_Factor":
        return _Factor(self.nystrom, rows, np.sqrt(weights), self.nystrom.features.shape[2])


Operator = ExactOperator | NystromOperator


def operator_of(kernels: np.ndarray | Nystrom) -> Operator:
    return NystromOperator(kernels) if isinstance(kernels, Nystrom) else ExactOperator(kernels)


@dataclass(frozen=True)
class _Factor:
    """The matrix F of K = F F': each view's first `rank` features on `rows`, times its `scales`."""

    nystrom: Nystrom
    rows: np.ndarray
    scales: np.ndarray
    rank: int

    @property
    def stored(self) -> tuple[np.ndarray, np.ndarray]:
        return self.nystrom.features, self.nystrom.places(self.rows)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        stop_if_cancelled()
        vectors = np.ascontiguousarray(vectors)
        return _project(*self.stored, self.scales, vectors, self.rank)

    def expand(self, directions: np.ndarray) -> np.ndarray:
        return _expand(*self.stored, self.scales, np.ascontiguousarray(directions))

    def inverse(self, roots: np.ndarray) -> Map:
        """Use conjugate gradients, preconditioned by the first features.

        Those are the features of the first landmarks alone, so they hold K's largest part.
        """
        used = self.scales > 0
        n_used = max(int(used.sum()), 1)
        head = replace(self, rank=min(self.rank, max(_PRECONDITIONER_RANK // n_used, 1)))
        gram = np.eye(used.sum() * head.rank)
        for first in range(0, len(self.rows), _CHUNK_ROWS):
            some = slice(first, first + _CHUNK_ROWS)
            part = (
                self.nystrom.values(self.rows[some], head.rank)[:, used] * self.scales[used, None]
            )
            part = part.reshape(len(part), -1) * roots[some, None]
            gram += part.T @ part
        if not gram.size:
            return lambda vectors: vectors
        solve = _cholesky_inverse(gram)

        def approximate(vectors: np.ndarray) -> np.ndarray:  # Woodbury's identity
            directions = head.project(vectors * roots)
            shape = directions[:, used].shape
            directions[:, used] = solve(directions[:, used].reshape(shape[0], -1)).reshape(shape)
            return vectors - roots * head.expand(directions)

        def times(vectors: np.ndarray) -> np.ndarray:
            return vectors + roots * self.expand(self.project(vectors * roots))

        if head.rank == self.rank:
            return approximate
        return lambda vectors: _conjugate_gradients(times, approximate, vectors)


def _cholesky_inverse(matrix: np.ndarray) -> Map:
    """Overwrite a positive definite matrix, and return the map by its inverse."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError("The kernel is not positive semidefinite.")
    return lambda vectors: lapack.dpotrs(factor, vectors.T, lower=True)[0].T


def _conjugate_gradients(times: Map, precondition: Map, targets: np.ndarray) -> np.ndarray:
    """Solve ``times(x) = targets`` for all rows of `targets` at once."""
    x, left = np.zeros(targets.shape), targets.copy()
    direction = precondition(left)
    size = start = np.vecdot(left, direction)[:, None]
    for _ in range(_CG_STEPS):
        if np.all(size <= _CG_TOL**2 * start):
            break
        image = times(direction)
        length = size / np.maximum(np.vecdot(direction, image)[:, None], 1e-300)
        x, left = x + length * direction, left - length * image
        turned = precondition(left)
        size, before = np.vecdot(left, turned)[:, None], size
        direction = turned + size / np.maximum(before, 1e-300) * direction
    return x


@compiled(fastmath=True)
def _scaled_plus_identity(kernel: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Return the upper triangle of I + S K S."""
    matrix = np.empty(kernel.shape)
    for i in range(len(roots)):
        out, row, later = matrix[i, i:], kernel[i, i:], roots[i:]
        for j in range(len(row)):
            out[j] = roots[i] * row[j] * later[j]
        out[0] += 1
    return matrix


# These two add up in float64, which BLAS could only do on a copy of the features.
@compiled(fastmath=True)
def _project(
    features: np.ndarray, rows: np.ndarray, scales: np.ndarray, vectors: np.ndarray, rank: int
) -> np.ndarray:
    directions = np.zeros((len(vectors), len(scales), rank))
    for i in range(len(rows)):
        for m in range(len(scales)):
            for q in range(len(vectors) if scales[m] else 0):
                factor, row, out = vectors[q, i] * scales[m], features[rows[i], m], directions[q, m]
                for j in range(rank):
                    out[j] += factor * as_float(row[j])
    return directions


@compiled(fastmath=True)
def _expand(
    features: np.ndarray, rows: np.ndarray, scales: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    vectors = np.zeros((len(directions), len(rows)))
    for i in range(len(rows)):
        for m in range(len(scales)):
            for q in range(len(directions) if scales[m] else 0):
                row, direction, total = features[rows[i], m], directions[q, m], 0.0
                for j in range(len(direction)):
                    total += as_float(row[j]) * direction[j]
                vectors[q, i] += scales[m] * total
    return vectors
