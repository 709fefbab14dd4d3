"""Score priors and targets on species that are far from equally common in training.

    python benchmarks/priors.py DATA/butterflies

The test photos have equally many of each species. No row is flagged as unknown.
"""

import argparse
from pathlib import Path

import pandas as pd

from taxokern import ImageFeatures, Taxonomy
from taxokern.datasets import read_dataset
from taxokern.evaluation import evaluate
from taxokern.model import Model

RULES = [{}, {"target_accuracy": 0.95}, {"target_precision": 0.95}, {"target_precision": 0.9}]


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    train = read_dataset([folder / "pile"], labels=[folder / "labels.csv"])
    test, taxonomy = read_dataset([folder / "test"]), Taxonomy.read(folder / "taxonomy.csv")
    model = Model(features=ImageFeatures("dinov2"), taxonomy=taxonomy).fit(train.X, train.y)
    X = model.views(test.X)
    rows = [run(model, X, test.y, p, rule) for p in ("training", "uniform") for rule in RULES]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
