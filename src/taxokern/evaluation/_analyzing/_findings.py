"""An analysis in plain sentences."""

import pandas as pd

from taxokern._messages import listed
from taxokern.evaluation._analyzing._outlook import Outlook

_MOST_GROUPS = 6
_VERDICTS = {
    "likely": "MKL is likely to beat the average kernel",
    "unlikely": "MKL is unlikely to beat the average kernel by much",
    "unclear": "These rows cannot tell whether MKL will beat the average kernel",
}


def findings(summary: pd.DataFrame, outlook: Outlook | None) -> list[str]:
    """Return sentences on the best, the redundant and the noise views, and last on MKL."""
    noise = summary.index[summary["noise"]].tolist()
    if len(noise) == len(summary):
        return [
            "No view ranks held-out rows clearly better than chance, so there is nothing for MKL "
            "to weigh. Check the labels, or add rows, groups or other views."
        ]
    if outlook is None:
        return ["With one view, MKL is the same as a plain SVM. Add a view to compare it with."]
    scores = summary.loc[~summary["noise"], "mean_ap"]
    best = f"The best view on its own is '{scores.idxmax()}', with a mean AP of {scores.max():.1%}."
    return [best, *_redundancy(summary["repeats"].dropna()), _noise(noise), _mkl(outlook)]


def _redundancy(repeats: pd.Series) -> list[str]:
    if repeats.empty:
        return ["No view is redundant: none repeats another."]
    originals = repeats.value_counts().index
    sentences = []
    for original in originals[:_MOST_GROUPS]:
        views = repeats.index[repeats == original].tolist()
        verbs = "is redundant: it has" if len(views) == 1 else "are redundant: they have"
        sentences.append(
            f"{listed(views)} {verbs} nearly the kernel and the held-out scores of '{original}'."
        )
    if rest := repeats.index[repeats.isin(originals[_MOST_GROUPS:])].tolist():
        sentences.append(f"Also redundant: {listed(rest)}.")
    return sentences


def _noise(views: list[str]) -> str:
    if not views:
        return "No view is noise: each ranks held-out rows better than chance."
    verbs = "looks like noise: it ranks" if len(views) == 1 else "look like noise: they rank"
    return f"{listed(views)} {verbs} held-out rows no better than chance would explain."


def _mkl(outlook: Outlook) -> str:
    lead = f"{_VERDICTS[outlook.verdict]}: in a small trial,"
    if outlook.low == outlook.high == 0:
        return f"{lead} both had a held-out {outlook.metric} of {outlook.average:.1%}."
    return (
        f"{lead} MKL's held-out {outlook.metric} was {outlook.mkl:.1%} against "
        f"{outlook.average:.1%} (95% interval of the gain: "
        f"{100 * outlook.low:+.1f} to {100 * outlook.high:+.1f} points)."
    )
