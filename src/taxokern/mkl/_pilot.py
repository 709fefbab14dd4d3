"""Choosing p and C on a sample, where the whole grid on all rows would take too long."""

from dataclasses import replace

import numpy as np

from taxokern.mkl._choice import best_cells, grid_scores
from taxokern.mkl._held_out import hold_out
from taxokern.mkl._linear import LinearSolver
from taxokern.mkl._plan import PILOT_ROWS
from taxokern.mkl._training import Cell, Training
from taxokern.selection._internal import Fold, thinned

_MOST_PROBLEMS = 64
_TOL = 1e-2


def choose_by_pilot(
    training: Training, folds: list[Fold], Cs: np.ndarray
) -> tuple[np.ndarray, list[Cell]]:
    """`grid_scores` on a sample of the first fold, and each problem's grid point.

    More rows can bear a larger C. So all of that fold then decides whether to raise it.
    """
    solver, n_problems = training.solver, len(training.problems.names)
    assert isinstance(solver, LinearSolver)
    merit = np.full((n_problems, *solver.Cs.shape), np.nan)
    if not folds or solver.Cs.size == 1:
        return merit, best_cells(merit, solver.ps, Cs)
    train, test = folds[0]
    n_test = min(len(test), PILOT_ROWS // 3)
    train, test = thinned(train, PILOT_ROWS - n_test), thinned(test, n_test)
    rows, fold = np.r_[train, test], (np.arange(len(train)), len(train) + np.arange(len(test)))
    merit = _merit(training, solver.on(rows), rows, fold)
    cells = best_cells(merit, solver.ps, Cs)
    if len(train) == len(folds[0][0]):
        return merit, cells

    by_C = np.argsort(Cs).tolist()
    i, j = max(cells, key=cells.count)
    tried = by_C[by_C.index(j) :][:3]
    if len(tried) == 1:
        return merit, cells
    larger = replace(solver, ps=solver.ps[[i]], Cs=solver.Cs[np.ix_([i], tried)])
    everything = np.arange(len(training.problems.matrix))
    whole = folds[0][0], thinned(folds[0][1], PILOT_ROWS)
    steps = np.nansum(_merit(training, larger, everything, whole), axis=0).argmax()
    return merit, [(i, by_C[min(by_C.index(j) + steps, len(Cs) - 1)]) for i, j in cells]


def fewer_held_out(folds: list[Fold], n_rows: int) -> list[Fold]:
    """The first folds, as far as they hold out `n_rows` rows in all."""
    kept = []
    for train, test in folds:
        if n_rows > 0:
            kept.append((train, thinned(test, n_rows)))
        n_rows -= len(test)
    return kept


def _merit(training: Training, solver: LinearSolver, rows: np.ndarray, fold: Fold) -> np.ndarray:
    """`grid_scores` from the most frequent classes. `solver` and `fold` know only of `rows`."""
    problems = training.problems
    counts = (problems.matrix[:, : len(problems.classes)] == 1).sum(axis=0)
    columns = np.sort(np.argsort(-counts, kind="stable")[:_MOST_PROBLEMS])
    codes = None if problems.codes is None else problems.codes[rows]
    if codes is not None and len(problems.names) > 1:
        codes = np.where(np.isin(codes, columns), np.searchsorted(columns, codes), -1)
    sample = replace(
        problems,
        classes=problems.classes[columns],
        names=[problems.names[k] for k in columns],
        matrix=problems.matrix[np.ix_(rows, columns)],
        costs=problems.costs[np.ix_(rows, columns)],
        codes=codes,
    )
    rough = replace(solver, tol=max(solver.tol, _TOL))
    scores = grid_scores(hold_out(replace(training, solver=rough, problems=sample), [fold]))
    merit = np.full((len(problems.names), *solver.Cs.shape), np.nan)
    if problems.multilabel:
        merit[columns] = scores
    else:
        merit[:] = scores[0]
    return merit
