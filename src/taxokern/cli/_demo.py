"""`taxokern demo`"""

import math
import shlex
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern._progress import track
from taxokern.cli import _options as options
from taxokern.cli._console import count, percent, say, show_table
from taxokern.cli._fit import fit
from taxokern.cli._tom import Metric, build_learner, show_nodes
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    import numpy as np

    from taxokern.datasets import Dataset
    from taxokern.model import Model
    from taxokern.views import Views

_TARGET = 0.95
_TAXONOMY = """\
fashion > clothes > tops > long-sleeved > coat
fashion > clothes > tops > long-sleeved > pullover
fashion > clothes > tops > long-sleeved > shirt
fashion > clothes > tops > t-shirt
fashion > clothes > dress
fashion > clothes > trouser
fashion > footwear > ankle-boot
fashion > footwear > sandal
fashion > footwear > sneaker
fashion > bag
"""


def demo(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Where all files go.")
    ] = Path("taxokern-demo"),
    jobs: options.Jobs = -1,
) -> None:
    """Train and compare four methods on built-in images."""
    from taxokern.datasets import read_dataset
    from taxokern.model import load, save

    images, tree_file = output / "images", output / "clothing.txt"
    model_file, tom_file = output / "model.tk", output / "tom.tk"
    say("The images are a sample of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence).")
    _write_images(_sample(), images)
    if not tree_file.exists():  # an edited tree is used, not replaced
        tree_file.write_text(_TAXONOMY, encoding="utf-8")

    training = ("fit", images, "--split", "train", "--taxonomy", tree_file)
    say("\n$ " + _command(*training, "-o", model_file))
    fit([str(images)], model_file, split="train", taxonomies=[str(tree_file)], jobs=jobs)
    model = load(model_file)
    train, test = (read_dataset([images], split=split) for split in ("train", "test"))
    train.X, test.X = model.views(train.X), model.views(test.X)

    say("\n$ " + _command(*training, "--method", "tom", "--metric", "diagonal", "-o", tom_file))
    tom = _tree_of_metrics(model, train, jobs)
    save(tom, tom_file)
    show_nodes(tom)
    _compare(model, tom, train, test, jobs)
    _show_coarse_answers(model, test)
    _write_page(model, test, output / "report.html", jobs)

    careful, answers = ("--target-accuracy", str(_TARGET)), output / "predictions.csv"
    say("\nTry next:")
    say("  " + _command("similar", tom_file, test.items[0]))
    say("  " + _command("evaluate", model_file, images, "--split", "test"))
    say("  " + _command("predict", model_file, images / "test", *careful, "-o", answers))
    say("  " + _command("fit", "FOLDER_OF_CLASS_FOLDERS", "-o", "model.tk"))


def _command(*words: str | Path) -> str:
    return shlex.join(["taxokern", *map(str, words)])


def _sample() -> dict[str, "np.ndarray"]:
    """The built-in images, by their path below the demo's folder."""
    import numpy as np

    resource = files("taxokern.cli") / "demo_data" / "fashion-mnist.npz"
    with resource.open("rb") as file, np.load(file) as sample:
        return {
            f"{split}/{name}/{number:03}.png": image
            for split in ("train", "test")
            for name, images in zip(sample["classes"], sample[split], strict=True)
            for number, image in enumerate(images)
        }


def _write_images(sample: dict[str, "np.ndarray"], folder: Path) -> None:
    from PIL import Image

    ours = {folder / name for name in sample}
    for path in folder.rglob("[!.]*"):
        if path.is_file() and path not in ours:
            raise InputError(f"{path} is not one of the demo's files. Give -o another folder.")
    for name, image in sample.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)


def _tree_of_metrics(model: "Model", train: "Dataset", jobs: int) -> "Model":
    """What `fit --method tom` gives, without learning the codebooks of `model` a second time."""
    from sklearn.base import clone

    learner = build_learner(Metric.diagonal, None, n_jobs=jobs)
    tom = clone(model).set_params(learner=learner, features=None)
    tom.fit(train.X, train.y, items=train.items)
    tom.features, tom.features_ = model.features, model.features_
    return tom


