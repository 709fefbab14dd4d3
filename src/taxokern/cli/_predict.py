"""`taxokern predict`, `similar` and `evaluate`. Scripts parse the lines that hold figures."""

import json
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from taxokern._messages import count
from taxokern._progress import shown_by
from taxokern.cli import _flags as flags
from taxokern.cli._console import (
    data_name,
    decimal,
    notify,
    percent,
    say,
    show_table,
    write_page,
    write_table,
)
from taxokern.cli._scores import (
    show_accuracy_intervals,
    show_class_scores,
    show_groups,
    show_outcome_scores,
)
from taxokern.workflows._internal import Options

_COLUMNS = flags.option(
    "--columns", "ranks,exif", "Add a column per rank of the taxonomy, or a photo's date and GPS."
)
_GALLERY = flags.option(
    "--report", "FILE.html", "Also write a gallery by answer, with estimated counts per class."
)
_POSITIVE = flags.option("--positive", "CLASS", "Of two classes, the one to give sensitivity for.")
_SORT_INTO = flags.option(
    "--sort-into", "DIR", "Also copy the photos into a folder per answer. Nothing is replaced."
)


def predict(
    model_file: flags.ModelFile,
    data: flags.Data,
    *,
    output: flags.TableOutput = None,
    scores: Annotated[bool, flags.option("--scores", None, "Add a score per class.")] = False,
    rank: Annotated[
        int | None, flags.option("--rank", "N", "Only list the N best rows per class.", min=1)
    ] = None,
    columns: Annotated[list[str] | None, _COLUMNS] = None,
    report: Annotated[Path | None, _GALLERY] = None,
    sort_into: Annotated[Path | None, _SORT_INTO] = None,
    options: Annotated[
        Options, flags.offer("decisions reading images run", without=flags.UNLABELLED)
    ],
) -> None:
    """Predict the labels, measurements or survival of new images or rows."""
    from taxokern.workflows._internal import Extras, predict_rows

    extras = Extras(columns or (), report, sort_into)
    tables, handover = predict_rows(model_file, data, options, scores, rank, output, extras)
    # A progress bar would be drawn over the rows on a terminal.
    on_screen = output is None and not rank and sys.stdout.isatty()
    with shown_by(lambda items, *_: items) if on_screen else nullcontext(), closing(tables):
        write_table(tables, output)
    if sorter := handover.sorter:
        n_old = sum(map(len, sorter.copies.values())) - sorter.n_made
        made, folders = count(sorter.n_made, "photo"), count(len(sorter.copies), "folder")
        already = f", and found {n_old:,} there already" if n_old else ""
        notify(f"Copied {made} into {folders} of {sort_into}{already}.")
    if handover.gallery and report:
        from taxokern.report._internal import write_gallery

        title = f"{model_file.name} on {data_name(data, options)}"
        write_gallery(handover.gallery, report, title, options.run.jobs)
        notify(f"Wrote {report}.")


def similar(
    model_file: flags.ModelFile,
    query: Annotated[
        list[str], typer.Argument(metavar="QUERY", help="Images, folders, tables or .npz archives.")
    ],
    *,
    output: flags.TableOutput = None,
    at: Annotated[
        str | None, flags.option("--at", "NODE", "Search only below this node, using its metric.")
    ] = None,
    n: Annotated[
        int, flags.option("-n --neighbors", "N", "How many to list per query.", min=1)
    ] = 5,
    options: Annotated[Options, flags.offer("reading images run", without=flags.LOCAL)],
) -> None:
    """List the training images or rows that are nearest to each query."""
    from taxokern.workflows._internal import find_similar

    write_table([find_similar(model_file, query, options, n, at, output)], output)


def evaluate(
    model_file: flags.ModelFile,
    data: flags.Data,
    *,
    as_json: flags.Json = False,
    report: flags.Report = None,
    positive: Annotated[str | None, _POSITIVE] = None,
    options: Annotated[
        Options, flags.offer("decisions reading images run", without=f"{flags.FROM_MODEL} times")
    ],
) -> None:
    """Score a model on labelled test data."""
    from taxokern.workflows._internal import evaluate_model

    result = evaluate_model(model_file, data, options, report, positive)
    if as_json:
        print(json.dumps(_joined(result.scores, result._matrix_scores), allow_nan=False))
    elif result._task.name != "classification":
        show_outcome_scores(result.scores, "Scores")
    elif result._task.multilabel:
        _show_average_precision(result.scores)
        show_class_scores(result.scores, None)
        show_groups(result.scores)
    else:
        _show_accuracy(result.scores)
        if result._matrix_scores:
            say()
            _show_average_precision(result._matrix_scores)
    title = f"{model_file.name} on {data_name(data, options)}"
    write_page(result, report, title, options.run.jobs)


def _joined(scores: dict[str, Any], matrix_scores: dict[str, Any] | None) -> dict[str, Any]:
    """Return both kinds of score. A shared key is the multi-label one, unless it has intervals."""
    if matrix_scores is None:
        return scores
    classes = {
        name: scores["classes"].get(name, {}) | result
        for name, result in matrix_scores["classes"].items()
    }
    decisions = (scores.get("decisions") or {}) | matrix_scores["decisions"]
    named = {name: scores[name] for name in ["intervals", *scores["intervals"]]}
    return scores | matrix_scores | named | {"classes": classes, "decisions": decisions}


def _show_accuracy(scores: dict[str, Any]) -> None:
    _show_accuracies(["class", "rows", "accuracy"], scores["classes"])
    _show_accuracies(["node", "rows", "right child"], scores.get("nodes"))
    by_size = scores.get("accuracy_by_class_size")
    _show_accuracies(["training rows", "classes", "rows", "accuracy"], by_size)
    say(f"Accuracy: {percent(scores['accuracy'])} on {count(scores['rows'], 'row')}")
    say(f"Balanced accuracy (the mean over classes): {percent(scores['balanced_accuracy'])}")
    show_accuracy_intervals(scores)
    show_class_scores(scores, scores["positive_class"])
    show_groups(scores)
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
        threshold = answers["threshold"]
        rule = "above the leaves" if threshold is None else f"at a threshold of {threshold:.4g}"
        say(f"\nAnswers {rule}, on {rows} of known classes")
        say(f"Right, counting ancestors: {percent(answers['accuracy'])}")
        say(f"Mean depth: {decimal(answers['mean_depth'])} ({leaves} are leaves)")
    if answers or len(scores.get("by_depth", ())) > 1:
        _show_depths(scores["by_depth"])


def _show_depths(depths: list[dict[str, Any]]) -> None:
    rows = [
        [
            f"{at['depth']} {at['rank'] or ''}".strip(),
            f"{at['rows']:,}",
            *(percent(at["coverage"]), percent(at["precision"])),
        ]
        for at in depths
    ]
    say()
    show_table(["depth", "rows", "coverage", "precision"], rows, "lrrr")
    say("Coverage: the answers that go this deep. Precision: those of them that are right there.")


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
    if scores["unseen_rows"] and scores["known_accuracy"] is not None:
        say(f"Right among the rows of known classes: {percent(scores['known_accuracy'])}")
    if scores["unseen_rows"] and flagged:
        share = percent(scores["open_set_accuracy"])
        say(f"Right among all rows, if only labels never seen should be flagged: {share}")
