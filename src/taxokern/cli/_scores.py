"""The named scores with their intervals, as `fit` and `evaluate` print them."""

from collections.abc import Iterable
from typing import Any

from taxokern._messages import count
from taxokern.cli._console import say, show_table

_OF_CLASSES = "auroc", "f1", "sensitivity", "specificity"


def show_class_scores(scores: dict[str, Any], positive: str | None) -> None:
    """Print AUROC, F1, sensitivity and specificity, and say which rows count as positive."""
    if positive is None:
        say("Each class against the rest, as the mean over classes:")
    else:
        say(f"With {positive} as the positive class:")
    _show_lines(scores, _OF_CLASSES, "  ")


def show_class_means(scores: dict[str, Any]) -> None:
    """Print the means over classes in one line. That of sensitivity is the balanced accuracy."""
    from taxokern.selection._internal import SCORES, score_texts

    texts = score_texts(scores)
    parts = [
        f"{SCORES[name].label} {text.value}" + (f" ({text.interval})" if text.interval else "")
        for name, text in texts.items()
        if name in ("auroc", "f1", "specificity")
    ]
    if parts:
        say(f"Mean {', '.join(parts)}")


def show_outcome_scores(scores: dict[str, Any], title: str) -> None:
    """Print the scores of a regression, for each target, or of a survival model."""
    from taxokern.selection._internal import score_texts

    sizes = [count(scores["rows"], "row")]
    sizes += [count(scores[f"{n}s"], n) for n in ("group", "event") if scores.get(f"{n}s")]
    say(f"{title} on {', '.join(sizes)}")
    if len(targets := scores.get("targets", {})) < 2:
        _show_lines(scores, scores["intervals"], "  ", explained=True)
        return
    header, rows = ["target", "rows"], []
    for name, found in targets.items():
        texts = score_texts(found).values()
        header[2:] = [title for text in texts for title in (text.label, "95% interval")]
        rows.append([name, f"{found['rows']:,}", *(cell for text in texts for cell in text[1:3])])
    show_table(header, rows, "l" + "r" * (len(header) - 1))
    say("The mean over targets:")
    _show_lines(scores, ["r2", "coverage"], "  ", explained=True)


def show_accuracy_intervals(scores: dict[str, Any]) -> None:
    from taxokern.selection._internal import score_texts

    texts = score_texts(scores)
    if plain := texts["accuracy"].interval:
        say(f"95% intervals: accuracy {plain}, balanced {texts['balanced_accuracy'].interval}")


def show_groups(scores: dict[str, Any]) -> None:
    if scores["groups"]:
        say(f"The intervals allow for the rows' {count(scores['groups'], 'group')}.")


def _show_lines(
    scores: dict[str, Any], names: Iterable[str], indent: str, explained: bool = False
) -> None:
    from taxokern.selection._internal import score_texts

    texts = score_texts(scores)
    for text in (texts[name] for name in names if name in texts):
        interval = f" (95% interval {text.interval})" if text.interval else ""
        say(f"{indent}{text.label}: {text.value}{interval}")
        if explained and text.value != "-":
            say(f"{indent}  This {text.meaning}")
