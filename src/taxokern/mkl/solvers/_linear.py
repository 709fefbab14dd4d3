"""Binary problems over a grid of p and C, on Nystrom features in place of a kernel stack."""

from dataclasses import dataclass, replace

import numpy as np

from taxokern._threads import stop_if_cancelled
from taxokern.kernels._internal import Nystrom
from taxokern.mkl.solvers._descent import Descent
from taxokern.mkl.solvers._grid import GridSolution

LARGEST_BATCH = 48


@dataclass(frozen=True)
class LinearSolver:
    """Has the methods of `GridSolver`, with time and memory that grow linearly with the rows."""

    nystrom: Nystrom
    norms: np.ndarray  # (n, M): the squared lengths of the features
    ps: np.ndarray
    Cs: np.ndarray
    tol: float
    max_iter: int

    @classmethod
    def of(
        cls, nystrom: Nystrom, ps: np.ndarray, Cs: np.ndarray, *, tol: float, max_iter: int
    ) -> "LinearSolver":
        return cls(nystrom, np.vecdot(nystrom.features, nystrom.features), ps, Cs, tol, max_iter)

    def on(self, rows: np.ndarray) -> "LinearSolver":
        """Return a solver for a copy of these rows."""
        nystrom = replace(self.nystrom, features=self.nystrom.features[rows])
        return replace(self, nystrom=nystrom, norms=self.norms[rows])

    def at(self, i: int, j: int) -> "LinearSolver":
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

    def view_scores(self, coef: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Return each view's score on `test` less its mean on `train`, (k, t, M)."""
        features = self.nystrom.features
        row_weights = (np.bincount(train, minlength=len(features)) / len(train)).astype(np.float32)
        scores = np.empty((len(coef), len(test), features.shape[1]), np.float32)
        for view in range(features.shape[1]):
            on_all = (coef @ features[:, view]) @ features[:, view].T
            scores[:, :, view] = on_all[:, test] - (on_all @ row_weights)[:, None]
        return scores

    def expansion(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the landmarks, their coefficients (k, L, M), and their mean kernel (L, M)."""
        features, whitening = self.nystrom.features, self.nystrom.whitening
        by_view = [(coef @ features[:, view]) @ root.T for view, root in enumerate(whitening)]
        return self.nystrom.landmarks, np.stack(by_view, axis=2), self.nystrom.mean_kernel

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
        self, descents: list[Descent], solutions: list[GridSolution], cell: tuple[int | slice, int]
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
