"""How often the scores' 95% intervals hold the true score, on simulated test sets.

The true score is that of 200,000 rows. With groups, five rows share most of their noise.

    python benchmarks/intervals.py [REPEATS]
"""

import sys
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from taxokern.selection._internal import Scored, scores_for

DESIGNS = {"50 rows": (50, 1), "300 rows": (300, 1), "30 groups of 5": (30, 5)}
rng = np.random.default_rng(0)


def noise(n_groups: int, size: int) -> np.ndarray:
    shared = np.repeat(rng.normal(size=n_groups), size)
    return 0.8 * shared + 0.6 * rng.normal(size=len(shared))


def classes(n_groups: int, size: int) -> Scored:
    codes = np.repeat(rng.random(n_groups) < 0.3, size).astype(int)
    scores = 1.5 * (codes - 0.5) + noise(n_groups, size)
    return Scored.of_classes(codes, np.c_[-scores, scores], 1)


def measurements(n_groups: int, size: int) -> Scored:
    predicted = 1.5 * noise(n_groups, size)[:, None]
    return Scored("regression", predicted + noise(n_groups, size)[:, None], predicted)


def lifetimes(n_groups: int, size: int) -> Scored:
    """About half of the times are censored."""
    risks = noise(n_groups, size)[:, None]
    death = -log_ndtr(noise(n_groups, size)) * np.exp(-risks[:, 0])
    end = rng.uniform(0, 1.5, len(death))
    truth = np.c_[np.minimum(death, end), death <= end]
    return Scored("survival", truth, risks, survival=lambda times: np.exp(-times * np.exp(risks)))


def coverage(draw: Callable[[int, int], Scored], repeats: int) -> pd.DataFrame:
    population, found = draw(200_000, 1), []
    truths = {score: score(population) for score in scores_for(population.kind)}
    for design, (n_groups, size) in DESIGNS.items():
        groupings = {design: np.repeat(np.arange(n_groups), size)}
        groupings |= {"groups ignored": np.arange(n_groups * size)} if size > 1 else {}
        for _ in range(repeats):
            scored = draw(n_groups, size)
            for (score, truth), (name, groups) in product(truths.items(), groupings.items()):
                _, low, high = score.estimate(scored, groups)
                found.append((score.label, name, 100 * (low <= truth <= high)))
    table = pd.DataFrame(found, columns=["score", "design", "covered"])
    return table.pivot_table("covered", "score", "design", sort=False)


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(pd.concat(coverage(d, repeats) for d in (classes, measurements, lifetimes)).round(1))
