"""Table 8 of Binder et al. (2012): kernels that are each informative on their own block of rows.

Every repeat draws new training, validation and test sets, so the paired t-test is valid.
"""

import argparse
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from _binder import AVERAGE, BEST_SINGLE, FIXED_P, show
from scipy import stats

from taxokern import Views
from taxokern.kernels._internal import ViewKernels
from taxokern.mkl import mkl_path
from taxokern.selection import average_precision

POSITIVE_FRACTION = 0.25
DIMENSIONS = 6
NOISE = 0.5
CS = np.logspace(-2, 0.5, 6)
VALIDATION = itemgetter(0)


class Block(NamedTuple):
    rows: int
    shift: float  # the mean of the positives; that of the negatives is 0
    deviation: float


FIRST = [Block(300, 0.4, 0.3), Block(300, 0.4, 0.3), Block(500, 0.4, 0.4)]
EXPERIMENTS = {1: FIRST, 2: [*FIRST, Block(200, 0.2, 0.4), Block(500, 0.2, 0.4)]}


def draw(blocks, rng):
    """Draw one view per block. On the rows of other blocks it is noise that ignores the label."""
    owner = np.repeat(np.arange(len(blocks)), [block.rows for block in blocks])
    y = rng.random(len(owner)) < POSITIVE_FRACTION
    views = {}
    for number, block in enumerate(blocks):
        by_chance = rng.random((DIMENSIONS, len(y))) < POSITIVE_FRACTION
        shifted = np.where(owner == number, y, by_chance)
        deviation = np.where(owner == number, block.deviation, NOISE)
        values = rng.normal(block.shift * shifted, deviation)
        views[f"kernel {number + 1}"] = values.T
    return Views(views), y


def repeat(blocks, rng, n_jobs):
    """Return each method's test AP. C and the best single kernel are chosen on validation rows."""
    (X, y), *held_out = (draw(blocks, rng) for _ in range(3))
    kernels = ViewKernels(kernel="gaussian", scale="none", n_jobs=n_jobs)
    stack = kernels.fit_stack(X, y[:, None].astype(float))
    held_out = [(np.concatenate(list(kernels.stacks(views))), truth) for views, truth in held_out]

    def solve(used, ps):
        """Yield the validation and test AP of each p, at its best C."""
        path = mkl_path(stack[..., used], y, ps=ps, Cs=CS, n_jobs=n_jobs)
        for coef, weights in zip(path.dual_coef[0], path.kernel_weights[0], strict=True):
            aps = []
            for against, truth in held_out:
                by_kernel = coef.astype(np.float32) @ against
                scores = np.sum(by_kernel[..., used] * weights, axis=2)
                aps.append([average_precision(truth, column) for column in scores.T])
            yield max(zip(*aps, strict=True), key=VALIDATION)

    results = {name: next(solve([m], [np.inf])) for m, name in enumerate(X.names)}
    results[BEST_SINGLE] = max(results.values(), key=VALIDATION)
    results.update(zip(FIXED_P, solve(slice(None), list(FIXED_P.values())), strict=True))
    return {method: ap for method, (_, ap) in results.items()}


def summarise(scores):
    """Return means, gains in points and two paired t-tests, from AP by repeat and method."""
    gains = 100 * scores.sub(scores[AVERAGE], axis=0)
    table = pd.DataFrame({"AP": 100 * scores.mean(), "deviation": 100 * scores.std()})
    table["gain"] = gains.mean()
    table["± (95%)"] = stats.t.ppf(0.975, len(scores) - 1) * gains.sem()
    for rival in AVERAGE, BEST_SINGLE:
        table[f"t-test against {rival}"] = {
            method: f"{stats.ttest_rel(scores[method], scores[rival]).pvalue:.2g}"
            for method in scores.columns.drop(rival)
        }
    return table.rename_axis("method")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="folder for the tables")
    parser.add_argument("--repeats", type=int, default=100, help="how many draws of the data")
    parser.add_argument("--jobs", type=int, default=-1, help="threads")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    for number, blocks in EXPERIMENTS.items():
        rng = np.random.default_rng(number)
        scores = pd.DataFrame([repeat(blocks, rng, args.jobs) for _ in range(args.repeats)])
        scores.to_csv(args.output / f"toy-{number}-repeats.csv", index_label="repeat")
        show(summarise(scores), args.output / f"toy-{number}.csv")


if __name__ == "__main__":
    main()
