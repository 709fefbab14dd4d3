"""Test whether the model that `fit` makes beats simpler ones, and show which modalities matter.

    python examples/multi_omics.py [rna.csv protein.csv ...] [--labels FILE] [--label-column NAME]

Each table is one modality. Without any, the script simulates 120 patients: the RNA carries most
of the signal, the proteins some, and the methylation none.
"""

import argparse
import sys

import numpy as np

from taxokern import InputError, Views
from taxokern.datasets import read_dataset
from taxokern.evaluation import compare


def simulate(n=120):
    rng, y = np.random.default_rng(0), np.tile(["relapse", "remission"], n // 2)
    effects = {"rna": 0.6, "protein": 0.3, "methylation": 0.0}
    shift = (y == "relapse")[:, None]
    tables = {name: rng.normal(size=(n, 20)) + effect * shift for name, effect in effects.items()}
    return Views(tables, absent={"protein": rng.random(n) < 0.1}), y


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", nargs="*")
parser.add_argument("--labels", help="a table of labels, if they are not in the others")
parser.add_argument("--label-column", default="label", help="a column of classes")
parser.add_argument("--drop", help="columns to ignore, such as fold,site")
parser.add_argument("--id-column")
parser.add_argument("--groups", help="a column, such as the site, whose rows are held out together")
parser.add_argument("--splits", type=int, default=10)
args = parser.parse_args()

# "MKL" is the model that fit makes. "p per class" keeps the kernels fixed, so that the modalities'
# weights can be compared between splits.
methods = ["MKL", "best single view", "average kernel", "logistic regression", "p per class"]
reading = {name: getattr(args, name) for name in ("labels", "label_column", "id_column", "drop")}
try:
    if args.tables:
        data = read_dataset(args.tables, groups=args.groups, **reading)
        X, y, groups = data.X, data.y, data.groups
    else:
        (X, y), groups = simulate(), None
    result = compare(X, y, groups=groups, methods=methods, n_splits=args.splits, missing="impute")
except (InputError, OSError) as error:
    sys.exit(f"Error: {error}")

table = result.summary[["mean", "low", "high"]].join(result.margins[["lead", "p_value"]])
print(f"Held-out {result.metric} and MKL's lead, with all settings chosen inside each split:")
print(table.round(3).to_string(na_rep=""), end="\n\n")
print("The weights of the modalities' fixed kernels, and how they vary between splits:")
print(result.stability.round(2).to_string(), end="\n\n")
print(*result.verdicts, sep="\n")
