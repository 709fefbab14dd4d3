"""The steps of the demo, on a built-in sample of Fashion-MNIST."""

import math
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from taxokern._progress import track
from taxokern.datasets import Dataset, read_dataset
from taxokern.evaluation import Evaluation
from taxokern.evaluation._internal import score_model
from taxokern.exceptions import InputError
from taxokern.mkl import MKLClassifier
from taxokern.model import Model, save
from taxokern.selection._internal import Policy, summary_of
from taxokern.workflows._fit import fit_model, make_learner
from taxokern.workflows._options import LearnerOptions, Method, Metric, Options, ReadingOptions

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


def _sample() -> dict[str, np.ndarray]:
    resource = files("taxokern.workflows") / "demo_data" / "fashion-mnist.npz"
    with resource.open("rb") as file, np.load(file) as sample:
        return {
            f"{split}/{name}/{number:03}.png": image
            for split in ("train", "test")
            for name, images in zip(sample["classes"], sample[split], strict=True)
            for number, image in enumerate(images)
        }


class Demo:
    """Writes the sample to `folder`. Call `fit_mkl` first: the other steps reuse its features."""

    def __init__(self, folder: Path, options: Options) -> None:
        self.images, self.taxonomy_file = folder / "images", folder / "clothing.txt"
        self.options = replace(options, reading=ReadingOptions(split="train"))
        sample = {self.images / name: image for name, image in _sample().items()}
        for path in self.images.rglob("[!.]*"):
            if path.is_file() and path not in sample:
                raise InputError(f"{path} is not one of the demo's files. Give -o another folder.")
        for path, image in sample.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
        if not self.taxonomy_file.exists():  # the user may have edited it
            self.taxonomy_file.write_text(_TAXONOMY, encoding="utf-8")
        self.train, self.test = (read_dataset(self.images, split=s) for s in ("train", "test"))

    def fit_mkl(self, output: Path, on_read: Callable[[Dataset], None]) -> Model:
        """Save and return what ``fit`` gives with the taxonomy."""
        options = self.options.with_taxonomy(str(self.taxonomy_file))
        self.model = fit_model([str(self.images)], output, options, on_read)
        self.X_train, self.X_test = self.model.views(self.train.X), self.model.views(self.test.X)
        return self.model

    def fit_tree_of_metrics(self, output: Path) -> Model:
        """Save and return what ``fit --method tom --metric diagonal`` would."""
        diagonal = LearnerOptions(Method.tom, metric=Metric.diagonal)
        learner = make_learner(replace(self.options, learner=diagonal))
        tom = clone(self.model).set_params(learner=learner, features=None)
        tom.fit(self.X_train, self.train.y, items=self.train.items)
        tom.features, tom.features_ = self.model.features, self.model.features_
        save(tom, output)
        return tom

    def compare(self, tom: Model) -> pd.DataFrame:
        """Return the test scores of both models, and of two baselines without a taxonomy."""
        best, views, y = self._best_view(), self.X_train.view_names, self.test.y
        predictions = {
            f"best single view ({best})": self._predict_by_average([best]),
            f"average of {len(views)} kernels": self._predict_by_average(views),
            "lp-norm MKL with the taxonomy": self.model.predict(self.X_test),
            "tree of metrics": tom.predict(self.X_test),
        }
        tree, scores = summary_of(self.model).taxonomy, {}
        assert tree is not None
        for name, predicted in predictions.items():
            accuracy = (predicted == y).mean()
            error = math.sqrt(accuracy * (1 - accuracy) / len(predicted))
            scores[name] = accuracy, error, tree.similarity(predicted, y).mean()
        return pd.DataFrame(scores, ["accuracy", "standard error", "semantic similarity"]).T

    def evaluate(self, target_accuracy: float | None = None) -> Evaluation:
        """Return what ``evaluate`` would find for the MKL model."""
        test, policy = self.test, Policy(target_accuracy=target_accuracy)
        result = score_model(self.model, self.X_test, test.y, test.items, "step", policy, None)
        return replace(result, _images=test.items)

    def _predict_by_average(self, views: list[str]) -> np.ndarray:
        learner = clone(self.model.learner_).set_params(ps=[math.inf], taxonomy=None)
        learner.fit(self.X_train.select(views), self.train.y)
        return learner.predict(self.X_test.select(views))

    def _best_view(self) -> str:
        """Return the view with the best cross-validated accuracy on the training rows."""
        learner = MKLClassifier(p=math.inf, n_jobs=self.options.run.jobs)
        views = self.X_train.view_names
        accuracies = {
            view: cross_val_score(learner, self.X_train.select([view]), self.train.y, cv=3).mean()
            for view in track(views, "Trying each view alone", len(views))
        }
        return max(accuracies, key=accuracies.__getitem__)
