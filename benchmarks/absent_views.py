"""Take one view away at prediction, and compare with a model that was fitted without it.

    python benchmarks/absent_views.py DATA/omics/breast [--views rna mutation]

The task is lobular against ductal cancer, in three stratified folds. "Not recalibrated" is the same
model with the absent view's contribution set to its mean, and nothing else changed.
"""

import argparse
from collections import defaultdict
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, log_loss, recall_score
from sklearn.model_selection import StratifiedKFold

from taxokern import MKLClassifierCV, Views

VIEWS = ["rna", "cnv", "mutation", "clinical"]


def read(folder):
    histology = pd.read_csv(folder / "outcomes.csv.gz", index_col=0).histology
    histology = histology[histology.isin(["IDC", "ILC"])]
    tables = {view: pd.read_csv(folder / f"{view}.csv.gz", index_col=0) for view in VIEWS}
    blocks = {view: table.loc[histology.index].to_numpy(float) for view, table in tables.items()}
    return Views(blocks), (histology == "ILC").to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--views", nargs="+", choices=VIEWS, default=["rna", "mutation"])
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    X, y = read(arguments.folder)
    found = defaultdict(lambda: np.zeros(len(y)))

    def fit(X, y):
        return MKLClassifierCV(missing="impute", n_jobs=arguments.jobs).fit(X, y)

    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(y, y):
        model = fit(X[train], y[train])
        plain = copy(model)
        plain._held_out_views = None
        found["none", "as fitted"][test] = model.predict_proba(X[test])[:, 1]
        for view in arguments.views:
            lacking = Views(X.blocks, absent={view: np.ones(len(y), bool)})[test]
            rest = Views({name: block for name, block in X.blocks.items() if name != view})
            found[view, "not recalibrated"][test] = plain.predict_proba(lacking)[:, 1]
            found[view, "recalibrated"][test] = model.predict_proba(lacking)[:, 1]
            found[view, "refitted"][test] = fit(rest[train], y[train]).predict_proba(rest[test])[
                :, 1
            ]

    results = {
        key: {
            "sensitivity": recall_score(y, probabilities > 0.5),
            "accuracy": accuracy_score(y, probabilities > 0.5),
            "log loss": log_loss(y, probabilities),
        }
        for key, probabilities in found.items()
    }
    print(pd.DataFrame(results).T.rename_axis(["absent", "model"]).round(3))


if __name__ == "__main__":
    main()
