"""`taxokern fit` and `taxokern demo`, and what they print about the data and the models."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import data_name, notify, percent, say, show_table, write_page
from taxokern.cli._explain import show_top_features
from taxokern.cli._gene_sets import show_top_sets
from taxokern.cli._learned import show_learned
from taxokern.cli._names import show_names
from taxokern.cli._performance import show_performance
from taxokern.exceptions import InputError
from taxokern.workflows._internal import Options

if TYPE_CHECKING:
    from taxokern.datasets import Dataset
    from taxokern.model import Model
    from taxokern.workflows._internal import Demo

_MOST_CLASSES = 20  # that are listed without --verbose
_TARGET = 0.95
_BETTER_FEATURES = (
    "Features: fast, which needs no download. On ordinary photos, --features dinov2 is far more "
    "accurate."
)
_VERBOSE = flags.option("-v --verbose", None, "List every class, with the views that it relies on.")
_REPORT = flags.option("--report", "FILE.html", "Also write an HTML report on the held-out rows.")
_FOLDER = flags.option("-o --output", "DIR", "The folder for the images, models and report.")


def fit(
    context: typer.Context,
    data: flags.Data,
    output: Annotated[Path, flags.option("-o --output", "MODEL", "The model file to write.")],
    *,
    verbose: Annotated[bool, _VERBOSE] = False,
    report: Annotated[Path | None, _REPORT] = None,
    options: Annotated[Options, flags.offer("reading images taxonomy learner mkl run")],
) -> None:
    """Train a model, and show how well it does and which views (feature sets) it relies on."""
    from taxokern.model._internal import NAME_FEATURES
    from taxokern.workflows._internal import check_report, fit_model, next_steps, row_noun

    check_report(report, [*data, *options.files()])
    if report and report.resolve() == output.resolve():
        raise InputError("--report and -o name the same file. Change one.", option="--report")
    source = context.get_parameter_source("features")
    if options.learner.names and source is not None and source.name == "DEFAULT":
        options = replace(options, images=replace(options.images, features=NAME_FEATURES))
    steps = []

    def on_read(dataset: "Dataset") -> None:
        show_classes(dataset, verbose)
        if row_noun(dataset) == "image" and options.images.features == "fast":
            notify(_BETTER_FEATURES)
        steps.extend(next_steps(data, output, options, dataset))

    model = fit_model(data, output, options, on_read)
    show_model(model, output, options.taxonomy.taxonomy or [], verbose)
    write_page(model, report, f"{output.name} on {data_name(data, options)}")
    for purpose, words in steps:
        say(f"\n{purpose}:\n  {_command(*words)}")


def show_classes(dataset: "Dataset", verbose: bool = False) -> None:
    """Print the number of rows per class. Scripts parse the first line."""
    from taxokern.workflows._internal import class_sizes, describe_outcomes, row_noun

    if dataset._task != "classification":
        say(describe_outcomes(dataset) + "\n")
        show_reading(dataset)
        return
    sizes, noun = class_sizes(dataset), row_noun(dataset)
    kind = "concept" if dataset.y is not None and dataset.y.ndim == 2 else "label"
    say(f"{count(len(dataset), noun)}, {count(len(sizes), kind)}")
    if 0 < len(sizes) <= (len(sizes) if verbose else _MOST_CLASSES):
        rows = [[str(name), f"{n:,}"] for name, n in sizes.items()]
        show_table(["class", f"{noun}s"], rows, "lr")
    elif len(sizes):
        say(
            f"The smallest class has {count(sizes.min(), noun)} ({sizes.idxmin()}), the median "
            f"{sizes.median():,.0f}, and the largest {sizes.max():,} ({sizes.idxmax()})."
        )
    say()
    show_reading(dataset)


def show_reading(dataset: "Dataset") -> None:
    """Print to standard error how the files were read."""
    from taxokern.workflows._internal import describe_reading

    for line in describe_reading(dataset):
        notify(line)


def show_model(model: "Model", path: Path, taxonomies: list[str], verbose: bool = False) -> None:
    """Print what the model saved in `path` has learned, and how well."""
    from taxokern._memory import size_text
    from taxokern.model._internal import NamedClassifier, as_list
    from taxokern.workflows._internal import describe_backbones

    for line in describe_backbones(model.features_):
        say(line + "\n")
    notify(f"Wrote {path} ({size_text(path.stat().st_size)}).")
    if "learn" in taxonomies:
        tree = as_list(model.learner_.taxonomy)[taxonomies.index("learn")]
        is_shown = verbose or len(model.classes_) <= _MOST_CLASSES
        say(f"The learned taxonomy\n{tree}" if is_shown else "A taxonomy was learned.")
        if taxonomies[0] == "learn":
            export = _command("taxonomy", path, "-o", "tree.txt")
            say(f"To edit it, run `{export}`, and fit again with --taxonomy tree.txt.")
        say()
    if isinstance(model.learner_, NamedClassifier):
        show_names(model.learner_)
        if model.learner_.learner_ is None:
            return
        say()
    show_learned(model, verbose)
    show_top_sets(model)
    say()
    show_top_features(model)
    show_performance(model, learned_taxonomy="learn" in taxonomies)


def demo(
    *,
    output: Annotated[Path, _FOLDER] = Path("taxokern-demo"),
    options: Annotated[Options, flags.offer("run", without="seed scheduler")],
) -> None:
    """Try taxokern: train and compare four methods on built-in images."""
    from taxokern.workflows._internal import Demo

    say("The images are a sample of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence).")
    steps = Demo(output, options)
    images, model_file, tom_file = steps.images, output / "model.tk", output / "tom.tk"
    training = ("fit", images, "--split", "train", "--taxonomy", steps.taxonomy_file)
    say("\n$ " + _command(*training, "-o", model_file))
    show_model(steps.fit_mkl(model_file, show_classes), model_file, [])
    say("\n$ " + _command(*training, "--method", "tom", "--metric", "diagonal", "-o", tom_file))
    show_model(tom := steps.fit_tree_of_metrics(tom_file), tom_file, [])

    scores = steps.compare(tom)
    rows = [[str(name), *map(percent, row)] for name, row in scores.iterrows()]
    say(f"\nOn {count(len(steps.test), 'held-out image')}")
    show_table(["method", *scores.columns], rows, "lrrr")
    _show_coarse_answers(steps)
    report = output / "report.html"
    write_page(steps.evaluate(), report, "Fashion-MNIST: the taxokern demo", options.run.jobs)
    say(f"\nOpen {report} in a browser for MKL's scores, weights and mistakes.")

    careful, answers = ("--target-accuracy", str(_TARGET)), output / "predictions.csv"
    say("\nTry next:")
    say("  " + _command("similar", tom_file, steps.test.items[0]))
    say("  " + _command("evaluate", model_file, images, "--split", "test"))
    say("  " + _command("predict", model_file, images / "test", *careful, "-o", answers))
    say("  " + _command("fit", "FOLDER_OF_CLASS_FOLDERS", "-o", "model.tk"))


def _command(*words: str | Path) -> str:
    return shlex.join(["taxokern", *map(str, words)])


def _show_coarse_answers(steps: "Demo") -> None:
    """Print how often MKL is right if it may name an inner node, and an image where it does."""
    from taxokern.taxonomy._internal import node_text

    scores = steps.evaluate(_TARGET).scores["decisions"]
    say(
        f"\nWith --target-accuracy {_TARGET}, MKL names a group when it is unsure: "
        f"{percent(scores['accuracy'])} of its answers are right, "
        f"and {percent(scores['leaf_share'])} name one class."
    )
    answers = steps.model.decide(steps.X_test, target_accuracy=_TARGET)
    answers["item"] = steps.test.items
    for _, row in answers[answers["status"] == "coarse"].nsmallest(1, "training_rows").iterrows():
        say(
            f'  {row["item"]}: "{node_text(row["label"])}" ({percent(row["probability"])}), '
            f"perhaps {row['leaf']} ({percent(row['leaf_probability'])})"
        )
