"""Table 1 of Hwang, Grauman and Sha (2011) again, from the default model's feature importances."""

import argparse
from pathlib import Path

import numpy as np
from _study import print_table
from sklearn.model_selection import train_test_split

from taxokern import AttributeFeatures, MKLClassifierCV, Taxonomy
from taxokern.datasets import read_dataset

PAPER = {
    "oceanic dolphin": "tusks plankton blue gray red patches slow muscle active insects",
    "equine": "stripes domestic orange red yellow toughskin newworld arctic bush",
    "whale": """black white blue gray toughskin chewteeth strainteeth smelly slow muscle active fish
        hunter skimmer oldworld arctic""",
    "odd-toed ungulate": """fast longneck hairless black white yellow patches spots bulbous longleg
        buckteeth horns tusks smelly""",
}
SHOWN = 8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="holds views.npz, attributes.csv and taxonomy.csv")
parser.add_argument("--rows", type=int, default=6000)
args = parser.parse_args()
data, taxonomy = (
    read_dataset([args.folder / "views.npz"]),
    Taxonomy.read(args.folder / "taxonomy.csv"),
)
rows, _ = train_test_split(
    np.arange(len(data)), train_size=args.rows, stratify=data.y, random_state=0
)
X = AttributeFeatures(args.folder / "attributes.csv").fit_transform(data.X[rows], data.y[rows])
table = MKLClassifierCV(taxonomy=taxonomy).fit(X, data.y[rows]).feature_importances()

lines = []
for node, listed in PAPER.items():
    ours, theirs = table[table["class"] == node]["feature"][:SHOWN], listed.split()
    named = ", ".join(f"**{name}**" if name in theirs else name for name in ours)
    by_chance = SHOWN * len(theirs) / X.shape[1]
    lines.append([", ".join(taxonomy.children(node)), named, f"{by_chance:.1f}"])
print_table(["Children", "The most important attributes", "Matches by chance"], lines)
