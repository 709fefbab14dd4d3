"""`taxokern fit` and `taxokern demo`, and what they print about the data and the models."""

import math
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import notify, percent, say, show_table, write_page
from taxokern.workflows._internal import Options

if TYPE_CHECKING:
    import pandas as pd

    from taxokern.datasets import Dataset
    from taxokern.mkl import MKLClassifierCV
    from taxokern.model import Model
    from taxokern.workflows._internal import Demo

_SHOWN = 3
_LEAST_IMPORTANCE = 0.005
_TARGET = 0.95
_FOLDER = flags.option("-o --output", "DIR", "The folder for the images, models and report.")


def fit(
    data: flags.Data,
    output: Annotated[Path, flags.option("-o --output", "MODEL", "The model file to write.")],
    options: Annotated[Options, flags.offer("reading images taxonomy learner mkl run")],
) -> None:
    """Train a model, and show which views (feature sets) it relies on."""
    from taxokern.workflows._internal import fit_model

    model = fit_model(data, output, options, show_classes)
    show_model(model, output, options.learner.method, options.taxonomy.taxonomy or [])


def show_classes(dataset: "Dataset") -> None:
    """Print the number of rows per class. Scripts parse the first line."""
    from taxokern.workflows._internal import class_sizes, row_noun

    sizes, noun = class_sizes(dataset), row_noun(dataset)
    kind = "concept" if dataset.y is not None and dataset.y.ndim == 2 else "label"
    say(f"{count(len(dataset), noun)}, {count(len(sizes), kind)}")
    show_table(["class", f"{noun}s"], [[str(name), f"{n:,}"] for name, n in sizes.items()], "lr")
    say()
    show_reading(dataset)


def show_reading(dataset: "Dataset") -> None:
    """Print to standard error how the files were read."""
    from taxokern.workflows._internal import describe_reading

    for line in describe_reading(dataset):
        notify(line)


def show_model(model: "Model", path: Path, method: str, taxonomies: list[str]) -> None:
    """Print what the model saved in `path` has learned."""
    from taxokern.model._internal import as_list
    from taxokern.workflows._internal import describe_backbones

    for line in describe_backbones(model.features_):
        say(line + "\n")
    notify(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB).")
    if "learn" in taxonomies:
        say(f"The learned taxonomy\n{as_list(model.learner_.taxonomy)[taxonomies.index('learn')]}")
        if taxonomies[0] == "learn":
            export = _command("taxonomy", path, "-o", "tree.txt")
            say(f"To edit it, run `{export}`, and fit again with --taxonomy tree.txt.")
        say()
    _SHOW_LEARNER[method](model)


def _show_views(mkl: "MKLClassifierCV") -> None:
    """Print, per class and inner node, the views that its held-out predictions need most."""
    from taxokern.taxonomy._internal import node_text

    how = f"approximated from {mkl.n_landmarks_:,} landmark rows" if mkl.n_landmarks_ else "exact"
    say(f"The kernels are {how}.\n")
    names, classes = [node_text(name) for name in mkl.problem_names_], mkl.classes_
    if len(names) < len(classes):
        names = [f"{classes[1]} against {classes[0]}"]
    names[len(classes) :] = [f"{name} (inner)" for name in names[len(classes) :]]
    rows = []
    for k, name in enumerate(names):
        views = _top_views(mkl.view_names_, mkl.view_importances_[k], mkl.kernel_weights_[k])
        rows.append([name, f"{mkl.p_[k]:.4g}", f"{mkl.C_[k]:.3g}", *views[0]])
        rows += [["", "", "", *view] for view in views[1:]]
    say(f"Views that each class{' and inner node' * (len(names) > len(classes))} relies on")
    show_table(["class", "p", "C", "view", "importance", "weight"], rows, "lrrlrr")
    say("Importance: the rise in held-out log loss without the view, relative to a blind guess.")


def _top_views(views: list[str], importances: Any, weights: Any) -> list[list[str]]:
    if any(map(math.isnan, importances)):
        return [["(too few rows to tell)", "", ""]]
    ranked = sorted(zip(views, importances, weights, strict=True), key=lambda view: -view[1])
    return [
        [view, f"{importance:.1%}", f"{weight:.2f}"]
        for view, importance, weight in ranked[:_SHOWN]
        if importance >= _LEAST_IMPORTANCE
    ] or [["(no single view matters)", "", ""]]


def _show_nodes(model: "Model") -> None:
    """Print, per inner node, how well its children are told apart, and by what."""
    from taxokern.taxonomy._internal import node_text

    tom = model.learner_
    view_weights = tom.view_weights()
    # The components of an image's views have no meaning of their own; attributes do.
    by_feature = model.features_ is None or model.attributes_ is not None
    by_view = view_weights.shape[1] > 1 or not by_feature
    selects = tom.metric == "diagonal"

    rows = []
    for node, (_, views) in zip(view_weights.index, view_weights.iterrows(), strict=True):
        features = tom.selected_features(node)
        row = {
            "node": node_text(node),
            "children": f"{len(tom.taxonomy_.children(node)):,}",
            "accuracy": percent(tom.validation_accuracy_.get(node)),
        }
        if selects:
            row["selected"] = f"{len(features):,} of {len(tom.feature_names_):,}"
        if by_view:
            row["views"] = _largest(views)
        if by_feature:
            row["features"] = _largest(features)
        rows.append(row)
    align = "lrr" + "r" * selects + "l" * (by_view + by_feature)
    say("What tells each node's children apart")
    show_table(list(rows[0]), [list(row.values()) for row in rows], align)
    say("Accuracy: how often the node picks the right child, on the rows that it was tuned on.")
    note = "" if selects else " A full metric uses the others too; --metric diagonal drops them."
    say(f"Shown: the {_SHOWN} that contribute most to the node's distances.{note}")


def _largest(weights: "pd.Series") -> str:
    fractions = (weights[weights > 0] / weights.sum()).nlargest(_SHOWN)
    return ", ".join(f"{name} {percent(value)}" for name, value in fractions.items()) or "(none)"


_SHOW_LEARNER: dict[str, Callable[["Model"], None]] = {
    "mkl": lambda model: _show_views(model.learner_),
    "forest": lambda model: _show_views(model.learner_.learner_),
    "tom": _show_nodes,
}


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
    show_model(steps.fit_mkl(model_file, show_classes), model_file, "mkl", [])
    say("\n$ " + _command(*training, "--method", "tom", "--metric", "diagonal", "-o", tom_file))
    show_model(tom := steps.fit_tree_of_metrics(tom_file), tom_file, "tom", [])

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
