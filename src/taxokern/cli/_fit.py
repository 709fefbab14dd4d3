"""`taxokern fit`"""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern._messages import listed
from taxokern.cli import _mkl, _tom
from taxokern.cli import _options as options
from taxokern.cli._codebooks import stamps
from taxokern.cli._console import count, notify, say, show_table
from taxokern.cli._outputs import check_output
from taxokern.cli._trees import TreeSource, classes_of
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    from taxokern.datasets import Dataset
    from taxokern.features import AttributeFeatures
    from taxokern.model import Model


class Method(StrEnum):
    mkl = "mkl"
    tom = "tom"
    forest = "forest"


def fit(
    data: options.Data,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="The model file to write.")
    ],
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    groups: options.Groups = None,
    id_column: options.IdColumn = None,
    drop: options.Drop = None,
    transpose: options.Transpose = False,
    precomputed: options.Precomputed = False,
    features: options.FeatureSet = "fast",
    method: Annotated[
        Method,
        typer.Option("--method", help="Multiple kernel learning, a tree of metrics, or both."),
    ] = Method.mkl,
    taxonomies: Annotated[
        list[str] | None,
        typer.Option(
            "--taxonomy",
            metavar="FILE|wordnet|folders|learn",
            help="The tree of the classes. A forest takes several.",
        ),
    ] = None,
    background: Annotated[
        list[str] | None,
        typer.Option(
            "--background", metavar="CLASS", help="A label for rows that are none of the classes."
        ),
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
        typer.Option("--cv", metavar="N", min=2, help="Folds. Default: 3, or 4 for tom."),
    ] = None,
    metric: Annotated[
        _tom.Metric | None,
        typer.Option("--metric", help="tom: full (the default), or diagonal to select features."),
    ] = None,
    rule: Annotated[
        _tom.Rule | None,
        typer.Option("--rule", help="tom: soft votes (the default), or the paper's descent."),
    ] = None,
    ps: options.Norms = None,
    Cs: options.Costs = None,
    kernels: options.Kernels = None,
    scales: options.Scales = None,
    memory: options.Memory = None,
    landmarks: Annotated[
        int | None,
        typer.Option(
            "--landmarks", metavar="N", min=2, help="mkl, forest: approximate kernels from N rows."
        ),
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Train a model, and show which views or features it relies on."""
    from taxokern._memory import budget_bytes
    from taxokern.cli._inputs import (
        counting_unreadable,
        describe_backbones,
        extraction,
        image_paths,
        read_kernels,
    )
    from taxokern.datasets import read_dataset
    from taxokern.features import ImageFeatures
    from taxokern.features._internal import extractors_for
    from taxokern.mkl import MKLClassifierCV
    from taxokern.model import KernelForest, Model, save

    settings: dict[str, Any] = {"random_state": seed, "n_jobs": jobs} | ({"cv": cv} if cv else {})
    learner: Any
    if precomputed:
        of_features: dict[str, object] = {"--attributes": attributes, "--landmarks": landmarks}
        of_features[f"--method {method}"] = None if method == Method.mkl else method
        options.refuse(of_features, options.NEEDS_FEATURES)
        settings["views"] = "precomputed"
    if method != Method.mkl:
        options.refuse({"--kernel": kernels, "--scale": scales}, "applies only to --method mkl")
    if method == Method.tom:
        no_budget = "is not offered for --method tom: a tree of metrics cannot keep to a budget"
        options.refuse({"--memory": memory}, no_budget)
        of_mkl = {"-p": ps, "-C": Cs, "--background": background, "--landmarks": landmarks}
        options.refuse(of_mkl, "applies only to --method mkl or forest")
        learner = _tom.build_learner(metric, rule, **settings)
    else:
        options.refuse({"--metric": metric, "--rule": rule}, "applies only to --method tom")
        kind = KernelForest if method == Method.forest else MKLClassifierCV
        settings |= _mkl.parameters(ps, Cs, kernels, scales)
        budget_bytes(memory)  # a wrong size fails before the data are read
        learner = kind(background=background, max_memory=memory, landmarks=landmarks, **settings)
    source = TreeSource(taxonomies or [], ranks, senses, unmatched, background or [])
    if len(source.names) > 1 and method != Method.forest:
        raise InputError("Only --method forest takes several taxonomies. Give --taxonomy once.")
    extractors_for(features)  # a wrong name fails before the data are read
    run = extraction(jobs, strict, device, cache, no_cache)
    extractor = ImageFeatures(features, random_state=seed, **run)

    reading = options.for_tables(label_column, groups, id_column, drop, transpose)
    if precomputed:
        dataset, reading["kernel_ids"] = read_kernels(
            data, settings, labels=labels, split=split, **reading
        )
    else:
        dataset = read_dataset(data, labels=labels, split=split, **reading)
    images = image_paths(dataset)
    files = [labels, split, *source.names, senses, attributes, features, *features.split("+")]
    check_output(output, [*data, *files, *images])
    _show_classes(dataset, "image" if images else "row")
    if method != Method.mkl:
        _require_one_label_a_row(dataset, f"--method {method}")
    if "learn" in source.names:
        _require_one_label_a_row(dataset, "--taxonomy learn")
    if background:
        _check_background(dataset, background)
    describer = _attribute_features(attributes, dataset, seed, jobs) if attributes else None
    trees = source.for_dataset(dataset, beside=output)

    model = Model(
        learner,
        features=extractor if images else None,
        attributes=describer,
        taxonomy=trees if len(trees) > 1 else next(iter(trees), None),
        metadata=reading | {"codebooks": stamps(data)},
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
    if "learn" in source.names:
        _show_learned_tree(model, source.names.index("learn"), output)
    if method == Method.tom:
        _tom.show_nodes(model)
    else:
        fitted = model.learner_.learner_ if method == Method.forest else model.learner_
        _show_approximation(fitted.n_landmarks_)
        _mkl.show_reliance(fitted)


def _show_approximation(landmarks: int | None) -> None:
    how = "exact" if landmarks is None else f"approximated from {landmarks:,} landmark rows"
    say(f"The kernels are {how}.\n")


def _show_learned_tree(model: "Model", place: int, model_file: Path) -> None:
    from taxokern.model._internal import as_list

    say(f"The learned taxonomy\n{as_list(model.learner_.taxonomy)[place]}")
    if not place:
        export = shlex.join(["taxokern", "taxonomy", str(model_file), "-o", "tree.txt"])
        say(f"To edit it, run `{export}`, and fit again with --taxonomy tree.txt.")
    say()


def _check_background(dataset: "Dataset", background: list[str]) -> None:
    _require_one_label_a_row(dataset, "--background")
    labels = classes_of(dataset).tolist()
    if absent := [label for label in background if label not in labels]:
        raise InputError(
            f"--background: no row is labelled {listed(absent)}. The labels are {listed(labels)}."
        )
    if len(set(labels) - set(background)) < 2:
        raise InputError("Training needs two classes besides the background. Add another class.")


def _require_one_label_a_row(dataset: "Dataset", option: str) -> None:
    if dataset.y is not None and dataset.y.ndim == 2:
        raise InputError(
            f"{option} needs one label a row, but these data have several concepts a row. "
            f"Leave {option} out, or give one label a row."
        )


def _attribute_features(
    path: Path, dataset: "Dataset", seed: int, jobs: int
) -> "AttributeFeatures":
    """The transformer for the table in `path`, which is checked against the labels."""
    from taxokern.features import AttributeFeatures
    from taxokern.features._internal import attributes_of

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
        raise InputError(
            "Training needs at least two classes. Add rows of another class, or give the labels "
            "with --labels."
        )
    if len(sizes) == len(dataset) and kind == "label":
        notify(f"Notice: every {unit} has a label of its own. Are the labels ids?")
