"""A comparison's figures and conclusions in words, for the terminal, the page and Python alike."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from taxokern._messages import count
from taxokern.evaluation._comparing._methods import COVARIATES, FIT, PER_CLASS, is_variant, label_of
from taxokern.evaluation._comparing._result import Comparison

_IN_PERCENT = ("accuracy", "balanced_accuracy", "mean_ap", "sensitivity", "specificity")


@dataclass(frozen=True)
class Unit:
    """How a comparison's scores are written: in percent, or as they are."""

    factor: int
    decimals: int

    @classmethod
    def of(cls, result: Comparison) -> Self:
        if result.score_name in _IN_PERCENT:
            return cls(100, 1)
        size = result.summary["mean"].abs().median() if result.score_name == "rmse" else 1
        return cls(1, max(0, 3 - int(np.floor(np.log10(size)))) if size > 0 else 3)

    @property
    def points(self) -> str:
        """What follows a difference."""
        return " points" * (self.factor == 100)

    def number(self, value: float, sign: str = "") -> str:
        form = f"{sign * bool(value)}z.{self.decimals}f"
        return "-" if np.isnan(value) else format(self.factor * value, form)

    def score(self, value: float) -> str:
        return self.number(value) + "%" * (self.factor == 100 and not np.isnan(value))

    def span(self, low: float, high: float, sign: str = "") -> str:
        return "-" if np.isnan(low) else f"{self.number(low, sign)} to {self.number(high, sign)}"


def p_text(p_value: float) -> str:
    """Write a p-value with three decimals."""
    return "-" if np.isnan(p_value) else f"{p_value:.3f}" if p_value >= 1e-3 else "<0.001"


def describe_splits(result: Comparison, noun: str = "row") -> str:
    """Say what was scored on what, as in "R² on 5 given folds of 150 rows in 53 groups"."""
    kind = "given fold" if "fold" in result.predictions else "random split"
    splits = count(result.scores["split"].nunique(), kind)
    groups = f" in {count(result.n_groups, 'group')}" * (result.n_groups < result.n_rows)
    one_sided = result.positive is not None and result.score_name in (
        "f1",
        "sensitivity",
        "specificity",
    )
    positive = f", with '{result.positive}' as the positive class" * one_sided
    return f"{result.metric} on {splits} of {count(result.n_rows, noun)}{groups}{positive}"


def best_baseline(result: Comparison) -> Any:
    """Return the row of `margins` that answers the question, or None if there is none.

    That is the best of the baselines that clearly beat MKL, or else the best of all.
    """
    margins = result.margins.dropna(subset="lead") if len(result.margins) else result.margins
    if margins.empty:
        return None
    winners = margins[margins["verdict"] == "worse"]
    return margins.loc[(winners if len(winners) else margins)["lead"].idxmin()]


def verdicts(result: Comparison) -> list[str]:
    """Return the conclusions. The first says whether MKL beats the baselines."""
    unit, summary, margins = Unit.of(result), result.summary, result.margins
    if FIT not in summary.index:
        sentences = [
            f"The model that fit makes was not scored. To test it, add {FIT} to the methods."
        ]
    elif (rival := best_baseline(result)) is None:
        advice = "Use larger folds"
        if summary["pooled"].notna().any():
            advice += ", or read the pooled scores, which have no interval"
        sentences = [f"No split has enough test rows for its own {result.metric}. {advice}."]
    else:
        own, theirs = summary.loc[FIT], summary.loc[rival.name]
        interval = f" (95% interval {unit.span(own['low'], own['high'])})" * pd.notna(own["low"])
        sentences = [
            _answer(rival, margins, unit),
            f"MKL is the model that fit makes. Its {result.metric} is {unit.score(own['mean'])}"
            f"{interval}, against {unit.score(theirs['mean'])} for {rival.name}.",
        ]
        sentences += _lists(margins["verdict"], {"better": "MKL beats", "worse": "MKL loses to"})
        if COVARIATES in margins.index:
            row = margins.loc[COVARIATES]
            gain = f"{unit.number(row['lead'], '+')}{unit.points}{_interval(row, unit)}"
            sentences.append(f"Beyond the covariates, MKL gains {gain}.")
    if shuffled := result.permutation_scores:
        sentences.append(_permutation_test(result, shuffled, unit))
    others = summary["verdict"][[is_variant(m) or FIT not in summary.index for m in summary.index]]
    openings = {"better": "Better than", "worse": "Worse than"}
    if FIT not in summary.index:
        openings["no clear difference"] = "Not clearly different from"
        openings["too few splits"] = "One split cannot tell these from"
    sentences += _lists(
        others, {key: f"{words} the average kernel" for key, words in openings.items()}
    )
    return sentences + _steadiness(result.weights[result.weights["method"] == PER_CLASS])