def _compare(model: "Model", tom: "Model", train: "Dataset", test: "Dataset", jobs: int) -> None:
    """Score both models beside two baselines without a taxonomy, on the same folds as MKL."""
    from sklearn.base import clone

    from taxokern.taxonomy._internal import fit_labels

    X_train, X_test = model.views(train.X), model.views(test.X)
    best = _best_view(X_train, train.y, jobs)

    def baseline(train_views: "Views", test_views: "Views") -> "np.ndarray":
        learner = clone(model.learner_).set_params(ps=[math.inf], taxonomy=None)
        return learner.fit(train_views, train.y).predict(test_views)

    predictions = {
        f"best single view ({best})": baseline(_only(X_train, best), _only(X_test, best)),
        f"average of {len(X_train.view_names)} kernels": baseline(X_train, X_test),
        "lp-norm MKL with the taxonomy": model.predict(X_test),
        "tree of metrics": tom.predict(X_test),
    }
    tree, _ = fit_labels(model.taxonomy_, model.classes_)
    rows = []
    for name, predicted in predictions.items():
        accuracy = (predicted == test.y).mean()
        error = math.sqrt(accuracy * (1 - accuracy) / len(X_test))
        similarity = tree.similarity(predicted, test.y).mean()
        rows.append([name, *map(percent, (accuracy, error, similarity))])
    say(f"\nOn {count(len(X_test), 'held-out image')}")
    show_table(["method", "accuracy", "standard error", "semantic similarity"], rows, "lrrr")


def _show_coarse_answers(model: "Model", test: "Dataset") -> None:
    """How often MKL is right if it may name a group, and an image where it does."""
    from taxokern.evaluation._internal import summarize
    from taxokern.model._internal import predict_in_batches
    from taxokern.selection._internal import Policy
    from taxokern.taxonomy._internal import node_text

    policy = Policy(target_accuracy=_TARGET)
    predictions = predict_in_batches(model, test.X, policy)
    scores = summarize(model, predictions, test.y, test.ap_definition, policy)["decisions"]
    say(
        f"\nWith --target-accuracy {_TARGET}, MKL names a group when it is unsure: "
        f"{percent(scores['accuracy'])} of its answers are right, "
        f"and {percent(scores['leaf_share'])} name one class."
    )
    answers = predictions.answers
    assert answers is not None
    coarse = answers[answers["status"] == "coarse"].nsmallest(1, "training_rows")
    for row, answer in zip(coarse.index, coarse.to_dict("records"), strict=True):
        say(
            f'  {test.items[row]}: "{node_text(answer["label"])}" '
            f"({percent(answer['probability'])}), perhaps {answer['leaf']} "
            f"({percent(answer['leaf_probability'])})"
        )


def _write_page(model: "Model", test: "Dataset", path: Path, jobs: int) -> None:
    """What `evaluate --report` writes, without extracting the features of `test` again."""
    from taxokern.evaluation import evaluate
    from taxokern.report import write_report

    result = replace(evaluate(model, test.X, test.y, items=test.items), _images=test.items)
    write_report(result, path, title="Fashion-MNIST: the taxokern demo", n_jobs=jobs)
    say(f"\nOpen {path} in a browser for MKL's scores, weights and mistakes.")


def _best_view(X: "Views", y: Any, jobs: int) -> str:
    """The view with the best cross-validated accuracy on these, the training rows."""
    from sklearn.model_selection import cross_val_score

    from taxokern.mkl import MKLClassifier

    learner = MKLClassifier(p=math.inf, n_jobs=jobs)
    accuracies = {}
    for view in track(X.view_names, "Trying each view alone", len(X.view_names)):
        accuracies[view] = cross_val_score(learner, _only(X, view), y, cv=3).mean()
    return max(accuracies, key=accuracies.__getitem__)


def _only(X: "Views", view: str) -> "Views":
    from taxokern.views import Views

    names = X.products.get(view, [view])
    return Views(
        {name: X[name] for name in names},
        kernels={name: kernel for name, kernel in X.kernels.items() if name in names},
        scales={name: scale for name, scale in X.scales.items() if name in names},
        products={view: names},
    )
