"""`taxokern fit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern.cli import _options as options
from taxokern.cli._codebooks import stamps
from taxokern.cli._console import count, notify, say, show_table
from taxokern.cli._mkl import build_learner, show_reliance
from taxokern.cli._outputs import check_output

if TYPE_CHECKING:
    from taxokern.datasets import Dataset


def _repeatable(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


def fit(
    data: options.Data,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="The model file to write.")
    ],
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    groups: Annotated[
        str | None,
        typer.Option("--groups", metavar="COLUMN", help="Keep each group's rows in one fold."),
    ] = None,
    features: options.FeatureSet = "fast",
    ps: Annotated[
        list[str] | None, _repeatable("-p", "P,...", "Norms to try, such as 1,4/3,2,inf.")
    ] = None,
    Cs: Annotated[
        list[str] | None, _repeatable("-C", "C,...", "SVM costs to try, such as 0.1,1,10.")
    ] = None,
    cv: Annotated[
        int, typer.Option("--cv", metavar="N", min=2, help="Folds for choosing p and C.")
    ] = 3,
    kernels: Annotated[
        list[str] | None,
        _repeatable("--kernel", "[VIEW=]NAME", "auto, chi2, gaussian, linear or intersection."),
    ] = None,
    scales: Annotated[
        list[str] | None, _repeatable("--scale", "[VIEW=]NAME", "auto, none, standard, l1 or l2.")
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    strict: options.Strict = False,
) -> None:
    """Train a model, and show which views each class relies on."""
    from taxokern.cli._inputs import counting_unreadable, image_paths, on_error
    from taxokern.datasets import read_dataset
    from taxokern.features import ImageFeatures
    from taxokern.model import Model, save

    learner = build_learner(
        ps or [], Cs or [], kernels or [], scales or [], cv=cv, random_state=seed, n_jobs=jobs
    )
    label_column = label_column or "label"
    dataset = read_dataset(
        data, labels=labels, split=split, label_column=label_column, groups=groups
    )
    images = image_paths(dataset)
    check_output(output, [*data, labels, split, *images])
    _show_classes(dataset, "image" if images else "row")

    extractor = ImageFeatures(features, on_error=on_error(strict), random_state=seed, n_jobs=jobs)
    model = Model(
        learner,
        features=extractor if images else None,
        metadata={"label_column": label_column, "groups": groups, "codebooks": stamps(data)},
    )
    with counting_unreadable():
        model.fit(dataset.X, dataset.y, groups=dataset.groups)
    if model.features_ is not None:
        # Whoever loads the model must not get a guess for an image that was never read.
        model.features_.set_params(on_error="raise")
    save(model, output)
    notify(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
    show_reliance(model.learner_)


def _show_classes(dataset: "Dataset", unit: str) -> None:
    import pandas as pd

    y = dataset.y
    sizes = (
        (y == 1).sum() if isinstance(y, pd.DataFrame) else pd.Series(y).value_counts().sort_index()
    )
    kind = "concept" if isinstance(y, pd.DataFrame) else "label"
    say(f"{count(len(dataset.items), unit)}, {count(len(sizes), kind)}")
    show_table(["class", f"{unit}s"], [[str(name), f"{n:,}"] for name, n in sizes.items()], "lr")
    say()
    if len(sizes) < 2 and kind == "label":
        raise ValueError("Training needs at least two classes. Add rows of another class.")
