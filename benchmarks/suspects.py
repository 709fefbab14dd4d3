"""Count the flipped labels among the 50 most suspect training images.

    python benchmarks/suspects.py DATA/imagenet-animals

5% of the labels are changed, each to another class at random. The peer ranks the same images by
the same margin, from logistic regression's out-of-fold probabilities.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

from taxokern import ImageFeatures, MKLClassifierCV
from taxokern.datasets import read_dataset

TOP = 50


def run(X, truth, seed):
    rng, n_classes = np.random.default_rng(seed), truth.max() + 1
    flipped, y = rng.choice(len(truth), round(0.05 * len(truth)), replace=False), truth.copy()
    y[flipped] = (y[flipped] + rng.integers(1, n_classes, len(flipped))) % n_classes
    suspects = MKLClassifierCV(random_state=seed).fit(X, y).suspects(len(flipped))

    table = scale(X.to_table().astype(float))
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)
    regression = LogisticRegression(C=0.01, max_iter=1000)
    peer = cross_val_predict(regression, table, y, cv=folds, method="predict_proba")
    by_peer = np.argsort(peer[np.arange(len(y)), y] - peer.max(axis=1))
    rankings = {"taxokern": suspects["row"], "logistic regression": by_peer}
    return {
        f"{name}: % flipped of the first {top}": np.isin(rows[:top], flipped).sum() / top
        for top in (TOP, len(flipped))
        for name, rows in rankings.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--features", default="dinov2")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    data = read_dataset(arguments.folder, split="train")
    X = ImageFeatures(arguments.features).fit_transform(data.X)
    truth = np.unique(data.y, return_inverse=True)[1]
    results = {}
    for seed in range(arguments.seeds):
        results[f"seed {seed}"] = run(X, truth, seed)
        print((100 * pd.DataFrame(results)).round(1), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
