"""`taxokern evaluate`"""

import json
from typing import Annotated, Any

import typer

from taxokern.cli import _options as options
from taxokern.cli._console import count, percent, say, show_table


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with scores as fractions.")
    ] = False,
    jobs: options.Jobs = -1,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Score a model on labelled data: accuracy and similarity, or average precision."""
    from taxokern.cli._inputs import (
        counting_unreadable,
        extraction,
        image_paths,
        load_model,
        read_for,
    )
    from taxokern.model._copies import count_trained_on
    from taxokern.model._evaluation import summarize
    from taxokern.model._hierarchy import TreeScores
    from taxokern.model._predictions import predict_in_batches

    model = load_model(model_file, extraction(jobs, strict, device, cache, no_cache))
    dataset = read_for(model, data, label_column, labels=labels, split=split)
    trained_on = None
    if model.image_hashes_ is not None and (images := image_paths(dataset)):
        trained_on = count_trained_on(model.image_hashes_, images, jobs)
    tree_scores = TreeScores(model, dataset.y) if TreeScores.apply_to(model, dataset.y) else None
    with counting_unreadable():
        predictions = predict_in_batches(
            model, dataset.X, tree_scores.visit if tree_scores else None
        )
    if not len(predictions.rows):
        raise ValueError(f"No image of {', '.join(data)} can be read, so none can be scored.")
    summary = summarize(predictions, dataset.y, dataset.ap_definition)
    if tree_scores:
        summary |= tree_scores.summarize(predictions)
    if as_json:
        summary |= {"skipped": len(predictions.errors), "in_training": trained_on}
        print(json.dumps(summary, allow_nan=False))
    elif "accuracy" in summary:
        _show_accuracy(summary)
    else:
        _show_average_precision(summary)


def _show_accuracy(summary: dict[str, Any]) -> None:
    rows = [
        [name, f"{result['rows']:,}", percent(result["accuracy"])]
        for name, result in summary["classes"].items()
    ]
    show_table(["class", "rows", "accuracy"], rows, "lrr")
    if "nodes" in summary:
        rows = [
            [name, f"{result['rows']:,}", percent(result["accuracy"])]
            for name, result in summary["nodes"].items()
        ]
        say()
        show_table(["node", "rows", "right child"], rows, "lrr")
    say(
        f"\nAccuracy: {percent(summary['accuracy'])} on {count(summary['rows'], 'row')} "
        f"(mean over classes: {percent(summary['balanced_accuracy'])})"
    )
    if "semantic_similarity" in summary:
        say(f"Semantic similarity: {percent(summary['semantic_similarity'])}")


def _show_average_precision(summary: dict[str, Any]) -> None:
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
