"""Table 6 of Binder et al. (2012): ten kernels that differ only in their random codebook.

A clustering forest (ERCF) uses labels, so both kinds of codebook are learned from images that are
left out of every split.
"""

import numpy as np
import pandas as pd
from _binder import AVERAGE, BEST_SINGLE, TEST_SIZE, command_line, read, show

from taxokern import ImageFeatures
from taxokern.evaluation import compare
from taxokern.features import FeatureSpec
from taxokern.kernels._internal import ViewKernels, conditional_deviations

KINDS = {"k-means": "kmeans", "ERCF": "forest"}
CODEBOOKS, WORDS, CODEBOOK_IMAGES = 10, 512, 240


def deviations(stack, Y):
    """Return the mean of eq. 10 over classes, for the single kernels and for their average."""
    kernels = stack, stack.mean(axis=2, keepdims=True)
    single, average = (np.nanmean(conditional_deviations(K, Y)) for K in kernels)
    return {BEST_SINGLE: single, AVERAGE: average}


def main():
    parser = command_line(__doc__, features=False)
    parser.add_argument("--images", type=int, help="how many images to split; by default all")
    parser.add_argument("--splits", type=int, default=20, help="how many random splits")
    args = parser.parse_args()
    data = read(args)
    order = np.random.default_rng(0).permutation(len(data))
    aside, rest = np.split(order, [min(CODEBOOK_IMAGES, len(data) // 4)])
    aside, data = data.take(aside), data.take(rest[: args.images])
    specs = {
        kind: [
            FeatureSpec("BoW-S", "grey", ["1x1"], words=WORDS, codebook=codebook, seed=seed)
            for seed in range(CODEBOOKS)
        ]
        for kind, codebook in KINDS.items()
    }
    features = ImageFeatures([spec for ten in specs.values() for spec in ten], n_jobs=args.jobs)
    both, Y = features.fit(aside.X, aside.y).transform(data.X), data.y.to_numpy()

    tables = {}
    for kind, ten in specs.items():
        X = both.select([view for spec in ten for view in spec.view_names])
        result = compare(
            X,
            data.y,
            methods=[BEST_SINGLE, "p = 1", "p = 2"],
            full_grid=True,
            n_splits=args.splits,
            test_size=TEST_SIZE,
            ap_definition=data.ap_definition,
            n_jobs=args.jobs,
        )
        result.class_scores.to_csv(args.output / f"codebooks-{KINDS[kind]}.csv", index=False)
        tables[kind] = 100 * result.summary[["mean", "gain", "gain_low", "gain_high"]]
        spread = deviations(ViewKernels(n_jobs=args.jobs).fit_stack(X, Y), Y)
        tables[kind]["deviation"] = {method: f"{value:.4f}" for method, value in spread.items()}
    show(pd.concat(tables, names=["codebooks"]), args.output / "codebooks.csv")


if __name__ == "__main__":
    main()
