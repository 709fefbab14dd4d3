"""lp-norm MKL on Nystrom features in place of a kernel stack, by dual coordinate descent.

    minimise  sum_m |w_m|^2 / (2 b_m) + (c - c0)^2 / (2 r) + sum_i cost_i max(0, 1 - y_i f_i)^2

over w, the intercept c, and ``|b|_p <= 1``. c0 is the best constant score, and r the sum of equal
weights. The hinge is squared because, on features of low rank, a plain hinge often has the optimum
w = 0 for a rare class. The descent is that of Hsieh et al. (2008), with steps on b between epochs.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from taxokern._compiled import compiled
from taxokern._threads import stop_if_cancelled
from taxokern.kernels._internal import Nystrom, as_float
from taxokern.mkl.solvers import _weights
from taxokern.mkl.solvers._grid import GridSolution

_LARGEST_BATCH, _BATCH_ROWS = 48, 2**21  # problems, and their rows in all
_FIRST_ROWS = 256
_EPOCHS_PER_ROUND = 50
_DROPPED_BELOW = 1e-3  # of the largest weight, at p = 1


def batch_size(n_problems: int, n_rows: int) -> int:
    """Return how many problems to solve together. They share their passes over all rows."""
    return int(np.clip(min(n_problems // 8, _BATCH_ROWS // n_rows), 1, _LARGEST_BATCH))


@lru_cache(maxsize=1)
def _all_rows(n_rows: int) -> np.ndarray:
    """Return the rows' numbers, in one array for all solutions."""
    return np.arange(n_rows, dtype=np.int32)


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
        """Return a solver for these rows."""
        return replace(self, nystrom=self.nystrom.take(rows), norms=self.norms[rows])

    def at(self, i: int, j: int) -> Self:
        """Return a solver for the single grid point (i, j)."""
        return replace(self, ps=self.ps[i : i + 1], Cs=self.Cs[i : i + 1, j : j + 1])

    def batch_size(self, n_problems: int) -> int:
        return batch_size(n_problems, len(self.norms))

    def solve_batch(self, labels: np.ndarray, row_costs: np.ndarray) -> list[GridSolution]:
        """Return a solution for each row of 0/1 `labels` and `row_costs`, both (batch, n)."""
        descents = [Descent(self.nystrom, self.norms, row) for row in labels]
        has_several_views = self.norms.shape[1] > 1
        solutions = [self._blank() for _ in descents]
        by_C = np.argsort(self.Cs[0], kind="stable").tolist()
        by_p = np.argsort(-self.ps, kind="stable").tolist()
        # With one view every p is the same. Going back and forth keeps each start close.
        for turn, i in enumerate(by_p if has_several_views else by_p[:1]):
            for j in by_C[:: (-1) ** turn]:
                for descent, costs in zip(descents, row_costs, strict=True):
                    descent.set_problem(self.ps[i], self.Cs[i, j] * costs)
                cell = (i, j) if has_several_views else (slice(None), j)
                self._converge(descents, solutions, cell)
        for solution in solutions:
            support = np.flatnonzero(solution.coef.any(axis=(0, 1))).astype(np.int32)
            if 2 * len(support) < len(self.norms):  # Otherwise their numbers take more than zeros.
                solution.rows, solution.coef = support, solution.coef[..., support]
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
        (directions,), p = self.nystrom.directions(coef[None]), self.ps[0]
        descents = [Descent(self.nystrom, self.norms, labels) for _ in kept]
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
            rows=_all_rows(n_rows),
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
        pending = list(zip(descents, solutions, strict=True))
        while pending:
            stop_if_cancelled()
            hyperplanes = np.array([descent.hyperplane for descent, _ in pending])
            products = self.nystrom.scores(hyperplanes) if hyperplanes.any() else hyperplanes[:, :1]
            unfinished = []
            for (descent, solution), product in zip(pending, products, strict=True):
                scores = np.full(len(self.norms), descent.intercept) + product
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

    def __init__(self, nystrom: Nystrom, norms: np.ndarray, labels: np.ndarray) -> None:
        """`norms`, (n, M), are the squared lengths of the features."""
        self.nystrom, self.row_norms, features = nystrom, norms, nystrom.features
        self.signs = np.where(labels == 1, np.int8(1), np.int8(-1))
        self.alpha = np.zeros(len(labels))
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
        gap = _gap_of_rows(scores, self.signs, self.costs, self.alpha) + self._weight_gap()
        return float(gap / (gap + self._dual(np.flatnonzero(self.alpha > 0)))) if gap > 0 else 0.0

    def improve(self, scores: np.ndarray, gap: float, tol: float) -> None:
        """Narrow the relative `gap`, on the support vectors and the worst other rows."""
        margins, rows = self.signs * scores, np.flatnonzero(self.alpha > 0)
        violates = (margins < 1) & (self.costs > 0) & (self.alpha == 0)
        room = max(len(rows), _FIRST_ROWS, len(scores) // 64)
        for side in 1, -1:
            worst = np.flatnonzero(violates & (self.signs == side))
            if len(worst) > room:
                self.rng.shuffle(worst)  # at the start, all of one side are tied
                worst = worst[margins[worst] <= np.partition(margins[worst], room)[room]][:room]
            rows = np.r_[rows, worst]
        # Epochs on few rows are cheap beside the pass over all rows that follows them.
        tol = max(tol / 2, gap * min(0.1, len(rows) / len(scores)))
        for epoch in range(_EPOCHS_PER_ROUND):
            stop_if_cancelled()
            self.rng.shuffle(rows)
            curvatures = self.row_norms[rows] @ self.weights + self.intercept_variance
            intercept = self.constant + self.intercept_variance * (
                self.alpha[rows] @ self.signs[rows]
            )
            state = self.alpha, self.directions, self.weights, intercept, self.intercept_variance
            stored = self.nystrom.features, self.nystrom.places(rows)
            gap = _epoch(*stored, rows, self.signs, self.costs, curvatures, *state)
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
        norms = self._norms()
        return norms[0] if len(norms) == 1 else _weights.p_norm(norms, _weights.conjugate(self.p))

    def _weight_gap(self) -> float:
        if len(self.weights) == 1:
            return 0.0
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
def _gap_of_rows(
    scores: np.ndarray, signs: np.ndarray, costs: np.ndarray, alpha: np.ndarray
) -> float:
    gap = 0.0
    for i in range(len(scores)):
        if costs[i] > 0:
            slack = 1 - signs[i] * scores[i]
            gap += costs[i] * max(slack, 0.0) ** 2 + alpha[i] * (alpha[i] / (4 * costs[i]) - slack)
    return gap


@compiled(fastmath=True)
def _epoch(
    features: np.ndarray,
    places: np.ndarray,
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
    for turn, i in enumerate(rows):
        score = intercept
        for m in range(len(weights)):
            row, direction, product = features[places[turn], m], directions[m], np.float32(0)
            for j in range(len(row)):
                product += as_float(row[j]) * direction[j]
            score += weights[m] * product
        slack, softness = 1 - signs[i] * score, 0.5 / costs[i]
        gap += costs[i] * max(slack, 0.0) ** 2 + alpha[i] * (alpha[i] * softness / 2 - slack)
        step = max((slack - softness * alpha[i]) / (curvatures[turn] + softness), -alpha[i])
        if step:
            alpha[i] += step
            intercept += intercept_variance * step * signs[i]
            factor = np.float32(step * signs[i])
            for m in range(len(weights)):
                row, direction = features[places[turn], m], directions[m]
                for j in range(len(row)):
                    direction[j] += factor * as_float(row[j])
    return gap
