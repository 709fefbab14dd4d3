"""The studies of Binder et al. (2012) that need no refit: they read what binder_norms.py saved.

AP per class with the Wilcoxon test, fewer candidates for p, cross-validated against held-out AP,
the weights and their histograms, and the other sets of kernels. Scores are percentages.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from _binder import AVERAGE, FIXED_P, PER_CLASS, TEST_SIZE, show
from matplotlib import pyplot

from taxokern.evaluation._comparing._significance import corrected_t, wilcoxon

LEVEL = 0.05
LEARNED = [method for method in FIXED_P if method != AVERAGE]
CANDIDATES = {
    "every p": list(FIXED_P),
    "without p = 1": [*LEARNED[1:], AVERAGE],
    "without infinity": LEARNED,
    "without either": LEARNED[1:],
}


def by_method(long, values):
    """Pivot to one row per split and class, and one column per method."""
    wide = long.pivot(index=["split", "class"], columns="method", values=values)
    return 100 * wide[long["method"].unique()]


def gains(scores, baseline):
    """Return each column's mean AP and gain, with an interval corrected for overlapping splits."""
    rows = {}
    for method, ap in scores.items():
        by_split = (ap - baseline).groupby("split").mean().to_numpy()
        gain = corrected_t(by_split, TEST_SIZE / (1 - TEST_SIZE))
        rows[method] = ap.mean(), *gain[:3], f"{np.sum(by_split > 0)} of {len(by_split)}"
    columns = ["mean AP", "gain", "low", "high", "splits won"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("method")


def class_table(scores):
    """Return mean AP, marked + or - where it differs from the average kernel's (Wilcoxon)."""

    def cell(ap):
        gain = ap - scores.loc[ap.index, AVERAGE]
        mark = " +" if gain.mean() > 0 else " -"
        return f"{ap.mean():.1f}" + mark * (wilcoxon(gain.to_numpy()) < LEVEL)

    table = scores.groupby("class").agg(cell)
    return table.assign(**{"best fixed p": best(scores[list(FIXED_P)].groupby("class").mean())})


def best(table):
    return table.dropna().idxmax(axis=1)


def choose(cv_scores, scores):
    """Return each row's score for the method with the best CV score. Ties go to p nearest 2."""
    order = sorted(cv_scores, key=lambda method: abs(1 / FIXED_P[method] - 0.5))
    winners = cv_scores[order].fillna(0).to_numpy().argmax(axis=1)
    return pd.Series(scores[order].to_numpy()[np.arange(len(scores)), winners], scores.index)


def unblended(cv_scores):
    """Undo the blending with the mean over classes. This is exact if all chose the same C."""
    return 2 * cv_scores - cv_scores.groupby("split").transform("mean")


def selections(cv_scores, scores):
    """Return held-out AP for each way of choosing p. The last peeks at the test scores."""
    rules = {name: cv_scores[methods] for name, methods in CANDIDATES.items()}
    rules["by the class's own AP alone"] = unblended(cv_scores)
    rules["one p for all classes"] = cv_scores.groupby("split").transform("mean")
    rules["each class's best p, in hindsight"] = (
        scores[list(cv_scores)].groupby("class").transform("mean")
    )
    return pd.DataFrame({name: choose(rule, scores) for name, rule in rules.items()})


def inner_against_held_out(cv_scores, scores):
    inner, outer = unblended(cv_scores), scores[list(cv_scores)]
    inner_gain, outer_gain = (ap[LEARNED].sub(ap[AVERAGE], axis=0) for ap in (inner, outer))
    columns = {
        "cross-validated AP": inner.mean(),
        "held-out AP": outer.mean(),
        "cross-validated gain": inner_gain.mean(),
        "held-out gain": outer_gain.mean(),
        "correlation of the gains": inner_gain.corrwith(outer_gain),
        "% chosen": 100 * best(cv_scores).value_counts(normalize=True),
    }
    return pd.DataFrame(columns, index=cv_scores.columns)


def weight_table(weights, by):
    """Return the percentage of zero weights, and each family's percentage of the weight."""
    groups = weights.groupby(by, sort=False)["weight"]
    table = weights.pivot_table("weight", by, "family", aggfunc="sum", sort=False)
    table = table.div(groups.sum(), axis=0)
    table.insert(0, "exactly 0", groups.agg(lambda values: np.mean(values == 0)))
    return 100 * table


def weight_histograms(weights):
    figure, axes = pyplot.subplots(2, 2, sharex=True, layout="constrained")
    bins = np.linspace(0, weights["weight"].max(), 60)
    for ax, method in zip(axes.flat, LEARNED, strict=True):
        ax.hist(weights.loc[weights["method"] == method, "weight"], bins, log=True)
        ax.set_title(method)
    figure.supxlabel("relative weight of a kernel for a class")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the output folder of binder_norms.py")
    output = parser.parse_args().output
    saved = {path.parent.name: path for path in sorted(output.glob("*/class_scores.csv"))}
    if "all" not in saved:
        parser.error(f"{output} has no saved tables. Run binder_norms.py first.")
    sets = {name: by_method(pd.read_csv(path), "score") for name, path in saved.items()}
    scores = sets.pop("all")
    choices, weights = (
        pd.read_csv(output / "all" / name) for name in ("choices.csv", "weights.csv")
    )
    names = {round(p, 3): method for method, p in FIXED_P.items()}
    choices["method"] = choices["p"].round(3).map(names)
    cv_scores = by_method(choices, "inner_score")

    show(gains(scores, scores[AVERAGE]), output / "norms.csv")
    show(class_table(scores), output / "classes.csv")
    show(gains(selections(cv_scores, scores), scores[AVERAGE]), output / "candidates.csv")
    show(inner_against_held_out(cv_scores, scores), output / "cross-validated.csv")
    show(pd.crosstab(choices["method"], choices["C"].round(2)), output / "costs.csv")
    show(weight_table(weights, "method"), output / "families.csv")
    weight_table(weights, ["class", "method"]).to_csv(output / "families-by-class.csv")
    weight_histograms(weights).savefig(output / "weight-histograms.png")
    for name, own in sets.items():
        own, full = own.align(scores, "inner", axis=0)
        full = full[[AVERAGE, PER_CLASS]].add_prefix("all kernels, ")
        both = own.join(full)
        table = gains(both, own[AVERAGE])
        ahead = both.sub(own[AVERAGE], axis=0).groupby("class").mean() > 0
        show(table.assign(**{"classes won": ahead.sum()}), output / f"{name}.csv")


if __name__ == "__main__":
    main()
