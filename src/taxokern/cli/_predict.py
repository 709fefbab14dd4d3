"""`taxokern predict`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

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
    if scores and not (hasattr(model, "decision_function") or hasattr(model, "predict_proba")):
        raise ValueError(
            f"{model_file} picks one class and gives no scores. Leave --scores out, or fit the "
            "model with --rule soft."
        )
    dataset = read_for(model, data, label_column, split=split, labelled=False)
    check_table_output(output, [model_file, *data, split, *image_paths(dataset)])

    with counting_unreadable():
        predictions = predict_in_batches(model, dataset.X)
    frame = _table(predictions, scores, lists=is_jsonl(output)).reindex(range(len(dataset.items)))
    frame.insert(0, "item", dataset.items)
    if image_paths(dataset):
        frame["error"] = [predictions.errors.get(row) for row in frame.index]
    write_table(frame, output)


def _table(predictions: "Predictions", scores: bool, lists: bool) -> "pd.DataFrame":
    """One row for each item that could be read, indexed by its position in the input."""
    import numpy as np
    import pandas as pd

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
    if scores:
        for name, values in zip(predictions.classes, predictions.scores.T, strict=True):
            columns[f"score:{name}"] = values
    return pd.DataFrame(columns, index=predictions.rows)
