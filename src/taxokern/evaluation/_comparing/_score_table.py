"""From each split's scores to means, tests and verdicts. Only this file reads test labels."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taxokern.evaluation._comparing._kernel_methods import KernelFit
from taxokern.evaluation._comparing._methods import AVERAGE, FIT, PER_CLASS, is_variant, p_name
from taxokern.evaluation._comparing._outputs import Outputs
from taxokern.evaluation._comparing._significance import corrected_t, holm, wilcoxon
from taxokern.evaluation._comparing._splits import Split
from taxokern.selection._internal import SCORES, Score, Scored, Targets
from taxokern.taxonomy import Taxonomy
from taxokern.views import Views

_LEVEL = 0.05
_MOST_SCORE_COLUMNS = 30  # with more classes, the predictions have only the predicted one's score
_RANGES = {"r2": (-np.inf, 1), "rmse": (0, np.inf)}  # other scores lie between 0 and 1


class Design(NamedTuple):
    """What the intervals need to know about the splits and the score."""

    test_over_train: float
    step: float = 0  # by which one row moves the score
    sign: int = 1  # -1 if a lower score is better
    limits: tuple[float, float] = (0, 1)


@dataclass(frozen=True)
class Scorer:
    """Scores outputs against the outcomes of their rows."""

    score: Score
    definition: str  # of average precision

    @property
    def label(self) -> str:
        unusual = self.score.name == "mean_ap" and self.definition != "step"
        return self.score.label + f" ({self.definition})" * unusual

    @property
    def sign(self) -> int:
        return 1 if self.score.higher_is_better else -1

    def __call__(self, truth: Targets, outputs: Outputs) -> float:
        if self.score.name == "mean_ap":
            return truth.task.score(truth, outputs.scores, self.definition)[0]
        return self.score(_scored(truth, outputs))

    def by_class(self, truth: Targets, outputs: Outputs) -> np.ndarray:
        """Return each class's recall, label's AP or target's R². Survival has none."""
        scored = _scored(truth, outputs)
        if truth.outcomes is None:
            scores: Any = outputs.scores if truth.codes is None else scored.chosen
            return truth.task.score(truth, scores, self.definition)[1]
        columns = range(len(truth.classes) * (scored.kind == "regression"))
        return np.array([SCORES["r2"](scored.column(k)) for k in columns])


