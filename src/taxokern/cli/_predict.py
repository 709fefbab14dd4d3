"""`taxokern predict`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern.cli import _deciding as deciding
from taxokern.cli import _options as options
from taxokern.cli._outputs import check_table_output, is_jsonl, write_table

if TYPE_CHECKING:
    import pandas as pd

    from taxokern.model._predictions import Predictions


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
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Label new images or rows."""
    from taxokern.cli._inputs import (
        counting_unreadable,
        extraction,
        image_paths,
        load_model,
        read_for,
    )
    from taxokern.model._predictions import predict_in_batches

    model = load_model(model_file, extraction(jobs, strict, device, cache, no_cache))
    asked = deciding.given(choose, min_confidence, target_accuracy, unknown_rate, top)
    if rank:
        options.refuse(asked | {"--scores": scores or None}, "does not go with --rank")
    policy = deciding.policy_for(model, model_file, asked)
    has_scores = hasattr(model, "decision_function") or hasattr(model, "predict_proba")
    if (scores or rank) and not has_scores:
        raise ValueError(
            f"{model_file} picks one class and gives no scores. Leave "
            f"{'--rank' if rank else '--scores'} out, or fit the model with --rule soft."
        )
    dataset = read_for(
        model, data, label_column, split=split, id_column=id_column, drop=drop, labelled=False
    )
    check_table_output(output, [model_file, *data, split, *image_paths(dataset)])

    with counting_unreadable():
        predictions = predict_in_batches(model, dataset.X, policy)
    if rank:
        write_table(_ranking(predictions, dataset.items, rank), output)
        return
    frame = _table(predictions, scores, lists=is_jsonl(output)).reindex(range(len(dataset.items)))
    frame.insert(0, "item", dataset.items)
    if "status" in frame:
        frame["status"] = frame["status"].fillna("error")
    if image_paths(dataset):
        frame["error"] = [predictions.errors.get(row) for row in frame.index]
    write_table(frame, output)


def _table(predictions: "Predictions", scores: bool, lists: bool) -> "pd.DataFrame":
    """One row for each item that could be read, indexed by its position in the input."""
    import pandas as pd

    answers = predictions.answers
    columns = _chosen(predictions, lists) if answers is None else _answers(answers)
    if scores:
        for name, values in zip(predictions.classes, predictions.scores.T, strict=True):
            columns[f"score:{name}"] = values
    return pd.DataFrame(columns, index=predictions.rows)


def _answers(answers: "pd.DataFrame") -> dict[str, Any]:
    from taxokern.taxonomy._names import node_text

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


def _ranking(predictions: "Predictions", items: list[str], n: int) -> "pd.DataFrame":
    """The `n` best items of each concept. Scores order those whose probabilities are equal."""
    import numpy as np
    import pandas as pd

    probabilities = predictions.probabilities
    keys = [-values.T for values in (predictions.scores, probabilities) if values is not None]
    best = np.lexsort(keys)[:, :n]
    concepts, places = np.indices(best.shape).reshape(2, -1)
    columns = {
        "concept": predictions.classes[concepts],
        "rank": places + 1,
        "item": [items[row] for row in predictions.rows[best.ravel()]],
    }
    if probabilities is not None:
        columns["probability"] = probabilities[best.ravel(), concepts]
    return pd.DataFrame(columns)
