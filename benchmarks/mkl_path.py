"""Time one grid point of `mkl_path`, relative to one fit of SVC on the average kernel.

python benchmarks/mkl_path.py awa DATA/awa/views.npz
python benchmarks/mkl_path.py views voc.npz          # a file from `taxokern features`
"""

import argparse
import time

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

from taxokern.mkl import mkl_path

CS = np.logspace(-1, 1, 5)
CLASSES = 10


def awa_problem(path, n_rows=3473, n_kernels=32):
    """Return Gaussian kernels on slices of the views, multiplicatively normalised."""
    data = np.load(path)
    rows = np.random.default_rng(0).choice(len(data["label"]), n_rows, replace=False)
    columns = np.hstack([data[name][rows] for name in data if data[name].ndim == 2])
    stack = np.empty((n_rows, n_rows, n_kernels), np.float32)
    for m, part in enumerate(np.array_split(columns.astype(np.float32), n_kernels, axis=1)):
        distances = euclidean_distances(part, squared=True)
        kernel = np.exp(-distances / distances.mean())
        stack[..., m] = kernel / (1 - kernel.mean())
    labels = data["label"][rows]
    return stack, labels[:, None] == np.unique(labels)


def views_problem(path):
    from taxokern.datasets import read_dataset
    from taxokern.kernels._internal import ViewKernels

    dataset = read_dataset([path])
    labels = dataset.y.to_numpy()
    return ViewKernels().fit_stack(dataset.X, labels, None), labels == 1


def seconds_per_svc(stack, labels):
    average = stack.mean(axis=2, dtype=np.float64)
    start = time.perf_counter()
    for column in labels.T:
        for C in CS:
            SVC(kernel="precomputed", C=C).fit(average, column)
    return (time.perf_counter() - start) / (labels.shape[1] * len(CS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["awa", "views"])
    parser.add_argument("path")
    arguments = parser.parse_args()
    stack, labels = (awa_problem if arguments.kind == "awa" else views_problem)(arguments.path)
    labels = labels[:, np.argsort(-labels.sum(axis=0))[:CLASSES]]
    mkl_path(stack[:200, :200], labels[:200])  # compiles

    peer = seconds_per_svc(stack, labels)
    print(f"stack {stack.shape}; one SVC fit {1e3 * peer:.0f} ms")
    for ps in [1.125, 4 / 3, 2], [1]:
        for n_jobs in -1, 1:
            start = time.perf_counter()
            path = mkl_path(stack, labels, ps=ps, Cs=CS, tol=1e-3, n_jobs=n_jobs)
            each = (time.perf_counter() - start) / path.gap.size
            print(
                f"p={np.round(ps, 3).tolist()} n_jobs={n_jobs}: {1e3 * each:.0f} ms per point = "
                f"{each / peer:.2f} SVC fits; largest gap {path.gap.max():.1e}; "
                f"{np.mean(path.dual_coef != 0):.0%} support vectors; "
                f"{np.mean(path.kernel_weights == 0):.0%} of weights 0"
            )


if __name__ == "__main__":
    main()
