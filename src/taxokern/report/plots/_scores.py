"""Plots that go with the named scores: ROC curves, residuals and Kaplan-Meier curves."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_curve
from sklearn.utils.validation import check_consistent_length

from taxokern._messages import check_number, count, listed, require_choice
from taxokern.exceptions import InputError
from taxokern.report.plots import _drawing as draw
from taxokern.report.plots._results import as_matrices, name_curves, pick_curves
from taxokern.selection._internal import (
    SCORES,
    SURVIVAL,
    KaplanMeier,
    Scored,
    encode_targets,
    group_codes,
    positive_class,
    summary_of,
    thinned,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 5000
_RISK_NAMES = {
    1: ["all rows"],
    2: ["low risk", "high risk"],
    3: ["low risk", "middle", "high risk"],
}


def plot_roc(
    y_true: Any,
    scores: Any = None,
    *,
    labels: Sequence[Any] | np.ndarray | None = None,
    highlight: Sequence[Any] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the ROC curve of each class against the rest. Of two classes, only the positive one's.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k), or a fitted model
        As in `plot_precision_recall`. A model gives the rows that it held out in training.
    scores, labels, highlight, ax
        As in `plot_precision_recall`. Of two classes, `highlight` names the positive one.
    """
    if isinstance(y_true, BaseEstimator):
        names, scored = held_out_rows(y_true, "classification", scores)
    else:
        _require(scores, "scores")
        names, truth, scores = as_matrices(y_true, np.asarray(scores, float), labels)
        positive = positive_class(names) if np.ndim(y_true) == 1 else None
        scored = Scored("multilabel", truth, scores, scores > 0, positive)
    return draw_roc(names, scored, highlight, ax)


def roc_curves(scored: Scored) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return the false and the true positive rates of each column that has both kinds of row."""
    return {
        k: roc_curve(truth[known], stats.rankdata(scored.scores[known, k]))[:2]  # some may be -inf
        for k, truth, known in scored.columns()
        if 0 < truth.sum() < known.sum()
    }


def draw_roc(
    names: list[Any], scored: Scored, highlight: Sequence[Any] | None, ax: "Axes | None"
) -> "Axes":
    curves = roc_curves(scored if highlight is None else replace(scored, positive=None))
    if not curves:
        raise InputError(f"A curve needs rows with and without a label of {listed(names)}.")
    areas = np.full(len(names), np.nan)
    areas[list(curves)] = [SCORES["auroc"](scored.column(k)) for k in curves]
    ranked, named = pick_curves(names, areas, highlight)
    ranked = ranked if scored.positive is None else named
    ax = draw.axes_or_new(ax, 4.8, 4.5)
    ax.plot([0, 1], [0, 1], color=draw.GREY, linestyle=":", linewidth=0.8)
    lines = {k: ax.plot(*curves[k], color="0.8", linewidth=0.6)[0] for k in ranked}
    mean = f" (mean of {len(ranked)}: {areas[ranked].mean():.3f})" if len(ranked) > 1 else ""
    texts = [f"{areas[k]:.3f}  {draw.label_of(names[k])}" for k in named]
    name_curves(ax, [lines[k] for k in named], texts, f"AUROC{mean}", "lower right")
    ax.set(xlabel="1 \N{MINUS SIGN} specificity", ylabel="sensitivity")
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    return ax


def plot_residuals(
    y_true: Any,
    y_pred: Any = None,
    *,
    kind: str = "residual_vs_predicted",
    target: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot a regression's errors against its predictions, for at most 5,000 rows.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k), or a fitted model
        A model gives the rows that it held out in training.
    y_pred : array-like of the same shape
    kind : {"residual_vs_predicted", "actual_vs_predicted"}
        A residual is the true value less the prediction.
    target : str or int, optional
        The column to plot, if there are several.
    ax : Axes, optional
    """
    require_choice("kind", kind, ("residual_vs_predicted", "actual_vs_predicted"))
    if isinstance(y_true, BaseEstimator):
        names, scored = held_out_rows(y_true, "regression", y_pred)
        truth, predicted = scored.truth, scored.scores
    else:
        _require(y_pred, "y_pred")
        truth, predicted = (pd.DataFrame(y).to_numpy(float) for y in (y_true, y_pred))
        names = pd.DataFrame(y_true).columns.tolist()
        if truth.shape != predicted.shape:
            raise InputError(f"y_true has the shape {truth.shape}, but y_pred {predicted.shape}.")
    if target not in names and (target is not None or len(names) > 1):
        raise InputError(f"Give one of {listed(names)} as the target.", option="target")
    k = 0 if target is None else names.index(target)
    rows = thinned(np.flatnonzero(np.isfinite(truth[:, k] + predicted[:, k])), _MOST_POINTS)
    true, predicted = truth[rows, k], predicted[rows, k]
    name = f" {draw.label_of(names[k])}" if isinstance(names[k], str) else ""

    ax, is_residual = draw.axes_or_new(ax, 4.8, 4.2), kind == "residual_vs_predicted"
    alpha = float(np.interp(len(rows), [100, _MOST_POINTS], [0.7, 0.15]))
    heights = true - is_residual * predicted
    ax.scatter(predicted, heights, s=14, color=draw.BLUE, alpha=alpha, linewidths=0)
    middle = predicted.mean() if len(rows) else 0
    through = middle, 0 if is_residual else middle
    ax.axline(through, slope=1 - is_residual, color=draw.GREY, linestyle="--", linewidth=0.8)
    ax.set_xlabel(f"predicted{name}", **draw.LITERAL)
    ax.set_ylabel("true \N{MINUS SIGN} predicted" if is_residual else f"true{name}", **draw.LITERAL)
    return ax


