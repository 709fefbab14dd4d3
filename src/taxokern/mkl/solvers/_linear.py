"""lp-norm MKL on Nystrom features in place of a kernel stack, by dual coordinate descent.

    minimise  sum_m |w_m|^2 / (2 b_m) + (c - c0)^2 / (2 r) + sum_i cost_i max(0, 1 - y_i f_i)^2

over w, the intercept c, and ``|b|_p <= 1``. c0 is the best constant score, and r the sum of equal
weights. The hinge is squared because, on features of low rank, a plain hinge often has the optimum
w = 0 for a rare class. The descent is that of Hsieh et al. (2008), with steps on b between epochs.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled
from taxokern.kernels._internal import Nystrom
from taxokern.mkl.solvers import _weights
from taxokern.mkl.solvers._grid import GridSolution

LARGEST_BATCH = 48
_FIRST_ROWS = 256
_EPOCHS_PER_ROUND = 50
_DROPPED_BELOW = 1e-3  # of the largest weight, at p = 1


@dataclass(frozen=True)
class LinearSolver:
    """Has the methods of `GridSolver`, with time and memory that grow linearly with the rows."""

    nystrom: Nystrom
    norms: np.ndarray  # (n, M): the squared lengths of the features
    ps: np.ndarray
    Cs: np.ndarray
    tol: float
    max_iter: int

    def on(self, rows: np.ndarray) -> Self:
        """Return a solver for a copy of these rows."""
        nystrom = replace(self.nystrom, features=self.nystrom.features[rows])
        return replace(self, nystrom=nystrom, norms=self.norms[rows])

    def at(self, i: int, j: int) -> Self:
        """Return a solver for the single grid point (i, j)."""
        return replace(self, ps=self.ps[i : i + 1], Cs=self.Cs[i : i + 1, j : j + 1])

    def batch_size(self, n_problems: int) -> int:
        """Problems that are solved together share their passes over all rows."""
        return int(np.clip(n_problems // 8, 1, LARGEST_BATCH))

    def solve_batch(self, labels: np.ndarray, row_costs: np.ndarray) -> list[GridSolution]:
        """Return a solution for each row of 0/1 `labels` and `row_costs`, both (batch, n)."""
        features, signs = self.nystrom.features, np.where(labels == 1, 1.0, -1.0)
        descents = [Descent(features, self.norms, row) for row in signs]
        solutions = [self._blank() for _ in descents]
        by_C = np.argsort(self.Cs[0], kind="stable").tolist()
        by_p = np.argsort(-self.ps, kind="stable").tolist()
        # With one view every p is the same. Going back and forth keeps each start close.
        for turn, i in enumerate(by_p if features.shape[1] > 1 else by_p[:1]):
            for j in by_C[:: (-1) ** turn]:
                for descent, costs in zip(descents, row_costs, strict=True):
                    descent.set_problem(self.ps[i], self.Cs[i, j] * costs)
                cell = (i, j) if features.shape[1] > 1 else (slice(None), j)
                self._converge(descents, solutions, cell)
        for solution in solutions:
            solution.rows = np.flatnonzero(solution.coef.any(axis=(0, 1)))
            solution.coef = solution.coef[..., solution.rows]
        return solutions

    def loosened(self, tol: float) -> Self:
        """Return a solver that stops at `tol`, unless its own is wider."""
        return replace(self, tol=max(self.tol, tol))

    def solve_subsets(
        self,
        labels: np.ndarray,
        row_costs: np.ndarray,
        coef: np.ndarray,
        weights: np.ndarray,
        kept: np.ndarray,
        n_varying: int,
    ) -> np.ndarray:
        """As `GridSolver.solve_subsets`."""
        features, signs, p = self.nystrom.features, np.where(labels == 1, 1.0, -1.0), self.ps[0]
        directions = np.tensordot(coef.astype(np.float32), features, 1)
        descents = [Descent(features, self.norms, signs) for _ in kept]
        for descent, views in zip(descents, kept, strict=True):
            descent.alpha[:], descent.directions[:] = np.abs(coef), directions
            descent.weights, descent.kept = weights, views
            C = self.Cs[0, 0] * (n_varying / views.sum()) ** (1 - 1 / p)
            descent.set_problem(p, C * row_costs)
        solutions = [self._blank() for _ in descents]
        self._converge(descents, solutions, (0, 0))
        return np.array([solution.scores[0, 0] for solution in solutions])

    def _blank(self) -> GridSolution:
        grid, (n_rows, n_views) = self.Cs.shape, self.norms.shape
        return GridSolution(
            rows=np.arange(n_rows),
            coef=np.zeros((*grid, n_rows), np.float32),
            weights=np.zeros((*grid, n_views)),
            intercept=np.zeros(grid),
            gap=np.zeros(grid),
            n_iter=np.zeros(grid, int),
            scores=np.zeros((*grid, n_rows), np.float32),
        )

    def _converge(
        self,
        descents: list["Descent"],
        solutions: list[GridSolution],
        cell: tuple[int | slice, int],
    ) -> None:
        flat = self.nystrom.features.reshape(len(self.norms), -1)
        pending = list(zip(descents, solutions, strict=True))
        while pending:
            stop_if_cancelled()
            hyperplanes = np.array([descent.hyperplane for descent, _ in pending])
            products = (flat @ hyperplanes.T).T if hyperplanes.any() else hyperplanes[:, :1]
            unfinished = []
            for (descent, solution), product in zip(pending, products, strict=True):
                scores = np.broadcast_to(product + descent.intercept, len(flat))
                gap = descent.relative_gap(scores)
                if gap > self.tol and descent.n_iter < self.max_iter:
                    descent.n_iter += 1
                    descent.improve(scores, gap, self.tol)
                    unfinished.append((descent, solution))
                    continue
                solution.coef[cell], solution.scores[cell] = descent.alpha * descent.signs, scores
                solution.weights[cell], solution.gap[cell] = descent.weights, gap
                solution.intercept[cell], solution.n_iter[cell] = descent.intercept, descent.n_iter
            pending = unfinished


class Descent:
    """The state of one binary problem. It carries over from one p and C to the next."""

    def __init__(self, features: np.ndarray, norms: np.ndarray, signs: np.ndarray) -> None:
        """`features` is (n, M, L), and `norms` (n, M) their squared lengths."""
        self.features, self.row_norms, self.signs = features, norms, signs
        self.alpha = np.zeros(len(signs))
        self.directions = np.zeros(features.shape[1:], np.float32)  # w_m / b_m
        self.weights = np.ones(features.shape[1])
        self.kept = np.ones(features.shape[1], bool)  # the other views stay at weight 0
        self.rng = np.random.default_rng(0)

    def set_problem(self, p: float, costs: np.ndarray) -> None:
        """Move to another p and C. The same rows must have a cost of 0 in every call."""
        self.p, self.costs, self.n_iter = p, costs, 0
        self.intercept_variance = self.kept.sum() ** (1 - 1 / p)
        # Summed by side, so that with one side only it is exactly 1 or -1, and the loss exactly 0.
        ups, downs = costs[self.signs > 0].sum(), costs[self.signs < 0].sum()
        self.constant = (ups - downs) / (ups + downs) if costs.any() else -1.0
        # Leaning toward equal weights lets a view come back that the last p had dropped.
        weights = self.weights + 0.02 * self.weights.max() if p < np.inf else self.weights**0
        weights *= self.kept
        weights /= _weights.p_norm(weights, p)
        factor = self.weights.sum() / weights.sum()
        self.alpha *= factor
        self.directions *= factor
        self.weights = weights

    @property
    def intercept(self) -> float:
        return self.constant + self.intercept_variance * (self.alpha @ self.signs)

    @property
    def hyperplane(self) -> np.ndarray:
        return (self.directions * self.weights[:, None].astype(np.float32)).ravel()

    def relative_gap(self, scores: np.ndarray) -> float:
        """Return (primal - dual) / primal, from the scores of all rows."""
        rows = self.costs > 0
        slack, alpha, costs = 1 - (self.signs * scores)[rows], self.alpha[rows], self.costs[rows]
        gap = costs @ np.maximum(slack, 0) ** 2 + alpha @ (alpha / (4 * costs) - slack)
        gap += self._weight_gap()
        return float(gap / (gap + self._dual(np.flatnonzero(self.alpha > 0)))) if gap > 0 else 0.0

    def improve(self, scores: np.ndarray, gap: float, tol: float) -> None:
        """Narrow the relative `gap`, on the support vectors and the worst other rows."""
        slack = np.where((self.costs > 0) & (self.alpha == 0), 1 - self.signs * scores, 0)
        rows, violating = np.flatnonzero(self.alpha > 0), np.flatnonzero(slack > 0)
        violating = self.rng.permutation(violating)  # at the start, all of one side are tied
        violating = violating[np.argsort(-slack[violating], kind="stable")]
        room = max(len(rows), _FIRST_ROWS, len(slack) // 64)
        sides = [violating[self.signs[violating] == side][:room] for side in (1, -1)]
        rows = np.concatenate([rows, *sides])
        # Epochs on few rows are cheap beside the pass over all rows that follows them.
        tol = max(tol / 2, gap * min(0.1, len(rows) / len(slack)))
        for epoch in range(_EPOCHS_PER_ROUND):
            stop_if_cancelled()
            self.rng.shuffle(rows)
            curvatures = self.row_norms[rows] @ self.weights + self.intercept_variance
            intercept = self.constant + self.intercept_variance * (
                self.alpha[rows] @ self.signs[rows]
            )
            state = self.alpha, self.directions, self.weights, intercept, self.intercept_variance
            gap = _epoch(self.features, rows, self.signs, self.costs, curvatures, *state)
            weight_gap = self._weight_gap()
            if gap + weight_gap <= tol * self._dual(rows):
                return
            if weight_gap > gap / 10:
                self._step_weights()
            if epoch % 4 == 3:  # the next pass brings back any row that is dropped too soon
                rows = rows[self.alpha[rows] > 0]

    def _norms(self) -> np.ndarray:
        return np.vecdot(self.directions, self.directions).astype(np.float64) * self.kept

    def _dual_norm(self) -> float:
        return _weights.p_norm(self._norms(), _weights.conjugate(self.p))

    def _weight_gap(self) -> float:
        return (self._dual_norm() - self.weights @ self._norms()) / 2

    def _dual(self, rows: np.ndarray) -> float:
        """Return the dual objective. `rows` must hold every support vector."""
        alpha = self.alpha[rows]
        balance = alpha @ self.signs[rows]
        linear = alpha.sum() - self.constant * balance - alpha @ (alpha / self.costs[rows]) / 4
        return float(linear - (self._dual_norm() + self.intercept_variance * balance**2) / 2)

    def _step_weights(self) -> None:
        norms = self._norms()
        weights = _weights.scalar_step(self.weights, norms, self.p, _weights.SAFE_RESPONSE)
        if self.p == 1:  # the step alone never reaches 0, and never leaves it
            least = _DROPPED_BELOW * weights.max()
            small = weights < least
            weights[small] = np.where(norms[small] > self.weights @ norms, least, 0)
            weights /= weights.sum()
        self.weights = weights * self.kept


@compiled(fastmath=True)
def _epoch(
    features: np.ndarray,
    rows: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    curvatures: np.ndarray,
    alpha: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray,
    intercept: float,
    intercept_variance: float,
) -> float:
    """Take one exact step on each of `rows`, and return the sum of their gaps before it."""
    gap = 0.0
    for place, i in enumerate(rows):
        score = intercept
        for m in range(len(weights)):
            row, direction, product = features[i, m], directions[m], np.float32(0)
            for j in range(len(row)):
                product += row[j] * direction[j]
            score += weights[m] * product
        slack, softness = 1 - signs[i] * score, 0.5 / costs[i]
        gap += costs[i] * max(slack, 0.0) ** 2 + alpha[i] * (alpha[i] * softness / 2 - slack)
        step = max((slack - softness * alpha[i]) / (curvatures[place] + softness), -alpha[i])
        if step:
            alpha[i] += step
            intercept += intercept_variance * step * signs[i]
            factor = np.float32(step * signs[i])
            for m in range(len(weights)):
                row, direction = features[i, m], directions[m]
                for j in range(len(row)):
                    direction[j] += factor * row[j]
    return gap
