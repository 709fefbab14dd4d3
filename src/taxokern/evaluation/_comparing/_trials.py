"""Running every method on every split."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from taxokern._progress import track
from taxokern.evaluation._comparing import _methods as methods
from taxokern.evaluation._comparing._baselines import BaselineTrial
from taxokern.evaluation._comparing._estimators import EstimatorTrial
from taxokern.evaluation._comparing._given_estimators import GivenTrial
from taxokern.evaluation._comparing._kernel_methods import (
    KernelTrial,
    fit_and_score,
    kernel_methods,
)
from taxokern.evaluation._comparing._methods import ONE_P, PER_CLASS, p_name
from taxokern.evaluation._comparing._notices import without_solver_advice
from taxokern.evaluation._comparing._outputs import Outputs
from taxokern.evaluation._comparing._score_table import ScoreTable
from taxokern.evaluation._comparing._splits import Split
from taxokern.evaluation._comparing._table_methods import TABLE_METHODS, TableTrial
from taxokern.kernels._internal import DistanceCache, ViewKernels
from taxokern.mkl import _internal as mkl
from taxokern.views import Views


@dataclass(frozen=True)
class Trials:
    """The data and the settings of a comparison. `parameters` are those of the MKL estimator."""

    whole: Views
    X: Views  # without the covariates
    covariates: Views | None
    parameters: dict[str, Any]
    taxonomy: Any
    estimators: dict[str, Any]

    def run(self, names: list[str], table: ScoreTable) -> list[str]:
        """Fill in `table`, and return sentences on what the splits have in common."""
        shared = [
            "Kernels, scaling, widths and every choice come from a split's own training rows."
        ]
        has_grid = methods.shares_grid(table.targets, self.covariates is not None)
        grid = _SharedGrid(self.X, self.parameters, names, table) if has_grid else None
        for number, split in enumerate(track(table.splits, "Comparing", len(table.splits))):
            if grid:
                with without_solver_advice():
                    grid.run(number, split)
            offered = self._methods(split)
            for name in names:
                if len(table.scores[name]) == number:  # the grid has not scored it
                    with nullcontext() if name in self.estimators else without_solver_advice():
                        table.add(name, offered[name]())
        return shared + (grid.notes() if grid else [])

    def estimator_trial(self, split: Split) -> EstimatorTrial:
        return EstimatorTrial(self.X, self.covariates, split, self.parameters, self.taxonomy)

    def _methods(self, split: Split) -> dict[str, Callable[[], Outputs]]:
        missing, seed, n_jobs = (self.parameters[k] for k in ("missing", "random_state", "n_jobs"))
        fits, given = self.estimator_trial(split), GivenTrial(self.whole, split, missing)
        baselines = BaselineTrial(self.X, self.covariates, split, missing, seed, n_jobs)
        tables = TableTrial(self.whole, split, self.taxonomy, missing, seed, n_jobs)

        def on_table(method: Callable[[TableTrial], np.ndarray]) -> Outputs:
            return Outputs(method(tables).astype(np.float64))

        offered: dict[str, Callable[[], Outputs]] = {
            methods.FIT: fits.as_fit,
            methods.SINGLE: fits.single_view,
            **{p_name(p): partial(fits.fixed_p, p) for p in [*self.parameters["ps"], np.inf]},
            methods.COVARIATES: baselines.covariates_alone,
            methods.LASSO: baselines.lasso,
            methods.FOREST: baselines.forest,
            methods.BOOSTING: baselines.boosting,
            **{name: partial(on_table, method) for name, method in TABLE_METHODS.items()},
        }
        offered |= {new: offered[usual] for usual, new in methods.FOR_SURVIVAL.items()}
        return offered | {
            name: partial(given.fit_and_predict, own) for name, own in self.estimators.items()
        }


class _SharedGrid:
    """The methods on fixed kernels, which in each split choose from one search of p and C."""

    def __init__(
        self, X: Views, parameters: dict[str, Any], names: list[str], table: ScoreTable
    ) -> None:
        self.X, self.names, self.table = X, names, table
        self.seed, self.n_jobs = parameters["random_state"], parameters["n_jobs"]
        solver = mkl.SolverSettings.of(parameters["ps"], parameters.get("Cs", mkl.DEFAULT_CS))
        candidates = np.unique(solver.ps)
        if not {PER_CLASS, ONE_P} & set(names):
            candidates = candidates[[p_name(p) in names for p in candidates]]
        self.n_candidates = len(candidates)
        self.solver = solver.with_grid(np.union1d(candidates, [np.inf]), np.unique(solver.Cs))
        self.plan = _plan(X, table.splits, self.solver, parameters["max_memory"], self.n_jobs)
        settings = {name: parameters[name] for name in ("kernel", "scale", "missing", "n_jobs")}
        self.kernels, self.full_grid = ViewKernels(**settings), parameters["full_grid"]
        self.distances = DistanceCache(X, self.kernels, self.plan.spare)

    def run(self, number: int, split: Split) -> None:
        source = mkl.KernelSource(
            self.X[split.train],
            split.targets.to_problems(),
            self.kernels,
            None,
            self.plan.landmarks,
            self.seed,
            cached=self.distances.rows(split.train),
        )
        training, ps = mkl.Training(source, self.solver, self.n_jobs), self.solver.ps
        trial = KernelTrial(training, split.folds, self.n_candidates, self.plan, self.full_grid)
        needed = {*self.names, *map(p_name, ps)}  # the table of choices covers every p
        choices = {name: m(trial) for name, m in kernel_methods(ps).items() if name in needed}
        stacks = training.kernels().stacks(self.X[split.test], self.distances.rows(split.test))
        fits = fit_and_score(trial, choices, stacks)
        self.table.add_kernel_fits(number, fits, ps, trial.inner_scores())
        if PER_CLASS in self.names and split.folds:
            self.table.importances.append(trial.held_out(choices[PER_CLASS]).view_importances())

    def notes(self) -> list[str]:
        notes = []
        if self.distances.tables:
            notes.append(
                "Distances between histograms were computed once, each from its two rows alone."
            )
        if self.plan.landmarks:
            notes.append(f"Kernels were approximated from {self.plan.landmarks:,} landmark rows.")
        return notes


def _plan(
    X: Views, splits: list[Split], solver: mkl.SolverSettings, max_memory: Any, n_jobs: int | None
) -> mkl.Plan:
    """Plan for the largest split, so that all splits are treated alike."""
    split = max(splits, key=lambda split: len(split.train))
    problems = split.targets.to_problems()
    sizes = mkl.Sizes.of(X, problems, solver.shape, len(split.folds), n_jobs)
    return mkl.plan_fit(sizes, max_memory, None, can_approximate=True)
