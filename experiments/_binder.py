"""Arguments, data and tables for the studies of Binder et al. (2012)."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from _study import print_table

from taxokern import ImageFeatures, Views
from taxokern.datasets import Dataset, read_dataset

AVERAGE, BEST_SINGLE, PER_CLASS = "average kernel", "best single view", "p per class"
FIXED_P = {"p = 1": 1, "p = 1.125": 1.125, "p = 4/3": 4 / 3, "p = 2": 2, AVERAGE: np.inf}
TEST_SIZE = 0.5


def command_line(description: str | None, *, features: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="images with several labels each")
    parser.add_argument("output", type=Path, help="folder for the tables and figures")
    parser.add_argument("--split", help="the part of the folder to use, such as trainval")
    parser.add_argument("--labels", type=Path, help="a file of labels, if the folder has none")
    parser.add_argument("--jobs", type=int, default=-1, help="threads")
    if features:
        parser.add_argument("--features", default="paper", help="a feature set")
    return parser


def read(args: argparse.Namespace) -> Dataset:
    data = read_dataset(args.folder, split=args.split, labels=args.labels)
    if not isinstance(data.y, pd.DataFrame):
        raise SystemExit(f"{args.folder} has one label per image. Use `taxokern compare` for it.")
    args.output.mkdir(parents=True, exist_ok=True)
    return data


def extract(data: Dataset, args: argparse.Namespace) -> Views:
    """Extract features once for all splits, as in the paper. k-means codebooks use no labels."""
    return ImageFeatures(args.features, n_jobs=args.jobs).fit_transform(data.X, data.y)


def regroup(X: Views, views: dict[str, list[str]]) -> Views:
    """Return new views, each a product of views of `X`, in the family of its first factor."""
    parts = {
        name: [block for view in members for block in X.products.get(view, [view])]
        for name, members in views.items()
    }
    blocks = {block: X[block] for factors in parts.values() for block in factors}
    return Views(
        blocks,
        kernels={block: hint for block, hint in X.kernels.items() if block in blocks},
        scales={block: hint for block, hint in X.scales.items() if block in blocks},
        products={name: factors for name, factors in parts.items() if factors != [name]},
        families={name: X.families.get(members[0], name) for name, members in views.items()},
    )


def show(table: pd.DataFrame, path: Path) -> None:
    """Save a table as CSV, and print it as Markdown."""
    table.to_csv(path)
    flat = table.reset_index()
    cells = flat.map(lambda cell: f"{cell:.2f}" if isinstance(cell, float) else cell)
    print(f"{path.stem}\n")
    print_table(list(flat.columns), cells.mask(flat.isna(), "").to_numpy().tolist())