class ScoreTable:
    """Collects each method's results, split after split, and turns them into tables."""

    def __init__(
        self, X: Views, targets: Targets, splits: list[Split], tree: Taxonomy | None, scorer: Scorer
    ) -> None:
        self.targets, self.splits, self.tree, self.scorer = targets, splits, tree, scorer
        self.views = X.view_names
        self.families = [X.families.get(view, view) for view in self.views]
        self.outputs: dict[str, list[Outputs]] = defaultdict(list)
        self.lines: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self.scores: dict[str, list[dict[str, float]]] = defaultdict(list)
        self.class_scores: dict[str, list[np.ndarray]] = defaultdict(list)
        self.weights: dict[str, list[np.ndarray]] = defaultdict(list)
        self.choices: list[pd.DataFrame] = []
        self.importances: list[np.ndarray] = []

    def add(self, method: str, outputs: Outputs) -> None:
        """Score the `outputs` of `method` on its next split."""
        number = len(self.scores[method])
        rows = self.splits[number].test
        truth = self.targets.take(rows)
        scores, columns = {"score": self.scorer(truth, outputs)}, _columns(truth, outputs)
        if self.tree is not None:
            similarities = self.tree.similarity(columns["predicted"], columns["observed"])
            scores["similarity"] = float(np.mean(similarities))
        self.scores[method].append(scores)
        self.class_scores[method].append(self.scorer.by_class(truth, outputs))
        where = {"row": rows, "split": number, "method": method}
        self.lines[method].append(pd.DataFrame(where | columns))
        # Each split's risks have a scale of their own, and many classes' scores take much memory.
        if truth.task.name != "survival" and len(truth.classes) <= _MOST_SCORE_COLUMNS:
            self.outputs[method].append(Outputs(outputs.scores, _scored(truth, outputs).chosen))

    def add_kernel_fits(
        self, split: int, fits: dict[str, KernelFit], ps: np.ndarray, inner_scores: np.ndarray
    ) -> None:
        """Score the kernel methods, and record what each of `ps` chose."""
        for method, fit in fits.items():
            self.add(method, fit.outputs)
            self.weights[method].append(self._by_class(fit.weights))
        for p, inner in zip(ps, inner_scores.T, strict=True):
            table = {"split": split, "class": self.targets.classes, "p": p}
            table["C"] = self._by_class(fits[p_name(p)].Cs)
            table["inner_score"] = self._by_class(inner)
            table["test_score"] = self.class_scores[p_name(p)][split]
            self.choices.append(pd.DataFrame(table))

    def tables(self, methods: list[str]) -> dict[str, Any]:
        """Return the DataFrames of a `Comparison`."""
        numbers, name, sign = range(len(self.splits)), self.scorer.score.name, self.scorer.sign
        n_train, n_test = np.mean([(len(s.train), len(s.test)) for s in self.splits], axis=0)
        step = 1 / n_test * (name in ("accuracy", "balanced_accuracy"))  # they move in such steps
        scores = pd.DataFrame(
            {"split": i, "method": m} | self.scores[m][i] for i in numbers for m in methods
        )
        design = Design(n_test / n_train, step, sign, _RANGES.get(name, (0, 1)))
        summary = summarize(scores, design)
        summary["pooled"] = [self._pooled(method) for method in methods]

        by_class = {method: np.array(self.class_scores[method]) for method in methods}
        classes = self.targets.classes[: by_class[AVERAGE].shape[1]]
        axes = {"split": numbers, "method": methods, "class": classes}
        weighted = [method for method in methods if method in self.weights]
        stacked = np.array([[self.weights[method][i] for method in weighted] for i in numbers])
        weights = _long(stacked, "weight", axes | {"method": weighted, "view": self.views})
        weights.insert(4, "family", np.tile(self.families, len(weights) // len(self.views)))
        no_choices = pd.DataFrame(columns=["split", "class", "p", "C", "inner_score", "test_score"])
        lines = [self.lines[method][i] for i in numbers for method in methods]
        return {
            "summary": summary,
            "scores": scores,
            "margins": margins(scores, design),
            "predictions": pd.concat(lines, ignore_index=True),
            "class_scores": _long(np.stack(list(by_class.values()), axis=1), "score", axes),
            "class_tests": _class_tests(by_class, classes),
            "weights": weights,
            "stability": _stability(weights, self.importances),
            "choices": pd.concat(self.choices or [no_choices], ignore_index=True),
        }

    def _pooled(self, method: str) -> float:
        if not self.outputs[method]:
            return np.nan
        scores, chosen, _ = zip(*self.outputs[method], strict=True)
        outputs = Outputs(np.vstack(scores), None if chosen[0] is None else np.vstack(chosen))
        return self.scorer(self.targets.take(np.hstack([s.test for s in self.splits])), outputs)

    def _by_class(self, by_problem: np.ndarray) -> np.ndarray:
        """Repeat the one problem of two classes for both."""
        return np.broadcast_to(by_problem, (len(self.targets.classes), *by_problem.shape[1:]))


def _scored(truth: Targets, outputs: Outputs) -> Scored:
    scored = Scored.of(truth, outputs.scores, survival=outputs.survival)
    if outputs.chosen is not None:
        return replace(scored, chosen=outputs.chosen)
    return replace(scored, chosen=outputs.scores > 0.5) if truth.task.multilabel else scored


def _columns(truth: Targets, outputs: Outputs) -> dict[str, Any]:
    """Return the outcomes and the predictions, as columns of `Comparison.predictions`."""
    scored, scores, names = _scored(truth, outputs), outputs.scores, truth.classes

    def each(**tables: Any) -> dict[str, Any]:
        return {f"{t}:{n}": v[:, k] for k, n in enumerate(names) for t, v in tables.items()}

    if scored.kind == "survival":
        time, event = scored.truth.T
        return {"time": time, "event": event.astype(int), "risk": scores[:, 0]}
    if scored.chosen is None:
        if len(names) > 1:
            return each(observed=scored.truth, predicted=scores)
        return {"observed": scored.truth[:, 0], "predicted": scores[:, 0]}
    if truth.codes is None:
        return each(observed=scored.truth, predicted=scored.chosen.astype(np.int8), score=scores)
    best = scored.chosen.argmax(axis=1)
    columns = {"observed": names[truth.codes], "predicted": names[best]}
    columns["score"] = scores[np.arange(len(best)), best]
    return columns | (each(score=scores) if len(names) <= _MOST_SCORE_COLUMNS else {})


def _long(values: np.ndarray, name: str, axes: dict[str, Any]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.Series(values.ravel(), index, name=name).reset_index()


def summarize(scores: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Return each method's mean, and its gain over the average kernel."""
    by_split = _by_split(scores)
    levels = [corrected_t(own, *design[:2])[:3] for own in by_split.to_numpy().T]
    summary = pd.DataFrame(
        np.clip(levels, *design.limits), by_split.columns, ["mean", "low", "high"]
    )
    gains = design.sign * by_split.drop(columns=AVERAGE).sub(by_split[AVERAGE], axis=0)
    summary = summary.join(_tests(gains, "gain", design))
    summary.loc[AVERAGE, ["gain", "gain_low", "gain_high", "verdict"]] = [0, 0, 0, "baseline"]
    if "similarity" in scores:
        summary["similarity"] = scores.groupby("method")["similarity"].mean()
    return summary.assign(sd=by_split.std())


def margins(scores: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Return MKL's lead over each baseline. There is no line if MKL did not run."""
    by_split = _by_split(scores)
    baselines = [name for name in by_split if FIT in by_split and name != FIT]
    by_split = by_split.reindex(columns=[FIT, *(b for b in baselines if not is_variant(b))])
    leads = design.sign * by_split.drop(columns=FIT).rsub(by_split[FIT], axis=0)
    table = _tests(leads, "lead", design).rename_axis("baseline")
    return table.assign(wins=(leads > 0).sum(), losses=(leads < 0).sum())


def _by_split(scores: pd.DataFrame) -> pd.DataFrame:
    table = scores.pivot(index="split", columns="method", values="score")
    return table[scores["method"].unique()]


def _tests(differences: pd.DataFrame, name: str, design: Design) -> pd.DataFrame:
    """Test each column of differences by split, allowing for the number of columns."""
    estimates = [corrected_t(own, *design[:2]) for own in differences.to_numpy(float).T]
    columns = [name, f"{name}_low", f"{name}_high", "p_value"]
    table = pd.DataFrame(np.reshape(estimates, (-1, 4)), differences.columns, columns)
    widest = design.limits[1] - design.limits[0]
    table[columns[1:3]] = table[columns[1:3]].clip(-widest, widest)
    table["p_value"] = p_values = holm(table["p_value"].to_numpy())
    table["verdict"] = np.select(
        [np.isnan(p_values), p_values >= _LEVEL, table[name] > 0],
        ["too few splits", "no clear difference", "better"],
        "worse",
    )
    return table


def _class_tests(by_method: dict[str, np.ndarray], classes: np.ndarray) -> pd.DataFrame:
    """`by_method` holds (n_splits, n_classes) scores."""
    tables = []
    for method, scores in by_method.items():
        gains = scores - by_method[AVERAGE]
        columns = {
            "mean": pd.DataFrame(scores).mean(),
            "gain": pd.DataFrame(gains).mean(),
            "wilcoxon_p": np.nan if method == AVERAGE else list(map(wilcoxon, gains.T)),
        }
        tables.append(pd.DataFrame({"method": method, "class": classes} | columns))
    return pd.concat(tables, ignore_index=True)


def _stability(weights: pd.DataFrame, importances: list[np.ndarray]) -> pd.DataFrame:
    """`importances` holds a (k, M) array for each split that has one."""
    weights = weights[weights["method"] == PER_CLASS]
    families = weights.groupby("view", sort=False)["family"].first()
    by_split = weights.pivot_table("weight", "split", "view").reindex(columns=families.index)
    ranks = by_split.round(9).rank(axis=1, ascending=False)
    held_out = pd.DataFrame(
        np.vstack(importances) if importances else [], None, families.index, float
    )
    table = {
        "family": families,
        "weight": by_split.mean(),
        "weight_sd": by_split.std(),
        "rank": ranks.mean(),
        "rank_sd": ranks.std(),
        "importance": held_out.mean(),
    }
    return pd.DataFrame(table).sort_values("weight", ascending=False, kind="stable")
