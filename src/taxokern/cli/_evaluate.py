"""`taxokern evaluate`, and its scores as text. Scripts parse the lines that hold figures."""

import json
from typing import Annotated, Any

from taxokern import workflows
from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import decimal, percent, say, show_table
from taxokern.cli._outputs import data_name, write_page


def evaluate(
    model_file: flags.ModelFile,
    data: flags.Data,
    *,
    as_json: flags.Json = False,
    report: flags.Report = None,
    decisions: workflows.DecisionOptions,
    reading: Annotated[workflows.ReadingOptions, flags.FROM_MODEL],
    images: flags.ModelImages,
    run: flags.ModelRun,
    scheduler: flags.Scheduler = None,
) -> None:
    """Score a model on labelled test data."""
    from taxokern.workflows._internal import evaluate_model

    result = evaluate_model(model_file, data, reading, images, decisions, run, report)
    if as_json:
        print(json.dumps(result.scores, allow_nan=False))
    elif "accuracy" in result.scores:
        _show_accuracy(result.scores)
    else:
        _show_average_precision(result.scores)
    write_page(result, report, f"{model_file.name} on {data_name(data, reading.split)}", run.jobs)


def _show_accuracy(scores: dict[str, Any]) -> None:
    _show_accuracies(["class", "rows", "accuracy"], scores["classes"])
    _show_accuracies(["node", "rows", "right child"], scores.get("nodes"))
    by_size = scores.get("accuracy_by_class_size")
    _show_accuracies(["training rows", "classes", "rows", "accuracy"], by_size)
    say(f"Accuracy: {percent(scores['accuracy'])} on {count(scores['rows'], 'row')}")
    say(f"Balanced accuracy (the mean over classes): {percent(scores['balanced_accuracy'])}")
    if "top" in scores:
        say(f"Top-{scores['top']} accuracy: {percent(scores['top_accuracy'])}")
    if "semantic_similarity" in scores:
        say(f"Semantic similarity: {percent(scores['semantic_similarity'])}")
        values = [percent(scores[f"hierarchical_{s}"]) for s in ("precision", "recall", "f1")]
        say("Hierarchical precision: {}, recall: {}, F: {}".format(*values))
        say(f"Mean height of a mistake: {decimal(scores['mistake_height'])}")
    if "calibration_error" in scores:
        say(f"Calibration error: {percent(scores['calibration_error'])}")
    _show_novelty(scores)
    if answers := scores.get("decisions"):
        rows, leaves = count(answers["rows"], "row"), percent(answers["leaf_share"])
        say(f"\nAnswers at a threshold of {answers['threshold']:.4g}, on {rows} of known classes")
        say(f"Right, counting ancestors: {percent(answers['accuracy'])}")
        say(f"Mean depth: {decimal(answers['mean_depth'])} ({leaves} are leaves)")


def _show_average_precision(scores: dict[str, Any]) -> None:
    means = scores["mean_ap_by_definition"]
    rows = [
        [name, f"{result['rows']:,}", *map(percent, result["ap"].values())]
        for name, result in scores["classes"].items()
    ]
    rows.append(["(mean)", "", *map(percent, means.values())])
    show_table(["class", "positives", *(f"{name} AP" for name in means)], rows, "lrrrr")
    mean, definition = percent(scores["mean_ap"]), scores["ap_definition"]
    say(f"\nMean AP ({definition}): {mean} on {count(scores['rows'], 'row')}")
    precision, recall = (percent(scores["decisions"][s]) for s in ("precision", "recall"))
    say(f"Of the concepts that predict gives: precision {precision}, recall {recall}")


def _show_accuracies(header: list[str], results: dict[str, Any] | None) -> None:
    """Print a table whose middle columns are counts, named as in `results`."""
    if results:
        rows = [
            [name, *(f"{result[key]:,}" for key in header[1:-1]), percent(result["accuracy"])]
            for name, result in results.items()
        ]
        show_table(header, rows, "l" + "r" * (len(header) - 1))
        say()


def _show_novelty(scores: dict[str, Any]) -> None:
    flagged = scores.get("flagged_unknown")
    kinds = {
        "known": ("Known classes", scores["rows"] - scores["unseen_rows"]),
        "unseen": ("Labels never seen", scores["unseen_rows"]),
        "background": ("Background", scores["background_rows"]),
    }
    for kind, (title, rows) in kinds.items():
        if rows and flagged:
            say(f"{title}: {count(rows, 'row')}, {percent(flagged[kind])} flagged unknown")
        elif rows and kind != "known":
            say(f"{title}: {count(rows, 'row')}")
