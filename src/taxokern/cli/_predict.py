"""`taxokern predict`"""

import sys
from collections.abc import Generator, Iterable
from contextlib import closing, nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern._messages import tallied
from taxokern._progress import shown_by
from taxokern.cli import _deciding as deciding
from taxokern.cli import _options as options
from taxokern.cli._outputs import check_table_output, is_jsonl, write_parts
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    import pandas as pd

    from taxokern.model._internal import Predictions


def predict(
    model_file: options.ModelFile,
    data: options.Data,
    output: options.TableOutput = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    drop: options.Drop = None,
    choose: deciding.Choose = None,
    min_confidence: deciding.MinConfidence = None,
    target_accuracy: deciding.TargetAccuracy = None,
    unknown_rate: deciding.UnknownRate = None,
    top: deciding.Top = None,
    rank: Annotated[
        int | None,
        typer.Option("--rank", metavar="N", min=1, help="List the N best items for each concept."),
    ] = None,
    scores: Annotated[
        bool, typer.Option("--scores", help="Add a column score:NAME for each class.")
    ] = False,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Label new images or rows."""
    from taxokern.cli._inputs import (
        batches_for,
        counting_unreadable,
        extraction,
        image_paths,
        load_model,
    )
    from taxokern.model._internal import predict_stream

    model = load_model(model_file, extraction(jobs, strict, device, cache, no_cache))
    asked = deciding.given(choose, min_confidence, target_accuracy, unknown_rate, top)
    if rank:
        options.refuse(asked | {"--scores": scores or None}, "does not go with --rank")
    policy = deciding.policy_for(model, model_file, asked)
    has_scores = hasattr(model, "decision_function") or hasattr(model, "predict_proba")
    if (scores or rank) and not has_scores:
        raise InputError(
            f"{model_file} picks one class and gives no scores. Leave "
            f"{'--rank' if rank else '--scores'} out, or fit the model with --rule soft."
        )
    datasets = batches_for(model, data, label_column, split=split, id_column=id_column, drop=drop)

    def frames() -> Generator["pd.DataFrame", None, None]:
        with counting_unreadable(), tallied():
            first = next(datasets)
            images = image_paths(first)
            check_table_output(output, images)
            batches = predict_stream(model, chain([first], datasets), policy)
            if rank:
                yield _ranking(batches, rank)
                return
            for items, predictions in batches:
                frame = _table(items, predictions, scores, lists=is_jsonl(output))
                if images:
                    frame["error"] = [predictions.errors.get(row) for row in frame.index]
                yield frame

    check_table_output(output, [model_file, *data, split])
    # A bar would be drawn over the rows on a terminal.
    on_screen = output is None and not rank and sys.stdout.isatty()
    bars = shown_by(lambda items, *_: items) if on_screen else nullcontext()
    with bars, closing(frames()) as parts:
        write_parts(parts, output)


def _table(
    items: list[str], predictions: "Predictions", scores: bool, lists: bool
) -> "pd.DataFrame":
    """One row an item, which is empty if the item could not be read."""
    import pandas as pd

    answers = predictions.answers
    columns = _chosen(predictions, lists) if answers is None else _answers(answers)
    if scores:
        for name, values in zip(predictions.classes, predictions.scores.T, strict=True):
            columns[f"score:{name}"] = values
    frame = pd.DataFrame(columns, index=predictions.rows).reindex(range(len(items)))
    frame.insert(0, "item", items)
    if "status" in frame:
        frame["status"] = frame["status"].astype(object).fillna("error")
    return frame


def _answers(answers: "pd.DataFrame") -> dict[str, Any]:
    from taxokern.taxonomy._internal import node_text

    answers = answers.astype({"training_rows": "Int64"})  # stays whole beside empty cells
    for name in answers.filter(regex=r"^(label|leaf|leaf_\d+)$"):
        answers[name] = answers[name].map(node_text)
    return {str(name): column.array for name, column in answers.items()}


def _chosen(predictions: "Predictions", lists: bool) -> dict[str, Any]:
    import numpy as np

    def chosen(values: np.ndarray, cell: str) -> Any:
        """Of each row of `values`, the entries of the predicted classes."""
        if not predictions.multilabel:
            return values[predictions.chosen]
        picked = [row[mask].tolist() for row, mask in zip(values, predictions.chosen, strict=True)]
        return picked if lists else [";".join(map(cell.format, row)) for row in picked]

    columns = {
        "label": chosen(np.broadcast_to(predictions.classes, predictions.chosen.shape), "{}")
    }
    if predictions.probabilities is not None:
        columns["probability"] = chosen(predictions.probabilities, "{:.4f}")
    return columns


def _ranking(batches: Iterable[tuple[list[str], "Predictions"]], n: int) -> "pd.DataFrame":
    """The `n` best items of each concept. Scores order those whose probabilities are equal."""
    import numpy as np
    import pandas as pd

    best: list[np.ndarray] = []  # items, scores and any probabilities, each (n, n_concepts)
    for items, predictions in batches:
        names = np.array(items, dtype=object)[predictions.rows, None]
        new = [np.broadcast_to(names, predictions.scores.shape), predictions.scores]
        new += [] if predictions.probabilities is None else [predictions.probabilities]
        best = [np.concatenate(pair) for pair in zip(best, new, strict=True)] if best else new
        order = np.lexsort([-values for values in best[1:]], axis=0)[:n]
        best = [np.take_along_axis(values, order, axis=0) for values in best]
    concepts, places = np.indices(order.T.shape).reshape(2, -1)
    columns = {
        "concept": predictions.classes[concepts],
        "rank": places + 1,
        "item": best[0][places, concepts],
    }
    if predictions.probabilities is not None:
        columns["probability"] = best[2][places, concepts]
    return pd.DataFrame(columns)
