"""Measure the mAP lost to approximate visual words, by cross-validation within VOC train.

Usage: python benchmarks/assignment.py VOC_FOLDER [--images 1000] [--colours grey opponent]

The SIFT views of `fast` are computed twice from the same descriptors: once by default (fewer
dimensions, a shortlist of words), and once with exact k-means and assignment. The chi2 kernels of
each are averaged and scored by the same SVM on the same folds. The interval comes from resampling
the images. It ignores the randomness of k-means, so try another --seed too. Train has 2,501 images.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.svm import SVC

from taxokern import ImageFeatures
from taxokern.features import FeatureSpec
from taxokern.kernels import chi2_distances
from taxokern.selection import MultilabelKFold, mean_average_precision

TILINGS = {"grey": ["1x1", "2x2"], "opponent": ["1x1", "3x1"]}
WORDS = 2000
C = 1.0
FOLDS = 5
RESAMPLES = 200


def read_train(voc, count):
    """Return the image paths, and a matrix of 1, 0 and NaN (difficult)."""
    lists = voc / "ImageSets/Main"
    tables = [np.loadtxt(path, str)[:count] for path in sorted(lists.glob("*_train.txt"))]
    flags = np.column_stack([table[:, 1].astype(int) for table in tables])
    paths = [voc / "JPEGImages" / f"{name}.jpg" for name in tables[0][:, 0]]
    return paths, np.where(flags == 0, np.nan, flags > 0)


def average_kernel(views, specs):
    kernels = []
    for name in (name for spec in specs for name in spec.block_names):
        counts = views[name].astype(np.float32)
        distances = chi2_distances(counts.multiply(1 / counts.sum(axis=1)[:, None]).tocsr())
        kernel = np.exp(-distances / distances.mean(), dtype=np.float64)
        kernels.append(kernel / (1 - kernel.mean()))
    return np.mean(kernels, axis=0)


def held_out_scores(kernel, y, folds):
    scores = np.zeros(len(y))
    for train, test in folds:
        known = train[~np.isnan(y[train])]
        if y[known].any():
            svm = SVC(C=C, kernel="precomputed").fit(kernel[np.ix_(known, known)], y[known])
            scores[test] = svm.decision_function(kernel[np.ix_(test, known)])
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("voc", type=Path, help="a PASCAL VOC folder")
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--colours", nargs="+", choices=TILINGS, default=[*TILINGS])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    paths, Y = read_train(args.voc, args.images)
    reduced = [FeatureSpec("BoW-S", name, TILINGS[name], words=WORDS) for name in args.colours]
    exact = [replace(spec, exact=True, name=f"exact-{spec.colours}") for spec in reduced]
    features = ImageFeatures(exact + reduced, cache=False, random_state=args.seed, n_jobs=args.jobs)
    views = features.fit_transform(paths)
    folds = list(MultilabelKFold(FOLDS, shuffle=True, random_state=args.seed).split(Y, Y))

    scores = []
    for specs in (exact, reduced):
        kernel = average_kernel(views, specs)
        tasks = (delayed(held_out_scores)(kernel, y, folds) for y in Y.T)
        scores.append(np.column_stack(Parallel(args.jobs, prefer="threads")(tasks)))

    def both_maps(rows):
        return [
            100 * mean_average_precision(Y[rows], side[rows], definition="11-point")
            for side in scores
        ]

    best, ours = both_maps(slice(None))
    resamples = np.random.default_rng(0).integers(len(Y), size=(RESAMPLES, len(Y)))
    low, high = np.percentile([np.subtract(*both_maps(rows)) for rows in resamples], [2.5, 97.5])
    print(f"{len(paths)} images, {FOLDS} folds, SIFT on {' and '.join(args.colours)}")
    print(f"11-point mAP: exact {best:.2f}, reduced and shortlisted {ours:.2f}")
    print(f"cost {best - ours:.2f} (95% interval {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
