"""`taxokern fit`"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern.cli import _mkl, _tom
from taxokern.cli import _options as options
from taxokern.cli._codebooks import stamps
from taxokern.cli._console import count, notify, say, show_table
from taxokern.cli._outputs import check_output
from taxokern.cli._trees import TreeSource, classes_of

if TYPE_CHECKING:
    from taxokern.datasets import Dataset
    from taxokern.features import AttributeFeatures


class Method(StrEnum):
    mkl = "mkl"
    tom = "tom"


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
    method: Annotated[
        Method, typer.Option("--method", help="Multiple kernel learning, or a tree of metrics.")
    ] = Method.mkl,
    taxonomy: Annotated[
        str | None,
        typer.Option("--taxonomy", metavar="FILE|wordnet|folders", help="The tree of the classes."),
    ] = None,
    ranks: options.Ranks = None,
    senses: options.Senses = None,
    unmatched: options.Unmatched = None,
    attributes: Annotated[
        Path | None,
        typer.Option(
            "--attributes", metavar="FILE", help="Learn from this table's attributes of each class."
        ),
    ] = None,
    cv: Annotated[
        int | None,
        typer.Option("--cv", metavar="N", min=2, help="Folds. Default: 3 for mkl, 4 for tom."),
    ] = None,
    metric: Annotated[
        _tom.Metric | None,
        typer.Option("--metric", help="tom: full (the default), or diagonal to select features."),
    ] = None,
    rule: Annotated[
        _tom.Rule | None,
        typer.Option("--rule", help="tom: soft votes (the default), or the paper's descent."),
    ] = None,
    ps: Annotated[
        list[str] | None, _repeatable("-p", "P,...", "mkl: norms to try, such as 1,4/3,2,inf.")
    ] = None,
    Cs: Annotated[
        list[str] | None, _repeatable("-C", "C,...", "mkl: SVM costs to try, such as 0.1,1,10.")
    ] = None,
    kernels: Annotated[
        list[str] | None,
        _repeatable(
            "--kernel", "[VIEW=]NAME", "mkl: auto, chi2, gaussian, linear or intersection."
        ),
    ] = None,
    scales: Annotated[
        list[str] | None,
        _repeatable("--scale", "[VIEW=]NAME", "mkl: auto, none, standard, l1 or l2."),
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Train a model, and show which views or features it relies on."""
    from taxokern.cli._inputs import (
        counting_unreadable,
        describe_backbones,
        extraction,
        image_paths,
    )
    from taxokern.datasets import read_dataset
    from taxokern.features import ImageFeatures
    from taxokern.features._extractors import extractors_for
    from taxokern.model import Model, save

    settings = {"random_state": seed, "n_jobs": jobs} | ({"cv": cv} if cv else {})
    learner: Any
    if method == Method.tom:
        mkl_options = {"-p": ps, "-C": Cs, "--kernel": kernels, "--scale": scales}
        options.refuse(mkl_options, "applies only to --method mkl")
        learner = _tom.build_learner(metric, rule, **settings)
    else:
        options.refuse({"--metric": metric, "--rule": rule}, "applies only to --method tom")
        learner = _mkl.build_learner(ps or [], Cs or [], kernels or [], scales or [], **settings)
    source = TreeSource(taxonomy, ranks, senses, unmatched)
    extractors_for(features)  # a wrong name fails before the data are read
    run = extraction(jobs, strict, device, cache, no_cache)
    extractor = ImageFeatures(features, random_state=seed, **run)

    label_column = label_column or "label"
    dataset = read_dataset(
        data, labels=labels, split=split, label_column=label_column, groups=groups
    )
    images = image_paths(dataset)
    files = [labels, split, taxonomy, senses, attributes, features, *features.split("+")]
    check_output(output, [*data, *files, *images])
    _show_classes(dataset, "image" if images else "row")
    if method == Method.tom:
        _require_one_label_a_row(dataset, "--method tom")
    describer = _attribute_features(attributes, dataset, seed, jobs) if attributes else None
    tree = source.for_dataset(dataset, beside=output)

    model = Model(
        learner,
        features=extractor if images else None,
        attributes=describer,
        taxonomy=tree,
        metadata={"label_column": label_column, "groups": groups, "codebooks": stamps(data)},
    )
    with counting_unreadable():
        model.fit(dataset.X, dataset.y, items=dataset.items, groups=dataset.groups)
    if model.features_ is not None:
        # Whoever loads the model must not get a guess for an image that was never read.
        model.features_.set_params(on_error="raise")
        for line in describe_backbones(model.features_):
            say(line + "\n")
    save(model, output)
    notify(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
    if method == Method.tom:
        _tom.show_nodes(model)
    else:
        _mkl.show_reliance(model.learner_)


def _require_one_label_a_row(dataset: "Dataset", option: str) -> None:
    if dataset.y is not None and dataset.y.ndim == 2:
        raise ValueError(
            f"{option} needs one label a row, but these data have several concepts a row. "
            f"Leave {option} out, or give one label a row."
        )


def _attribute_features(
    path: Path, dataset: "Dataset", seed: int, jobs: int
) -> "AttributeFeatures":
    """The transformer for the table in `path`, which is checked against the labels."""
    from taxokern.features import AttributeFeatures
    from taxokern.features._attribute_table import attributes_of

    _require_one_label_a_row(dataset, "--attributes")
    attributes_of(path, classes_of(dataset))
    return AttributeFeatures(path, missing="impute", random_state=seed, n_jobs=jobs)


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
