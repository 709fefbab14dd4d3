"""The methods that run on the MKL engine. Each is a way to choose from a search on one split."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from taxokern._progress import track
from taxokern.evaluation._comparing._methods import ONE_P, PER_CLASS, SINGLE, p_name
from taxokern.evaluation._comparing._outputs import Outputs
from taxokern.mkl._internal import (
    Cell,
    CrossValidated,
    Expansion,
    Plan,
    Search,
    Training,
    best_cells,
    refit,
    relative_weights,
    search,
)
from taxokern.selection._internal import Fold

_WORST = -1e9  # a score that never wins
_SHORTLIST = 3  # views whose C is tuned


class Choice(NamedTuple):
    """A grid point per problem."""

    search: Search
    cells: list[Cell]
    calibrate: bool = False  # whether the problems' scores need a sigmoid each to be comparable


class KernelFit(NamedTuple):
    """A method's result for k binary problems."""

    outputs: Outputs
    weights: np.ndarray  # (k, M), summing to 1
    Cs: np.ndarray  # (k,)


@dataclass
class KernelTrial:
    """The work on one split that the kernel methods have in common.

    The first `n_candidates` values of p can be chosen. One more may serve the average kernel.
    """

    training: Training
    folds: list[Fold]
    n_candidates: int
    plan: Plan
    full_grid: bool

    @cached_property
    def grid(self) -> Search:
        return search(self.training, self.folds, drop=not self.full_grid, each_p=True)

    def held_out(self, choice: Choice) -> CrossValidated:
        return choice.search.at(choice.cells, self.plan.held_out_rows)

    def fixed_p(self, position: int) -> Choice:
        return Choice(self.grid, self.grid.best_cells([position]))

    def one_p(self) -> Choice:
        return Choice(self.grid, self.grid.best_cells(range(self.n_candidates)))

    def p_per_class(self) -> Choice:
        if not self.training.problems.compete:
            return self.one_p()
        cells = best_cells(self._class_scores, self.training, range(self.n_candidates))
        return Choice(self.grid, cells, calibrate=True)

    def single_view(self) -> Choice:
        """One view for all classes. All views are tried at one C, and the best few at every C."""
        views, Cs = (
            np.flatnonzero(self.training.kernels().varying).tolist(),
            self.training.solver.Cs,
        )

        def try_view(view: int, Cs: np.ndarray) -> tuple[float, Choice]:
            alone = self.training.variant(self.training.solver.with_grid([np.inf], Cs), view)
            found = search(alone, self.folds, drop=not self.full_grid)
            choice = Choice(found, found.best_cells())
            held_out = self.held_out(choice).scores
            alone.free()
            return np.nansum(held_out.problems.task.cv_scores(held_out)), choice

        if len(views) > _SHORTLIST:
            middle = Cs[[np.abs(np.log(Cs)).argmin()]]
            scores = {v: try_view(v, middle)[0] for v in track(views, "Trying views", len(views))}
            views = sorted(views, key=lambda view: -scores[view])[:_SHORTLIST]
        return max((try_view(view, Cs) for view in views or [0]), key=lambda pair: pair[0])[1]

    def inner_scores(self) -> np.ndarray:
        """Return the (k, n_ps) scores by which `p_per_class` chooses; NaN for no candidate."""
        ranked = (self._class_scores + np.nan_to_num(self._class_scores).mean(axis=0)) / 2
        scores = np.column_stack([_at(ranked, cells) for cells in self._cells_by_p])
        scores[:, self.n_candidates :] = np.nan
        return scores

    @property
    def _cells_by_p(self) -> list[list[Cell]]:
        return [self.fixed_p(i).cells for i in range(len(self.training.solver.ps))]

    @cached_property
    def _class_scores(self) -> np.ndarray:
        """Each class's own score of the grid, (k, n_ps, n_Cs).

        Classes that compete have one score and one C for each p. So each is judged anew, at that C.
        """
        if not self.training.problems.compete:
            return self.grid.cv_scores
        scores = np.full(self.grid.cv_scores.shape, _WORST)
        for cells in self._cells_by_p:
            scores[:, *cells[0]] = self.held_out(Choice(self.grid, cells)).explained_entropy()
        return scores


def kernel_methods(ps: np.ndarray) -> dict[str, Callable[[KernelTrial], Choice]]:
    """Return the table of kernel methods, for a grid with these values of p."""
    return {
        SINGLE: KernelTrial.single_view,
        **{p_name(p): partial(KernelTrial.fixed_p, position=i) for i, p in enumerate(ps)},
        ONE_P: KernelTrial.one_p,
        PER_CLASS: KernelTrial.p_per_class,
    }


def fit_and_score(
    trial: KernelTrial, choices: dict[str, Choice], stacks: Iterable[np.ndarray]
) -> dict[str, KernelFit]:
    """Refit each choice on all training rows, and score the test rows' `stacks` in one pass."""
    expansions: dict[str, Expansion] = {}
    for training in dict.fromkeys(choice.search.training for choice in choices.values()):
        names = [name for name, choice in choices.items() if choice.search.training is training]
        fitted = refit(training, *(choices[name].cells for name in names))
        expansions.update(zip(names, fitted, strict=True))
        if training is not trial.training:
            training.free()
    kernels, problems = trial.training.kernels(), trial.training.problems
    chunks = [
        {name: expansion.scores(stack) for name, expansion in expansions.items()}
        for stack in stacks
    ]
    fits = {}
    for name, (found, cells, calibrate) in choices.items():
        scores = np.concatenate([chunk[name] for chunk in chunks])
        held_out, by_sigmoid = trial.held_out(choices[name]), calibrate or not problems.compete
        if by_sigmoid:
            slopes, offsets = held_out.sigmoids
            scores = scores * slopes + offsets
        else:
            scores = problems.task.calibrate(held_out.scores, trial.training.n_jobs)[0](scores)
        scores[:, problems.excluded] = -np.inf
        outputs = (
            Outputs.of_log_odds(problems, scores) if by_sigmoid else Outputs(softmax(scores, 1))
        )
        weights = np.zeros((len(cells), len(kernels.views)))
        weights[:, expansions[name].views] = relative_weights(expansions[name].kernel_weights)
        fits[name] = KernelFit(outputs, weights, found.training.solver.Cs[[j for _, j in cells]])
    return fits


def _at(cv_scores: np.ndarray, cells: list[Cell]) -> np.ndarray:
    return np.array([cv_scores[k][cell] for k, cell in enumerate(cells)])
