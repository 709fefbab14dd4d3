"""Test heat maps: does hiding the hottest fifth lower the answer's score more than a random fifth?

    taxokern fit DATA/butterflies/pile --labels DATA/butterflies/labels.csv --features dinov2 \
        --taxonomy DATA/butterflies/taxonomy.csv -o model.tk
    python benchmarks/heat_maps.py model.tk DATA/butterflies/test [--photos 40]

A random fifth is the hottest one, moved to a random place and wrapped round the edges. So it has
the same area and shape, and may overlap it. The middle fifth is a disc, where most subjects are.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern import load
from taxokern.datasets import read_dataset
from taxokern.model._internal import heat_map, hottest_fifth, masked_scores

RANDOM_MASKS = 4


def measure(model, photo, rng):
    column = model.predict_proba([photo]).argmax()
    start = time.process_time()
    hottest = hottest_fifth(heat_map(model, photo, column))
    seconds, side = time.process_time() - start, len(hottest)
    middle = hottest_fifth(-np.hypot(*np.indices(hottest.shape) - (side - 1) / 2))
    moved = [np.roll(hottest, rng.integers(side, size=2), (0, 1)) for _ in range(RANDOM_MASKS)]
    masks = np.array([np.zeros_like(hottest), hottest, middle, *moved])
    whole, *scores = masked_scores(model, photo, masks, column)
    hot, central, *random = whole - np.array(scores)
    return {
        "beats a random fifth": np.mean(hot > np.array(random)),
        "beats the mean of the random fifths": hot > np.mean(random),
        "beats the middle fifth": hot > central,
        "fall, hottest": hot,
        "fall, random": np.mean(random),
        "fall, middle": central,
        "CPU seconds a map": seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=40)
    arguments = parser.parse_args()
    model, rng = load(arguments.model), np.random.default_rng(0)
    photos = read_dataset([arguments.folder], labelled=False).X
    chosen = rng.permutation(len(photos))[: arguments.photos]
    results = pd.DataFrame([measure(model, photos[row], rng) for row in chosen], dtype=float)
    print(results.agg(["mean", "sem"]).T.round(3).to_string())
