"""What `fit` prints about a model's held-out scores and doubtful labels."""

import math
from typing import TYPE_CHECKING

from taxokern._messages import count, listed
from taxokern.cli._console import percent, say, show_table
from taxokern.cli._scores import show_class_means, show_class_scores, show_outcome_scores

if TYPE_CHECKING:
    from taxokern.model import Model
    from taxokern.selection._internal import Performance, Summary

_N_WEAKEST = 3
_N_DOUBTFUL = 2
_LEAST_SURE_SHARE = 1 / 3  # a model that is sure of fewer rows errs too often to judge labels


def show_performance(model: "Model", learned_taxonomy: bool) -> None:
    """Print the held-out scores, the weakest classes, and how many labels look wrong."""
    from taxokern.selection._internal import positive_class, summary_of
    from taxokern.taxonomy._internal import node_text
    from taxokern.workflows._internal import learns_from_labels

    summary, noun = summary_of(model), "row" if model.features_ is None else "image"
    of_classes = summary.task.name == "classification"
    if (found := summary.performance) is None:
        advice = "Label more of each class." if of_classes else f"Add more {noun}s."
        say(f"No held-out score: there are too few {noun}s to test on. {advice}")
        return
    caution = f"These {noun}s also chose the settings, so a test on new {noun}s may differ."
    if not of_classes:
        show_outcome_scores(found.scores, "Held-out scores")
        say(caution)
        return
    names = list(map(node_text, summary.classes.tolist()))
    rows = count(found.n_rows, noun)
    say(f"Held-out {summary.task.score_name}: {_with_interval(found.score)} on {rows}")
    if found.balanced is not None:
        say(f"Balanced (the mean over classes): {_with_interval(found.balanced)}")
    if summary.task.multilabel or (positive := positive_class(names)) is None:
        show_class_means(found.scores)
    else:
        show_class_scores(found.scores, names[positive])
    say(caution)
    saw_labels = {
        "the codebooks": learns_from_labels(model.features_),
        "the taxonomy": learned_taxonomy,
    }
    if parts := " and ".join(filter(saw_labels.get, saw_labels)):
        say(f"The scores may be too high, as {parts} learned from all the labels.")
    if untested := [n for n, s in zip(names, found.class_scores, strict=True) if math.isnan(s)]:
        say(f"Not scored, for lack of held-out {noun}s: {listed(untested, 3)}.")
    _show_weakest(found, summary, names, noun)
    if summary.has_suspects:
        _show_doubtful(model, found, noun)


def _with_interval(estimate: tuple[float, ...]) -> str:
    return "{} (95% interval {} to {})".format(*map(percent, estimate))


def _show_weakest(found: "Performance", summary: "Summary", names: list[str], noun: str) -> None:
    scores, sizes, multilabel = found.class_scores, found.class_rows, summary.task.multilabel
    imperfect = [k for k, score in enumerate(scores) if round(score, 4) < 1]
    # Of equally weak classes, the largest is the surest to be weak.
    weakest = sorted(imperfect, key=lambda k: (scores[k], -sizes[k]))[:_N_WEAKEST]
    rows = [[names[k], f"{sizes[k]:,}", percent(scores[k])] for k in weakest]
    if not rows:
        return
    say()
    if multilabel:
        show_table(["weakest classes", "positives", "AP"], rows, "lrr")
    else:
        rows = [[*row, names[found.mistaken_for[k]]] for row, k in zip(rows, weakest, strict=True)]
        show_table(
            ["weakest classes", f"{noun}s", "accuracy", "most often taken for"], rows, "lrrl"
        )


def _show_doubtful(model: "Model", found: "Performance", noun: str) -> None:
    from taxokern.taxonomy._internal import node_text

    say()
    sure, n_wrong = count(found.n_sure, noun), found.n_contradicted
    if found.n_sure < _LEAST_SURE_SHARE * found.n_rows:
        say(f"Labels that look wrong: cannot tell, as the model was sure of just {sure}.")
        return
    say(f"Labels that look wrong: {n_wrong:,}, among the {sure} that the model was sure of.")
    for _, row in model.suspects(_N_DOUBTFUL).head(n_wrong).iterrows():
        label, predicted = node_text(row["label"]), node_text(row["predicted"])
        say(f"  {row['item']}: labelled {label}, looks like {predicted}")
    if n_wrong > _N_DOUBTFUL:
        say("Many of them may be the model's own mistakes.")
