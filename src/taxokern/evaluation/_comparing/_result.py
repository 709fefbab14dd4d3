"""What `compare` returns."""

from dataclasses import dataclass, field

import pandas as pd

TABLES = (
    *("summary", "scores", "margins", "class_scores", "class_tests"),
    *("weights", "stability", "choices"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """The result of `compare`. Gains are over the `baseline`, and positive if they are good.

    Attributes
    ----------
    metric : str
        The score in words, such as "accuracy", "mean AP (11-point)" or "Harrell's C".
    score_name : str
        The same, as the argument `score` takes it.
    positive : str or None
        Of two classes, the one that F1, sensitivity and specificity count as positive.
    baseline : str
        "average kernel".
    fit_method : str
        "MKL". If that did not run, the method of ``MKLClassifierCV(metric="none")``.
    n_rows, n_groups : int
        Of the rows that were used. Without groups, the two are equal.
    margins : DataFrame indexed by baseline
        MKL against each: lead, lead_low, lead_high, p_value, verdict, and the number of splits
        that it `wins` and of its `losses`. A positive lead and "better" speak for MKL.
    summary : DataFrame indexed by method
        mean, low, high, gain, gain_low, gain_high, p_value, verdict, similarity (with a taxonomy),
        sd (over splits), and pooled (the score of all held-out predictions at once; NaN for
        survival). The 95% intervals and the test allow for the overlap of the splits, and p_value
        also for the number of methods. A verdict is "better", "worse", "no clear difference",
        "too few splits" or "baseline".
    predictions : DataFrame
        A line for each split, method and test row: `row` (from 0), `split`, `fold` (with `folds`),
        `method`, and the outcome beside its prediction. It is not among the `tables`.
    permutation_p_value : float or None
    permutation_scores : list of float
        MKL's mean score on each shuffle of the outcomes.
    scores : DataFrame
        split, method, score and, with a taxonomy, similarity.
    class_scores : DataFrame
        split, method, class, score: AP or recall, and NaN without a positive test row; or a
        target's R².
    class_tests : DataFrame
        method, class, mean, gain, wilcoxon_p. The p-values are not corrected in any way.
    weights : DataFrame
        split, method, class, view, family, weight. A class's weights add up to 1. This table
        and the next two are about fixed kernels, and are filled for classes without covariates.
    stability : DataFrame indexed by view, the heaviest first
        Of "p per class", averaged over the classes: family, weight, weight_sd, rank, rank_sd,
        importance. The deviations are between splits.
    choices : DataFrame
        split, class, p, C, inner_score, test_score. "p per class" takes the p with the largest
        inner_score, the mean of the class's own cross-validated score and that of all classes.
        It is NaN for the average kernel if `ps` lacks infinity.
    shared : list of str
        What the splits have in common.
    verdicts : list of str
        The conclusions. The first says whether MKL beats the baselines.
    """

    metric: str
    baseline: str
    fit_method: str
    summary: pd.DataFrame
    scores: pd.DataFrame
    class_scores: pd.DataFrame
    class_tests: pd.DataFrame
    weights: pd.DataFrame
    stability: pd.DataFrame
    choices: pd.DataFrame
    shared: list[str]
    verdicts: list[str]
    score_name: str = "accuracy"
    positive: str | None = None
    n_rows: int = 0
    n_groups: int = 0
    margins: pd.DataFrame = field(default_factory=pd.DataFrame)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    permutation_p_value: float | None = None
    permutation_scores: list[float] = field(default_factory=list)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables of scores by name, with a named index as its first column."""
        tables = {name: getattr(self, name) for name in TABLES}
        return {name: t.reset_index(drop=t.index.name is None) for name, t in tables.items()}

    def __repr__(self) -> str:
        table = self.summary.round(4).to_string()
        return "\n".join([f"Comparison of {self.metric}", table, *self.verdicts[:1]])
