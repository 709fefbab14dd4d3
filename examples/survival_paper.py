"""Go from a cohort's files to a paper's table, gene list and figures.

    python examples/survival_paper.py [FOLDER] [-o OUTPUT] [--adjust age,is_female]

FOLDER has the tables rna, cnv, mutation and clinical, or some of them, and a table outcomes with
the columns id, months, event and fold. TCGA's glioma cohort (Chen et al., 2022) is an example.
Without a folder, the script simulates 150 patients, whose risk rises with age and with GENE0.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from taxokern import FeatureSelector, InputError, MKLSurvivalCV, save
from taxokern.datasets import read_dataset
from taxokern.evaluation import compare
from taxokern.model import Model
from taxokern.report import plot_comparison, plot_kaplan_meier, write_report


def simulate(folder, n=150):
    rng = np.random.default_rng(0)
    rna, cnv = (pd.DataFrame(rng.normal(size=(n, 6))).add_prefix(name) for name in ("GENE", "ARM"))
    clinical = pd.DataFrame({"age": rng.integers(30, 80, n), "is_female": rng.integers(2, size=n)})
    death = rng.exponential(30 * np.exp(-1.5 * rna["GENE0"] - (clinical["age"] - 55) / 20))
    last_seen = rng.uniform(10, 120, n)
    outcomes = pd.DataFrame({"months": np.minimum(death, last_seen), "event": death <= last_seen})
    outcomes["fold"] = np.arange(n) % 3
    for name, table in {"rna": rna, "cnv": cnv, "clinical": clinical, "outcomes": outcomes}.items():
        table.rename("patient{}".format).to_csv(folder / f"{name}.csv", index_label="id")
    return folder


def files(folder, *names):
    return [path for name in names for path in sorted(folder.glob(f"{name}.*"))]


def plot_genes(genes):
    top = genes.sort_values(["selected", "importance"]).tail(15)
    ax = Figure(figsize=(5, 4)).subplots()
    colours = np.where(top["selected"], "tab:blue", "lightgrey")
    names = top["feature"] + " (" + top["view"] + ")"
    ax.barh(names, top["importance"], xerr=top["spread"], color=colours)
    ax.set(xlabel="Importance, ± its deviation over folds", title="Blue: selected at an FDR of 10%")
    return ax


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path)
parser.add_argument("-o", "--output", type=Path, help="default: a new temporary folder")
parser.add_argument("--time", default="months")
parser.add_argument("--event", default="event")
parser.add_argument("--folds", default="fold")
parser.add_argument("--adjust", default="age,is_female", help="columns of any of the tables")
parser.add_argument("--methods", help="some of compare's methods, such as MKL,lasso")
args = parser.parse_args()
output = args.output or Path(tempfile.mkdtemp(prefix="taxokern-paper-"))
folder = args.folder or simulate(Path(tempfile.mkdtemp()))
adjust = [name.strip() for name in args.adjust.split(",") if name.strip()]

try:
    data = read_dataset(
        files(folder, "rna", "cnv", "mutation", "clinical"),
        labels=files(folder, "outcomes"),
        time=args.time,
        event=args.event,
        adjust=adjust,
        folds=args.folds,
    )
    # The table: each method on the cohort's own folds, with everything chosen inside them.
    methods = args.methods and args.methods.split(",")
    X, y, groups = data.X, data.y, data.groups
    result = compare(
        X, y, adjust=adjust, groups=groups, folds=data.folds, methods=methods, missing="impute"
    )
except (InputError, OSError) as error:
    sys.exit(f"Error: {error}")
output.mkdir(parents=True, exist_ok=True)
table = result.summary[["mean", "sd", "low", "high"]].round(3)
table = table.join(result.margins[["lead", "lead_low", "lead_high", "p_value"]].round(3))
table.to_csv(output / "table.csv")

# The gene list: what the model of all patients relies on, and what passes a test of its own.
model = Model(MKLSurvivalCV(adjust=adjust, missing="impute"))
model.fit(X, y, items=data.items, groups=groups)
selected = FeatureSelector(fdr=0.1, adjust=adjust).fit(X, y, groups).get_feature_names_out()
genes = model.feature_importances()
genes = genes[["view", "feature", "importance", "spread", "direction", "stability", "group"]]
genes = genes.assign(selected=(genes["view"] + "__" + genes["feature"]).isin(selected)).round(3)
genes.to_csv(output / "genes.csv", index=False)

# The figures. The risk groups are those of held-out patients.
held_out = result.predictions.query("method == 'MKL'")
figures = {
    "comparison": plot_comparison(result),
    "survival": plot_kaplan_meier(
        y.iloc[held_out["row"]], held_out["risk"], folds=held_out["fold"]
    ),
    "genes": plot_genes(genes),
}
for name, ax in figures.items():
    ax.figure.savefig(output / f"{name}.pdf", bbox_inches="tight")
write_report(result, output / "comparison.html")
save(model, output / "model.tk")

print(f"{result.metric} on {len(data)} patients, and MKL's lead over each method:")
print(table.to_string(na_rep=""), result.verdicts[0], sep="\n\n", end="\n\n")
print("Selected beyond the covariates. A direction of 1 means that more of it is riskier:")
print(genes[genes["selected"]].iloc[:, :-1].to_string(index=False, na_rep=""), end="\n\n")
print(f"The table, the gene list and the figures are in {output}.")
print(f"For the methods section, run: taxokern explain {output / 'model.tk'} --methods")
