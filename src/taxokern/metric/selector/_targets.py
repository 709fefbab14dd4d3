"""From any kind of outcome to real numbers that the searches can fit by least squares."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from taxokern._messages import require_choice
from taxokern.metric.selector._samples import tamed
from taxokern.selection import _internal as selection

_MOST_CODES = 20  # More whole numbers are classes only if they count up from 0 or 1.


def encode(y: Any, task: str) -> selection.Targets:
    """Check and encode `y`, which tells its own task if that is "auto"."""
    require_choice("task", task, ("auto", *selection.TASKS))
    if task == "auto" and selection.holds_survival(y):
        task = "survival"
    elif task == "auto" and y is not None:
        task = "regression" if _are_measurements(selection.label_array(y)) else task
    return selection.encode_targets(y, selection.TASKS.get(task))


def _are_measurements(values: np.ndarray) -> bool:
    known = pd.Series(values[pd.notna(values)]).infer_objects()
    if known.dtype.kind not in "iuf":
        return False
    distinct = np.unique(known)
    if values.ndim == 2 and values.shape[1] > 1:
        return not np.isin(distinct, (0, 1)).all()
    if (distinct != np.floor(distinct)).any():
        return True
    if len(distinct) <= _MOST_CODES:
        return False
    counts_up = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return not counts_up or 2 * len(distinct) > len(known)


def as_real_numbers(targets: selection.Targets, covariates: np.ndarray) -> np.ndarray:
    """Return (n, k) numbers, NaN if unknown: 0 and 1, tamed measurements, or residuals."""
    if (outcomes := targets.outcomes) is None:
        return targets.matrix
    if targets.task is selection.SURVIVAL:
        selection.SURVIVAL.residuals(outcomes, np.ones(len(outcomes)))  # refuses if all censored
        return _martingale_residuals(outcomes[:, 0], covariates)[:, None]
    values = outcomes.copy()
    for column, known in zip(values.T, ~np.isnan(outcomes.T), strict=True):
        column[known] = tamed(column[None, known])[0]
    return values


def searched_together(targets: selection.Targets) -> list[tuple[Any, Any]]:
    """Return the rows and targets of each search. Measurements with the same gaps share one.

    In a joint search, a feature that tells where the gaps are would seem to interact with others.
    """
    known = ~np.isnan(targets.matrix)
    if targets.outcomes is None or known.all():
        return [(slice(None), slice(None))]
    masks, mask_of = np.unique(known.T, axis=0, return_inverse=True)
    return [(mask, mask_of.ravel() == k) for k, mask in enumerate(masks)]


def _martingale_residuals(outcomes: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return the events less those that Cox's model of the covariates expects.

    A feature's product with them is the score test of adding it to that model.
    """
    loss, coefficients = selection.CoxLoss(outcomes, np.ones(len(outcomes))), covariates[0] * 0

    def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        terms = loss(covariates @ coefficients)
        return terms.losses.sum(), -terms.residuals @ covariates

    if len(coefficients):
        coefficients = optimize.minimize(objective, coefficients, jac=True, method="L-BFGS-B").x
    return loss(covariates @ coefficients).residuals