def _answer(rival: Any, margins: pd.DataFrame, unit: Unit) -> str:
    name, lead, verdict = rival.name, rival["lead"], rival["verdict"]
    amount = f"{unit.number(abs(lead))}{unit.points}{_interval(rival, unit, -1 if lead < 0 else 1)}"
    if verdict == "worse":
        return f"A baseline beats MKL: {name} is better by {amount}."
    if (margins["verdict"] == "better").all():
        return f"MKL beats every baseline. It leads its closest rival, {name}, by {amount}."
    if not (rival["wins"] or rival["losses"]):
        return f"MKL ties with the best baseline, {name}: they scored the same in every split."
    doubt = "That could be chance"
    if verdict == "too few splits":
        doubt = "One split cannot tell whether that is chance"
    elif verdict == "better":
        doubt = "Its lead over another could be chance"
    elif rival["lead_low"] * rival["lead_high"] > 0:
        doubt = "Among this many baselines, that could be chance"
    if lead < 0:
        return f"MKL does not beat the best baseline: {name} is better by {amount}. {doubt}."
    ahead = f"It leads its closest rival, {name}, by {amount}"
    return f"MKL does not clearly beat every baseline. {ahead}. {doubt}."


def _interval(margin: Any, unit: Unit, sign: int = 1) -> str:
    low, high = sorted([sign * margin["lead_low"], sign * margin["lead_high"]])
    return "" if np.isnan(low) else f" (95% interval {unit.span(low, high)})"


def _lists(verdict_of: pd.Series, openings: dict[str, str]) -> list[str]:
    found = {words: verdict_of.index[verdict_of == key] for key, words in openings.items()}
    return [f"{w}: {'; '.join(map(label_of, names))}." for w, names in found.items() if len(names)]


def _permutation_test(result: Comparison, shuffled: list[float], unit: Unit) -> str:
    p_value, n = result.permutation_p_value or 1, len(shuffled)
    adjusted = " among rows with like covariates" * (COVARIATES in result.summary.index)
    floor = " That is the least that so few can give." * bool(np.isclose(p_value * (n + 1), 1))
    return (
        f"Permutation test: refitted on {count(n, 'shuffle')} of the outcomes{adjusted}, MKL "
        f"scored {unit.score(pd.Series(shuffled).mean())} on average, and as well as on the real "
        f"ones in {round(p_value * (n + 1)) - 1:,}. The p-value is {p_text(p_value)}.{floor}"
    )


def _steadiness(weights: pd.DataFrame) -> list[str]:
    by_split = weights.pivot_table("weight", "split", "view").round(9)
    if min(by_split.shape) < 2:
        return []
    if (by_split.nunique(axis=1) == 1).all():
        return ["On fixed kernels, every class chose equal weights in every split."]
    top = by_split.mean().idxmax()
    wins = (by_split[top] > by_split.drop(columns=top).max(axis=1)).sum()
    return [f"The heaviest view, {top}, comes first in {wins} of {len(by_split)} splits."]
