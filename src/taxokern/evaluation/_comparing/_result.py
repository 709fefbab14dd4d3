"""What `compare` returns, and the names of its methods."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

SINGLE, AVERAGE = "best single view", "average kernel"
PER_CLASS, ONE_P = "p per class", "one p for all"
TABLES = ("summary", "scores", "class_scores", "class_tests", "weights", "stability", "choices")


def p_name(p: float) -> str:
    """Return a name such as "p = 1.125" or "p = 4/3"."""
    if p == np.inf:
        return AVERAGE
    spellings = f"{p:g}", Fraction(p).limit_denominator(100)
    return f"p = {next((text for text in spellings if float(text) == p), p)}"


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """The result of `compare`. Scores are fractions, and gains are over the `baseline`.

    Attributes
    ----------
    metric : str
        "accuracy", "mean AP" or "mean AP (11-point)".
    baseline : str
    fit_method : str
        The method of ``MKLClassifierCV(metric="none")`` without a taxonomy.
    summary : DataFrame indexed by method
        mean, low, high, gain, gain_low, gain_high, p_value, verdict and, with a taxonomy,
        similarity. The 95% intervals and the test allow for the overlap of the splits, and
        p_value also for the number of methods. A verdict is "better", "worse",
        "no clear difference", "too few splits" or "baseline".
    scores : DataFrame
        split, method, score and, with a taxonomy, similarity.
    class_scores : DataFrame
        split, method, class, score: AP or recall, and NaN without a positive test row.
    class_tests : DataFrame
        method, class, mean, gain, wilcoxon_p. The p-values are not corrected in any way.
    weights : DataFrame
        split, method, class, view, family, weight. A class's weights add up to 1.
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

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every DataFrame by name, with a named index as its first column."""
        tables = {name: getattr(self, name) for name in TABLES}
        return {name: t.reset_index(drop=t.index.name is None) for name, t in tables.items()}

    def __repr__(self) -> str:
        return f"Comparison of {self.metric}\n{self.summary.round(4).to_string()}"
