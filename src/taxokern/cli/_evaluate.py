"""`taxokern evaluate`"""

import json
from typing import Annotated

import typer

from taxokern.cli import _deciding as deciding
from taxokern.cli import _options as options
from taxokern.cli._report import show_accuracy, show_average_precision


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    choose: deciding.Choose = None,
    min_confidence: deciding.MinConfidence = None,
    target_accuracy: deciding.TargetAccuracy = None,
    unknown_rate: deciding.UnknownRate = None,
    top: deciding.Top = None,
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
    from taxokern.evaluation._hierarchy import TreeScores
    from taxokern.evaluation._summary import summarize
    from taxokern.model._copies import count_trained_on
    from taxokern.model._predictions import predict_in_batches

    model = load_model(model_file, extraction(jobs, strict, device, cache, no_cache))
    asked = deciding.given(choose, min_confidence, target_accuracy, unknown_rate, top)
    policy = deciding.policy_for(model, model_file, asked)
    dataset = read_for(model, data, label_column, labels=labels, split=split)
    trained_on = None
    if model.image_hashes_ is not None and (images := image_paths(dataset)):
        trained_on = count_trained_on(model.image_hashes_, images, jobs)
    tree_scores = TreeScores(model, dataset.y) if TreeScores.apply_to(model, dataset.y) else None
    with counting_unreadable():
        predictions = predict_in_batches(
            model, dataset.X, policy, tree_scores.visit if tree_scores else None
        )
    if not len(predictions.rows):
        raise ValueError(f"No image of {', '.join(data)} can be read, so none can be scored.")
    summary = summarize(model, predictions, dataset.y, dataset.ap_definition, policy)
    if tree_scores:
        summary |= tree_scores.summarize(predictions)
    if as_json:
        summary |= {"skipped": len(predictions.errors), "in_training": trained_on}
        print(json.dumps(summary, allow_nan=False))
    elif "accuracy" in summary:
        show_accuracy(summary)
    else:
        show_average_precision(summary)
