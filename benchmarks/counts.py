"""Compare the estimated counts of `predict --report` with the truth, as the classes' shares shift.

    python benchmarks/counts.py DATA/butterflies

An error is half the sum of the differences from the true counts, over the number of photos.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from butterflies import fit, photos

from taxokern import ImageFeatures
from taxokern.datasets import read_dataset
from taxokern.selection._internal import estimate_counts

DRAWS = 20


def mixes(model, rng):
    """Return how many of each species' ten test photos to take."""
    totals = model.learner_.decider_.class_totals
    return {
        "as in training": rng.binomial(10, totals / totals.max()),
        "ten of each": np.full(len(totals), 10),
        "0 to 10 of each": rng.integers(11, size=len(totals)),
        "ten species only": 10 * (rng.permutation(len(totals)) < 10),
    }


def score(model, probabilities, truth):
    sums = probabilities.sum(axis=0, dtype=float)
    estimate, low, high = estimate_counts(model.learner_.decider_, sums)
    answers = np.bincount(probabilities.argmax(axis=1), minlength=len(truth))
    ways = {"answers": answers, "probabilities": sums, "estimate": estimate}
    return {
        name: np.abs(counts - truth).sum() / 2 / truth.sum() for name, counts in ways.items()
    } | {
        "in range": np.mean((low <= truth) & (truth <= high)),
        "absent, but at least 1": np.mean(low[truth == 0] > 0) if 0 in truth else np.nan,
    }


def main(folder):
    features, test = ImageFeatures("dinov2"), read_dataset(folder / "test")
    pile, results = features.fit_transform(photos(folder)), []
    for labels in "labels.csv", "labels-3.csv":
        model, rng = fit(folder, pile, labels), np.random.default_rng(0)
        probabilities = model.predict_proba(features.transform(test.X))
        rows = [np.flatnonzero(test.y == name) for name in model.classes_]
        for _ in range(DRAWS):
            for mix, truth in mixes(model, rng).items():
                taken = [rng.permutation(own)[:n] for own, n in zip(rows, truth, strict=True)]
                scores = score(model, probabilities[np.concatenate(taken)], truth)
                results.append({"labels": labels, "mix": mix} | scores)
    means = pd.DataFrame(results).groupby(["labels", "mix"], sort=False).mean()
    print((100 * means).round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
