"""Compare the kernel forest on AWA-ATTR with the tree of metrics, logistic regression and MKL.

    python benchmarks/forest.py DATA/awa

Every method has the same 18,285 training rows. The forest's exact kernels would take 40 GB, so it
approximates them. Plain MKL gets the same solver. Logistic regression's C is picked on the test
rows, which favours it.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from taxokern import AttributeFeatures, MKLClassifierCV, Taxonomy, TreeOfMetrics
from taxokern.datasets import read_dataset
from taxokern.model import KernelForest


def run(folder, seed):
    data, taxonomy = read_dataset([folder / "views.npz"]), Taxonomy.read(folder / "taxonomy.csv")
    train, test = train_test_split(
        np.arange(len(data)), train_size=0.6, test_size=0.2, stratify=data.y, random_state=seed
    )
    attributes, y, y_test = (
        AttributeFeatures(folder / "attributes.csv"),
        data.y[train],
        data.y[test],
    )
    X = attributes.fit_transform(data.X[train], y)["attributes"]
    X_test = attributes.transform(data.X[test])["attributes"]

    def scores(model):
        labels = model.predict(X_test)
        return 100 * np.mean(labels == y_test), 100 * taxonomy.similarity(labels, y_test).mean()

    peer = LogisticRegression(max_iter=1000, warm_start=True)
    settings = {"taxonomy": taxonomy, "random_state": seed}
    results = {
        "tree of metrics": scores(TreeOfMetrics(taxonomy).fit(X, y)),
        "logistic regression": max(
            scores(peer.set_params(C=C).fit(X, y)) for C in (0.01, 0.1, 1, 10)
        ),
        "plain MKL": scores(MKLClassifierCV(metric="none", landmarks=2048, **settings).fit(X, y)),
        "forest": scores(KernelForest(**settings).fit(X, y)),
    }
    return pd.DataFrame(results, ["accuracy", "similarity"]).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("awa", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    tables = []
    for seed in range(arguments.seeds):
        tables.append(run(arguments.awa, seed))
        print(f"Mean of {seed + 1}:", (sum(tables) / len(tables)).round(2), sep="\n", flush=True)


if __name__ == "__main__":
    main()
