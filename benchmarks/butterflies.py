"""Score few labels, novelty, priors and targets on species that are far from equally common.

    python benchmarks/butterflies.py DATA/butterflies [--names]

The photos without a label shape the metrics. The test photos have equally many of each species.
With --names it scores classes from their names instead, as `fit --names` makes them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from taxokern import ImageFeatures, Taxonomy
from taxokern.datasets import read_dataset
from taxokern.datasets._internal import read_class_names
from taxokern.evaluation import evaluate
from taxokern.model import Model
from taxokern.model._internal import NamedClassifier

RULES = [{}, {"target_accuracy": 0.95}, {"target_precision": 0.95}, {"target_precision": 0.9}]
MOTHS = ("Actias", "Arctia", "Automeris", "Macroglossum", "Tyria")


def run(model, X, y, prior, rule):
    scores = evaluate(model, X, y, prior=prior, unknown_rate=0, **rule).scores
    leaves = scores["by_depth"][-1]
    return {
        "prior": prior,
        "rule": rule,
        "right": scores.get("decisions", scores)["accuracy"],
        "leaf coverage": leaves["coverage"],
        "leaf precision": leaves["precision"],
        "accuracy with 1-4 rows": scores["accuracy_by_class_size"]["1-4"]["accuracy"],
        "calibration error": scores["calibration_error"],
    }


def fit(folder, pile, labels):
    labels = pd.read_csv(folder / labels)
    rows = pd.Index([path.name for path in photos(folder)]).get_indexer(labels["file"])
    rest = np.setdiff1d(np.arange(len(pile)), rows)
    model = Model(taxonomy=Taxonomy.read(folder / "taxonomy.csv"))
    return model.fit(pile[rows], labels["label"], unlabelled=pile[rest])


def photos(folder):
    return sorted((folder / "pile").iterdir())


def report(folder, pile, X, y, strangers, species):
    few, model = fit(folder, pile, "labels-3.csv"), fit(folder, pile, "labels.csv")
    print(f"Accuracy with up to three photos a species: {few.score(X, y):.3f}")
    known, new = model.decide(X)["novelty"], model.decide(strangers)["novelty"]
    is_moth = np.array([name.startswith(MOTHS) for name in species])
    for kind, scores in {"moths": new[is_moth], "close relatives": new[~is_moth]}.items():
        is_new = np.arange(len(known) + len(scores)) >= len(known)
        print(f"Novelty AUROC for {kind}: {roc_auc_score(is_new, np.r_[known, scores]):.3f}")
    rows = [run(model, X, y, prior, rule) for prior in ("training", "uniform") for rule in RULES]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


def report_names(folder):
    features, test = ImageFeatures("siglip"), read_dataset([folder / "test"])
    X, names = features.fit_transform(test.X), read_class_names(folder / "names.csv")
    for file in None, "labels-1.csv", "labels-3.csv", "labels.csv":
        train = read_dataset(folder / "pile", labels=file and folder / file, labelled=bool(file))
        learners = {"with names": NamedClassifier(names)} | ({"without": None} if file else {})
        for kind, learner in learners.items():
            model = Model(learner, features=features).fit(train.X, train.y)
            for prior in "training", "uniform":
                scores = evaluate(model, X, test.y, prior=prior, unknown_rate=0).scores
                print(
                    f"{file or 'no labels'}, {kind}, {prior} prior: {scores['accuracy']:.2%}, "
                    f"calibration error {scores['calibration_error']:.3f}"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", action="store_true")
    arguments = parser.parse_args()
    folder, features = arguments.folder, ImageFeatures("dinov2")
    if arguments.names:
        report_names(folder)
        return
    test, strangers = (read_dataset([folder / name]) for name in ("test", "strangers"))
    pile = features.fit_transform(photos(folder))
    X, new = features.transform(test.X), features.transform(strangers.X)
    report(folder, pile, X, test.y, new, strangers.y)


if __name__ == "__main__":
    main()
