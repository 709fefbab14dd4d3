"""Fitting the folds' models again without a view or a family, to see whether it is needed.

Each refit keeps its fold's metrics, p and C, starts from the fold's solution, and stops early. The
number of refits is tied to the size of the grid, and a large fit refits its first folds only, so
that they stay a small part of any fit.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.mkl.engine._held_out import CrossValidated
from taxokern.mkl.engine._training import Cell, dual_coefficients
from taxokern.mkl.solvers._grid import GridSolver
from taxokern.selection import _internal as selection

_TOL, _SMOOTH_TOL = 0.02, 1e-3
_FEWEST_REFITS, _MOST_REFITS = 4, 10
_ENOUGH_TEST_ROWS, _ENOUGH_SCORES = 1000, 10_000  # with fewer scores, more folds cost little
# Landmarks solve the grid on a sample only, so the refits get a sample too.
_TRAIN_ROWS, _TEST_ROWS, _MOST_PROBLEMS = 2000, 2000, 64


class NeedsLearner:
    """Refits each fold's models while its kernels are in memory, and then gives `ViewNeeds`."""

    def __init__(self, held_out: CrossValidated, cells: Sequence[Cell]) -> None:
        self.held_out, self.training, self.cells = held_out, held_out.training, cells
        self.samples = self.training.source.landmarks is not None
        self.limits: list[str] = []
        self.columns = self._choose_problems()
        self.folds: list[selection.Fold] = []
        self.scores: list[np.ndarray] = []  # by fold, (len(kept), t, len(columns))

    def hold_out(self, train: np.ndarray, test: np.ndarray) -> None:
        """Refit the next fold, unless enough rows have been held out."""
        if not self.folds:
            self._choose_refits()
        n_tested = sum(len(rows) for _, rows in self.folds)
        is_costly = self.samples or n_tested * len(self.columns) >= _ENOUGH_SCORES
        if is_costly and n_tested >= _ENOUGH_TEST_ROWS and len(self.names) > 1:
            return
        if self.samples and len(self.names) > 1:
            train, test = selection.thinned(train, _TRAIN_ROWS), selection.thinned(test, _TEST_ROWS)
        self.scores.append(self._refit(len(self.folds), train, test))
        self.folds.append((train, test))

    def finish(self, group_of: np.ndarray) -> selection.ViewNeeds:
        """Calibrate each refit on its own, and compare its losses with the whole model's."""
        if not self.folds:
            names, members = self._views_and_families()
            return selection.ViewNeeds(names, members, np.full((len(names), 3), np.nan), np.nan, [])
        sizes = np.array([list(map(len, fold)) for fold in self.folds])
        rows, n_trained = np.concatenate([test for _, test in self.folds]), sizes[:, 0].mean()
        fold_of = np.repeat(np.arange(len(sizes)), sizes[:, 1])
        problems = self.training.problems
        if len(self.columns) < len(problems.names):
            problems = problems.take_classes(self.columns)

        def measure(by_fold: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
            scores = selection.HeldOutScores(problems, rows, fold_of, np.concatenate(by_fold))
            return problems.task.losses(scores)

        measured, (blind, *_) = zip(*map(measure, zip(*self.scores, strict=True)), strict=True)
        n_models = 1 + len(self.chosen)
        fallbacks = blind, *measured[n_models:]  # one can always guess, or use the covariates alone
        whole, *refits = (min(losses, *fallbacks, key=np.sum) for losses in measured[:n_models])
        n_tested, rises = len(np.unique(rows)), np.full((len(self.names), 3), np.nan)
        without = dict.fromkeys(np.flatnonzero(self.unused), whole)
        without |= dict(zip(self.chosen, refits, strict=True))
        for name, losses in without.items():
            rises[name] = selection.rise_in_loss(
                losses - whole, blind, group_of[rows], n_tested / n_trained
            )
        if len(rows) < len(self.held_out.scores.rows) or self._is_thinned(0, self.folds[0][0]):
            self.limits.append(f"{n_trained:,.0f} training rows and {n_tested:,} held-out rows")
        skill = float(1 - whole.sum() / blind.sum()) if blind.any() else np.nan
        return selection.ViewNeeds(self.names, self.members, rises, skill, self.limits)

    def _choose_problems(self) -> np.ndarray:
        """Return the problems to refit: those of the classes, without the inner nodes."""
        problems = self.training.problems
        n_classes = min(len(problems.classes), len(problems.names))
        if not self.samples or n_classes <= _MOST_PROBLEMS:
            return np.arange(n_classes)
        self.limits.append(f"the {_MOST_PROBLEMS} largest classes")
        return problems.largest_classes(_MOST_PROBLEMS)

    def _views_and_families(self) -> tuple[list[str], np.ndarray]:
        folds = self.held_out.by_fold.folds
        kernels = self.training.kernels(folds[0][0] if folds else None).kernels
        views, family_of = list(kernels.names_), list(kernels.families_)
        families = [f for f in dict.fromkeys(family_of) if 1 < family_of.count(f) < len(views)]
        of_families = [[own == family for own in family_of] for family in families]
        return views + families, np.vstack([np.eye(len(views), dtype=bool), *of_families])

    def _choose_refits(self) -> None:
        """Choose what to leave out. If it is too much, the first fold says what is used most."""
        self.names, self.members = self._views_and_families()
        weighs = self.held_out.kernel_weights[:, self.columns].any(axis=(0, 1))
        self.unused = ~(self.members & weighs).any(axis=1)
        self.chosen = np.flatnonzero(~self.unused)
        n_cells = int(np.prod(self.training.solver.shape))
        most = int(np.clip(n_cells // 2, _FEWEST_REFITS, _MOST_REFITS))
        if len(self.chosen) > most:
            by_fold = self.held_out.by_fold
            first = by_fold.take(slice(1))
            importances = replace(self.held_out, by_fold=first).view_importances()[self.columns]
            used = self.members @ np.nansum(importances, axis=0).clip(min=0)
            ranked = self.chosen[np.argsort(-used[self.chosen], kind="stable")]
            surplus_families = ranked[ranked >= self.members.shape[1]][most // 2 :]
            last = np.isin(ranked, surplus_families)
            self.chosen = ranked[np.argsort(last, kind="stable")][:most]
            self.limits.append(f"the {most} most used views or families")

    def _is_thinned(self, fold: int, train: np.ndarray) -> bool:
        return len(train) < len(self.held_out.by_fold.folds[fold][0])

    def _refit(self, fold: int, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Return the scores of `test` with all views, and then without each of `chosen`.

        If there are covariates, the last scores are theirs alone.
        """
        by_fold, problems = self.held_out.by_fold, self.training.problems
        all_train, all_test = by_fold.folds[fold]
        solver, starts = self.training.bound_solver(all_train), by_fold.of_fold(fold)
        varying = self.training.kernels(all_train).varying
        kept = np.vstack([varying, varying & ~self.members[self.chosen]])
        if problems.covariates is not None:
            kept = np.vstack([kept, np.zeros_like(varying)])
        rows, scored = np.arange(len(problems.matrix)), test
        copies = np.bincount(train, minlength=len(rows))
        if self.samples:
            assert not isinstance(solver, GridSolver)
            rows = np.union1d(train, test)
            solver, scored = solver.on(rows), np.searchsorted(rows, test)
        is_thinned = self._is_thinned(fold, train) or len(test) < len(all_test)

        def refit(k: int) -> np.ndarray:
            start, labels = starts[k], problems.task.responses(problems)[rows, k]
            costs = (problems.costs[:, k] * copies)[rows]
            scores = np.full((len(kept), len(test)), -np.inf, np.float32)
            if (
                not len(start.rows)
                or not problems.task.loss(labels[costs > 0], costs[costs > 0]).is_learnable
            ):
                return scores
            weights = start.weights[0, 0]
            changed = (varying & ~kept) @ weights > 0
            changed[0] = is_thinned
            solved = changed & (kept.any(axis=1) | problems.is_smooth)
            scores[changed] = 0  # with no view left, all rows look alike
            if solved.any():
                coef = dual_coefficients([start], len(copies))[0, rows] * (costs > 0)
                loose = solver.at(*self.cells[k]).loosened(
                    _SMOOTH_TOL if problems.is_smooth else _TOL
                )
                found = loose.solve_subsets(
                    labels, costs, coef, weights, kept[solved], varying.sum()
                )
                scores[solved] = found[:, scored]
            scores[~changed] = scores[0] if is_thinned else start.scores[0, 0]
            return scores

        refits = thread_map(refit, self.columns, self.training.n_jobs)
        return np.stack(list(track(refits, "Leaving views out", len(self.columns))), axis=2)
