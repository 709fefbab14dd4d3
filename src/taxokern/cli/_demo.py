"""`taxokern demo`"""

import math
import shlex
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern._progress import track
from taxokern.cli import _options as options
from taxokern.cli._console import count, percent, say, show_table
from taxokern.cli._fit import fit

if TYPE_CHECKING:
    import numpy as np

    from taxokern.views import Views


def demo(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Where images and model go.")
    ] = Path("taxokern-demo"),
    jobs: options.Jobs = -1,
) -> None:
    """Train and compare three methods on built-in images."""
    images, model_file = output / "images", output / "model.tk"
    say("The images are a sample of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence).")
    _write_images(_sample(), images)

    say("\n$ " + _command("fit", images, "--split", "train", "-o", model_file))
    fit([str(images)], model_file, split="train", jobs=jobs)
    _compare(images, model_file, jobs)

    say("\nTry next:")
    say("  " + _command("evaluate", model_file, images, "--split", "test"))
    say("  " + _command("predict", model_file, images / "test", "-o", output / "predictions.csv"))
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
            raise ValueError(f"{path} is not one of the demo's files. Give -o another folder.")
    for name, image in sample.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)


def _compare(images: Path, model_file: Path, jobs: int) -> None:
    """Score the saved model beside two baselines, which choose C on the same folds."""
    from sklearn.base import clone

    from taxokern.datasets import read_dataset
    from taxokern.model import load

    model = load(model_file)
    train, test = (read_dataset([images], split=split) for split in ("train", "test"))
    X_train, X_test = model.views(train.X), model.views(test.X)
    best = _best_view(X_train, train.y, jobs)

    def baseline(train_views: "Views", test_views: "Views") -> float:
        learner = clone(model.learner_).set_params(ps=[math.inf])
        return learner.fit(train_views, train.y).score(test_views, test.y)

    accuracies = {
        f"best single view ({best})": baseline(_only(X_train, best), _only(X_test, best)),
        f"average of {len(X_train.view_names)} kernels": baseline(X_train, X_test),
        "lp-norm MKL": model.score(X_test, test.y),
    }
    say(f"\nAccuracy on {count(len(X_test), 'held-out image')}")
    rows = [
        [name, percent(accuracy), percent(math.sqrt(accuracy * (1 - accuracy) / len(X_test)))]
        for name, accuracy in accuracies.items()
    ]
    show_table(["method", "accuracy", "standard error"], rows, "lrr")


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
