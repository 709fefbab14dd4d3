"""Compare `LMNN` with mlpack's, on 3,000 Fashion-MNIST rows and 50 principal components.

python benchmarks/lmnn.py [FOLDER]     # default: that of Debian's dataset-fashion-mnist
"""

import argparse
import gzip
import time
from pathlib import Path

import mlpack
import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from taxokern import LMNN

DEBIAN = "/usr/share/datasets/fashion-mnist"


def read_fashion(folder, split="train"):
    def read(name, header):
        content = gzip.decompress((Path(folder) / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8).astype(int)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=DEBIAN)
    images, labels = read_fashion(parser.parse_args().folder)
    pixels = images[:8000].reshape(8000, -1) / 255
    rows = PCA(50, random_state=0).fit(pixels[:3000]).transform(pixels)
    X, y, X_test, y_test = rows[:3000], labels[:3000], rows[3000:], labels[3000:8000]
    LMNN().fit(X[:100], y[:100])  # compiles

    learners = {
        "Euclidean": lambda: np.eye(50),
        "taxokern": lambda: LMNN(n_neighbors=3).fit(X, y).components_,
        "mlpack": lambda: (
            mlpack.lmnn(
                input_=X.copy(), labels=y.copy(), k=3, optimizer="lbfgs", max_iterations=50
            )["output"].T
        ),
    }
    seconds = {}
    for name, learn in learners.items():
        start = time.perf_counter()
        components = learn()
        seconds[name] = time.perf_counter() - start
        knn = KNeighborsClassifier(3).fit(X @ components.T, y)
        accuracy = knn.score(X_test @ components.T, y_test)
        print(f"{name:<10} {seconds[name]:6.2f} s   3-NN accuracy {accuracy:.1%}")
    print(f"{seconds['mlpack'] / seconds['taxokern']:.1f}x the speed of mlpack")


if __name__ == "__main__":
    main()
