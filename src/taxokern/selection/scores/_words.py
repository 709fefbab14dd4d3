"""The named scores as the terminal and the pages show them."""

from typing import Any, NamedTuple

from taxokern.selection.scores._named import SCORES

_MEANINGS = {
    "accuracy": "is the share of rows that are classified correctly.",
    "balanced_accuracy": "when small and large classes count equally.",
    "auroc": "is how often a positive row scores above a negative one. Chance is 0.5.",
    "f1": "is the harmonic mean of precision and sensitivity.",
    "sensitivity": "of the positive rows are found.",
    "specificity": "of the negative rows are predicted as negative.",
    "r2": "is the share of the variance that is explained. Guessing the mean scores 0.",
    "rmse": "is the root of the mean squared error, in the target's units.",
    "coverage": "is how often the {nominal_coverage:.4g}% prediction interval holds the truth.",
    "harrell_c": "is how often the row with the earlier event has the higher risk. Chance is 0.5.",
    "uno_c": "is Harrell's C corrected for censoring, on events before time {last_time}.",
    "ibs": "is the squared error of the survival curves from time {first_time} to {last_time}. "
    "One curve for all rows scores {ibs_without_model}, and lower is better.",
}
_PERCENTAGES = ("accuracy", "balanced_accuracy", "f1", "sensitivity", "specificity", "coverage")


class ScoreText(NamedTuple):
    label: str
    value: str
    interval: str  # empty if there is none
    meaning: str  # goes on from the value


def score_texts(scores: dict[str, Any]) -> dict[str, ScoreText]:
    """Describe each score that has an entry in the "intervals" of the result of `evaluate`."""
    details = {name: _text(name, scores.get(name)) for name in ("first_time", "last_time")}
    details["ibs_without_model"] = _text("ibs", scores.get("ibs_without_model"))
    texts = {}
    for name, ends in scores.get("intervals", {}).items():
        label = SCORES[name].label if name in SCORES else name
        meaning = _MEANINGS[name].format(
            nominal_coverage=100 * scores.get("nominal_coverage", 0), **details
        )
        interval = " to ".join(_text(name, end) for end in ends or ())
        texts[name] = ScoreText(
            label[0].upper() + label[1:], _text(name, scores[name]), interval, meaning
        )
    return texts


def _text(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name in ("rmse", "first_time", "last_time"):  # in the user's units
        return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"
    return f"{value:.1%}" if name in _PERCENTAGES else f"{value:z.3f}"
