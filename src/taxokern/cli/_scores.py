"""The scores of `taxokern evaluate`, as text."""

from typing import Any

from taxokern.cli._console import count, percent, say, show_table


def show_accuracy(summary: dict[str, Any]) -> None:
    """Print the scores of data with one label a row."""
    _show_accuracies(["class", "rows", "accuracy"], summary["classes"])
    _show_accuracies(["node", "rows", "right child"], summary.get("nodes"))
    by_size = summary.get("accuracy_by_class_size")
    _show_accuracies(["training rows", "classes", "rows", "accuracy"], by_size)
    say(f"Accuracy: {percent(summary['accuracy'])} on {count(summary['rows'], 'row')}")
    say(f"Balanced accuracy (the mean over classes): {percent(summary['balanced_accuracy'])}")
    if "top" in summary:
        say(f"Top-{summary['top']} accuracy: {percent(summary['top_accuracy'])}")
    if "semantic_similarity" in summary:
        say(f"Semantic similarity: {percent(summary['semantic_similarity'])}")
        shares = [percent(summary[f"hierarchical_{s}"]) for s in ("precision", "recall", "f1")]
        say("Hierarchical precision: {}, recall: {}, F: {}".format(*shares))
        say(f"Mean height of a mistake: {_number(summary['mistake_height'])}")
    if "calibration_error" in summary:
        say(f"Calibration error: {percent(summary['calibration_error'])}")
    _show_novelty(summary)
    if decisions := summary.get("decisions"):
        say(
            f"\nAnswers at a threshold of {decisions['threshold']:.4g}, "
            f"on {count(decisions['rows'], 'row')} of known classes"
        )
        say(f"Right, counting ancestors: {percent(decisions['accuracy'])}")
        say(
            f"Mean depth: {_number(decisions['mean_depth'])} "
            f"({percent(decisions['leaf_share'])} are leaves)"
        )


def show_average_precision(summary: dict[str, Any]) -> None:
    """Print the scores of multi-label data."""
    means = summary["mean_ap_by_definition"]
    rows = [
        [name, f"{result['rows']:,}", *map(percent, result["ap"].values())]
        for name, result in summary["classes"].items()
    ]
    rows.append(["(mean)", "", *map(percent, means.values())])
    show_table(["class", "positives", *(f"{name} AP" for name in means)], rows, "lrrrr")
    say(
        f"\nMean AP ({summary['ap_definition']}): {percent(summary['mean_ap'])} "
        f"on {count(summary['rows'], 'row')}"
    )
    precision, recall = (percent(summary["decisions"][s]) for s in ("precision", "recall"))
    say(f"Of the concepts that predict gives: precision {precision}, recall {recall}")


def _show_accuracies(header: list[str], results: dict[str, Any] | None) -> None:
    """The columns between the first and the last are counts, named as in `results`."""
    if results:
        rows = [
            [name, *(f"{result[key]:,}" for key in header[1:-1]), percent(result["accuracy"])]
            for name, result in results.items()
        ]
        show_table(header, rows, "l" + "r" * (len(header) - 1))
        say()


def _show_novelty(summary: dict[str, Any]) -> None:
    flagged = summary.get("flagged_unknown")
    kinds = {
        "known": ("Known classes", summary["rows"] - summary["unseen_rows"]),
        "unseen": ("Labels never seen", summary["unseen_rows"]),
        "background": ("Background", summary["background_rows"]),
    }
    for kind, (title, rows) in kinds.items():
        if rows and flagged:
            say(f"{title}: {count(rows, 'row')}, {percent(flagged[kind])} flagged unknown")
        elif rows and kind != "known":
            say(f"{title}: {count(rows, 'row')}")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
