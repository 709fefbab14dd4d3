"""What the estimators for measurements and for survival times share."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from taxokern.mkl._base_cv import BaseMKLCV
from taxokern.selection import _internal as selection


@dataclass(eq=False, repr=False, kw_only=True)
class BaseOutcomeMKL(BaseMKLCV):
    """MKL with a smooth loss, whose scores are the predictions."""

    tol: float = 1e-4

    _task: ClassVar[selection.OutcomeTask]

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        unlabelled: Any = None,
        *,
        explain: bool = True,
    ) -> Self:
        chosen = self._search(X, y, sample_weight, groups, unlabelled, explain=explain)
        scores = chosen.held_out.scores
        self.readout_, _ = self._task.calibrate(scores, self.n_jobs)
        self._forecaster = self._task.fit_forecaster(scores, self.readout_)
        expansion = self._measure_and_refit(chosen, explain=explain)
        self._keep(chosen.held_out.training, expansion, expansion.columns)
        return self

    def _outputs(self) -> tuple[selection.Task, np.ndarray]:
        return self._task, np.fromiter(self.problem_names_, object)

    def _summarize(self) -> selection.Summary:
        return replace(super()._summarize(), forecaster=self._forecaster)

    def _assess(self, X: Any) -> selection.Assessment:
        parts = ((chunk.outputs, chunk.recalibrated, chunk.spread) for chunk in self._chunks(X))
        outputs, recalibrated, spread = map(np.concatenate, zip(*parts, strict=True))
        assessment = selection.Assessment.of_scores(outputs)
        return assessment._replace(lacks_views=recalibrated, spread=spread)
