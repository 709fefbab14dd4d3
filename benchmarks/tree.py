"""Time fit and predict of the whole AWA-PCA tree, against a default RBF SVC.

python benchmarks/tree.py DATA/awa
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from taxokern import Taxonomy, TreeOfMetrics


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("awa", type=Path)
    folder = parser.parse_args().awa
    data, taxonomy = np.load(folder / "pca50.npz"), Taxonomy.read(folder / "taxonomy.csv")
    (rows,) = (data[name] for name in data if data[name].ndim == 2)
    X, X_test, y, y_test = train_test_split(
        rows, data["label"], train_size=0.6, test_size=0.2, random_state=0, stratify=data["label"]
    )
    TreeOfMetrics().fit(X[:200], y[:200]).predict(X[:5])  # compiles

    seconds = []
    for model in TreeOfMetrics(taxonomy), SVC():
        start = time.perf_counter()
        accuracy = model.fit(X, y).score(X_test, y_test)
        seconds.append(time.perf_counter() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        print(
            f"{type(model).__name__:<14} {seconds[-1]:5.1f} s, accuracy {accuracy:.1%}, "
            f"peak memory so far {peak / 1e9:.2f} GB"
        )
    print(f"{len(X)} training rows: {seconds[0] / seconds[1]:.3f} of SVC's time")


if __name__ == "__main__":
    main()
