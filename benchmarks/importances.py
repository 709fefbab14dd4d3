"""Check the importances of features on breast cancer's expression, and measure what they cost.

    python benchmarks/importances.py DATA/omics/breast

Lobular cancer is known to be the loss of CDH1. A model is fitted in each of five folds.
"""

import argparse
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

from taxokern import MKLClassifierCV, Views


def jaccard(lists):
    return np.mean([len({*a} & {*b}) / len({*a} | {*b}) for a, b in combinations(lists, 2)])


def timed_fit(X, y):
    start = time.process_time()
    return MKLClassifierCV(missing="impute", n_jobs=1).fit(X, y), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    y = pd.read_csv(folder / "outcomes.csv.gz", index_col=0).histology
    y = y[y.isin(["IDC", "ILC"])]
    table = pd.read_csv(folder / "rna.csv.gz", index_col=0).loc[y.index]
    ours, lasso, seconds = [], [], []
    for train, _ in StratifiedKFold(5, shuffle=True, random_state=0).split(y, y):
        rows, labels = table.iloc[train], y.iloc[train]
        # Features of images get no importances, so a fingerprint turns them off.
        _, without = timed_fit(Views({"rna": rows}, fingerprint="images"), labels)
        model, with_them = timed_fit(Views({"rna": rows}), labels)
        seconds.append((with_them, without))
        lines = model.feature_importances().query("`class` == 'ILC'")
        print(lines.iloc[:2, 2:6].to_string(header=False), model.view_metrics_)
        ours.append(lines["feature"][:20])
        peer = LogisticRegressionCV(
            Cs=np.logspace(-2, 0, 5), cv=3, l1_ratios=[1], solver="liblinear"
        )
        sizes = np.abs(peer.fit(scale(rows), labels).coef_[0])
        lasso.append(rows.columns[np.argsort(-sizes)[: min(20, np.count_nonzero(sizes))]])
    print(f"Jaccard of the top 20: {jaccard(ours):.2f}, and for the lasso {jaccard(lasso):.2f}")
    print(f"A fit with importances, over one without: {np.divide(*np.sum(seconds[1:], 0)):.2f}")


if __name__ == "__main__":
    main()