def plot_kaplan_meier(
    y_true: Any,
    risks: Any = None,
    *,
    n_groups: int = 3,
    folds: Any = None,
    log_rank: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the survival of equally large risk groups, with 95% bands and the numbers at risk.

    Parameters
    ----------
    y_true : DataFrame with `time` and `event`, scikit-survival's array, or a fitted model
        A model gives the rows that it held out in training.
    risks : array-like of shape (n,)
        From a model that was not fitted on these rows. Equal risks share a group.
    n_groups : int from 1 to 5, default=3
    folds : array-like of shape (n,), optional
        The fold that gave each row its risk. Rows are then ranked within their fold.
    log_rank : bool, default=True
        Give the p-value of the highest group against the lowest. Like the bands, it takes the
        rows as independent.
    ax : Axes, optional
    """
    check_number(n_groups, "n_groups", Integral, min_val=1, max_val=len(draw.COLOURS))
    if isinstance(y_true, BaseEstimator):
        scored = held_out_rows(y_true, "survival", risks)[1]
    else:
        _require(risks, "risks")
        targets, risks = encode_targets(y_true, SURVIVAL), np.asarray(risks, float)
        check_consistent_length(targets.matrix, risks)
        if risks.size != len(risks) or not np.isfinite(risks).all():
            raise InputError("risks must hold one finite number for each row.")
        folds = None if folds is None else group_codes(folds, len(risks))
        scored = Scored.of(targets, risks.reshape(-1, 1), folds)
    return draw_kaplan_meier(risk_groups(scored, n_groups), log_rank, ax)


def risk_groups(scored: Scored, n_groups: int) -> dict[str, np.ndarray]:
    """Return the times and events of each group that has rows, from low risk to high."""
    risks = pd.Series(scored.scores[:, 0])
    by_fold = risks.groupby(np.zeros(len(risks)) if scored.folds is None else scored.folds)
    codes = (n_groups * (by_fold.rank() - 0.5) / by_fold.transform("size")).to_numpy().astype(int)
    found = np.unique(codes)
    names = _RISK_NAMES.get(len(found)) or [f"risk group {k + 1}" for k in range(len(found))]
    return {name: scored.truth[codes == code] for name, code in zip(names, found, strict=True)}


def draw_kaplan_meier(groups: dict[str, np.ndarray], log_rank: bool, ax: "Axes | None") -> "Axes":
    ax, lines, texts = draw.axes_or_new(ax, 6.5, 4.4 + 0.2 * len(groups)), [], []
    colours = [draw.BLUE, *draw.COLOURS[2 : len(groups)], draw.COLOURS[1]][: len(groups)]
    for (name, rows), colour in zip(groups.items(), colours, strict=True):
        time, event = rows.T
        curve = KaplanMeier.of(time, event)
        times, censored = np.r_[0, curve.times], thinned(np.unique(time[event == 0]), _MOST_POINTS)
        lines += ax.step(times, np.r_[1, curve.survival], where="post")
        low, high = (np.r_[1, end] for end in curve.band())
        ax.fill_between(times, low, high, step="post", color=colour, alpha=0.15, linewidth=0)
        ax.plot(censored, curve.at(censored), "|", color=colour, markersize=7, markeredgewidth=0.7)
        texts.append(f"{name}: {count(len(time), 'row')}, {count(int(event.sum()), 'event')}")
    title = _log_rank(list(groups.values())) if log_rank and len(groups) > 1 else None
    name_curves(ax, lines, texts, title, "best", colours)
    ax.set(ylabel="probability of no event", ylim=(0, 1.02))

    end = max(rows[:, 0].max() for rows in groups.values()) or 1
    ax.set_xlim(-0.04 * end, 1.02 * end)
    ticks = [tick for tick in ax.get_xticks() if 0 <= tick <= end]
    ax.set(xticks=ticks, xlabel="time")
    below: dict[str, Any] = {"textcoords": "offset points", "size": 8, "va": "top"}
    margin: dict[str, Any] = below | {"xy": (0, 0), "xycoords": "axes fraction", "ha": "right"}
    ax.annotate("at risk", xytext=(-10, -32), weight="bold", **margin)
    for line, ((name, rows), colour) in enumerate(zip(groups.items(), colours, strict=True)):
        drop = -44 - 12 * line
        ax.annotate(name, xytext=(-10, drop), color=colour, **margin)
        for tick in ticks:
            n, place = np.count_nonzero(rows[:, 0] >= tick), ("data", "axes fraction")
            ax.annotate(f"{n:,}", (tick, 0), (0, drop), place, ha="center", **below)
    return ax


def _log_rank(groups: list[np.ndarray]) -> str | None:
    ends = [
        stats.CensoredData.right_censored(g[:, 0], g[:, 1] == 0) for g in (groups[0], groups[-1])
    ]
    with np.errstate(all="ignore"):
        p_value = stats.logrank(*ends).pvalue
    value = "< 0.001" if p_value < 0.001 else f"= {p_value:.3f}"
    return None if np.isnan(p_value) else f"log-rank p {value}, highest against lowest"


def held_out_rows(model: Any, task: str, predictions: Any = None) -> tuple[list[Any], Scored]:
    """Return the names of a model's outputs, and the rows that it held out in training."""
    summary = summary_of(model)
    if predictions is not None:
        raise InputError("Give a model alone, or the true values and their predictions.")
    if summary.task.name != task:
        raise InputError(f"This plot is for {task}, but the model is for {summary.task.name}.")
    if summary.performance is None or summary.performance.sample is None:
        raise InputError("The model keeps no held-out rows. Give true values and predictions.")
    return summary.classes.tolist(), summary.performance.sample


def _require(predictions: Any, name: str) -> None:
    if predictions is None:
        raise InputError(f"Give {name} too, or a fitted model alone.", option=name)
