"""The page of a regression or survival model, and that of any model on its held-out rows."""

from typing import Any

from taxokern._messages import count
from taxokern.evaluation import Evaluation
from taxokern.exceptions import InputError
from taxokern.report.pages._learned import learned_values
from taxokern.report.pages._rows import RowNames, notice_tables
from taxokern.report.pages._scores import score_figures
from taxokern.selection._internal import Summary, score_texts, summary_of
from taxokern.taxonomy._internal import node_text


def outcome_page(result: Evaluation) -> dict[str, Any]:
    """Return the values of outcomes.html for test rows."""
    summary, scores, names = result._predictions.summary, result.scores, RowNames(result)
    scored = result._task.scored(result._predictions, result._y)
    return {
        **about_model(result.model, summary),
        **score_figures(scores, summary.classes.tolist(), scored, names.scored),
        "scores": scores,
        "n_rows": scores["rows"],
        "is_held_out": False,
        "trained": summary.performance and score_texts(summary.performance.scores),
        "notices": notice_tables(result, names),
    }


def held_out_page(model: Any) -> dict[str, Any]:
    """Return the values of outcomes.html for the training rows that a fitted model held out."""
    summary = summary_of(model)
    if (found := summary.performance) is None:
        raise InputError("The model has no held-out scores to report. Evaluate it on test data.")
    return {
        **about_model(model, summary),
        **score_figures(found.scores, summary.classes.tolist(), found.sample),
        **({"mean_ap": found.score[0]} if summary.task.multilabel else {}),
        "scores": found.scores,
        "n_rows": found.n_rows,
        "is_held_out": True,
        "trained": None,
    }


def about_model(model: Any, summary: Summary) -> dict[str, Any]:
    """Return what a page says of the model itself."""
    names = list(map(node_text, summary.classes.tolist()))
    subjects = {
        "classification": count(len(names), "class"),
        "regression": names[0] if len(names) == 1 else count(len(names), "target"),
        "survival": "survival",
    }
    return learned_values(model, summary, names, names)[0] | {
        "subject": subjects[summary.task.name],
        "row": "row" if getattr(model, "features_", None) is None else "image",
    }
