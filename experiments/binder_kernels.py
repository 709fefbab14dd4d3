"""Figures 1 and 5 of Binder et al. (2012): alignment and diversity, and the terms of eq. 12."""

from dataclasses import replace

import numpy as np
import pandas as pd
from _binder import command_line, extract, read, show

from taxokern.evaluation import analyze
from taxokern.report import plot_alignment, plot_diversity


def between_families(table, families):
    """Average a view-by-view table for each pair of families, leaving out its diagonal."""
    pairs = table.mask(np.eye(len(table), dtype=bool))
    return pairs.groupby(families, sort=False).mean().T.groupby(families, sort=False).mean()


def main():
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=4000, help="the most images to analyse")
    args = parser.parse_args()
    data = read(args)
    result = analyze(extract(data, args), data.y, max_rows=args.rows, n_jobs=args.jobs)
    # The paper scales each class's alignments to add up to 1.
    scaled = result.class_alignment.div(result.class_alignment.sum(axis=1), axis=0)
    figures = {
        "kernel-alignment": plot_alignment(result),
        "class-alignment": plot_alignment(replace(result, class_alignment=scaled), classes=True),
        "diversity-mean": plot_diversity(result),
        "diversity-max": plot_diversity(result, maximum=True),
    }
    for name, ax in figures.items():
        ax.figure.savefig(args.output / f"{name}.png")
    for name in "kernel_alignment", "diversity_mean", "diversity_max":
        table, stem = getattr(result, name), name.replace("_", "-")
        table.to_csv(args.output / f"{stem}.csv")
        show(between_families(table, result.families), args.output / f"{stem}-by-family.csv")

    split = result.split.groupby("view")[["equal", "opposite"]].mean()
    views = {
        "AP alone": 100 * result.single_scores.mean(),
        "% of class alignment": 100 * scaled.mean(),
        "eq. 12, equal labels": split["equal"],
        "eq. 12, opposite labels": split["opposite"],
        "eq. 12, difference": split["equal"] - split["opposite"],
    }
    views = pd.DataFrame(views, index=result.families.index)
    views.to_csv(args.output / "views.csv")
    show(views.groupby(result.families, sort=False).mean(), args.output / "views-by-family.csv")
    print(*result.findings, sep="\n")


if __name__ == "__main__":
    main()
