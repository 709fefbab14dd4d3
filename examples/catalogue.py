"""Give each photo the most specific reliable name, and write a page of images to review.

    python examples/catalogue.py [FOLDER] [--taxonomy FILE] [--features dinov2] [-o DIR]

FOLDER holds a folder for each class, nested as in shell/spiral/tight/ unless --taxonomy is given.
Without FOLDER, the script draws shells. A quarter of the images are held out as new photos.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.model_selection import train_test_split

from taxokern import ImageFeatures, Taxonomy, save
from taxokern.datasets import read_dataset
from taxokern.evaluation import evaluate
from taxokern.model import Model
from taxokern.report import write_report


def draw_shells(folder):
    """Draw two genera that are easy to tell apart, each with two species of similar colour."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-1:1:40j, -1:1:40j]
    for genus, pattern in {"ribbed": 7 * np.arctan2(y, x), "ringed": 14 * np.hypot(x, y)}.items():
        for species, blue in {"rufa": 0.45, "grisea": 0.65}.items():
            (place := folder / genus / f"{genus} {species}").mkdir(parents=True, exist_ok=True)
            for number in range(24):
                shade = (np.hypot(x, y) < 0.95) * (170 + 60 * np.sin(pattern + rng.uniform(0, 7)))
                pixels = shade[..., None] * [1, 0.7, rng.normal(blue, 0.08)]
                pixels += rng.normal(0, 12, pixels.shape)
                Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(place / f"{number}.png")
    (folder / "ringed/ringed rufa/0.png").replace(folder / "ribbed/ribbed rufa/misfiled.png")
    return folder


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, nargs="?")
parser.add_argument("--taxonomy", type=Path)
parser.add_argument("--features", default="fast")
parser.add_argument("-o", "--output", type=Path, help="by default, a new temporary folder")
args = parser.parse_args()
output = args.output or Path(tempfile.mkdtemp(prefix="catalogue-"))
output.mkdir(parents=True, exist_ok=True)

data = read_dataset(args.folder or draw_shells(output / "shells"))
taxonomy = Taxonomy.read(args.taxonomy) if args.taxonomy else Taxonomy.from_paths(data.class_paths)
known, new = map(data.take, train_test_split(np.arange(len(data)), random_state=0))

model = Model(features=ImageFeatures(args.features), taxonomy=taxonomy).fit(known.X, known.y)
save(model, output / "model.tk")

answers = model.decide(new.X, target_accuracy=0.95)
answers.insert(0, "item", new.items)
# The apostrophe keeps a spreadsheet from running a name as a formula.
answers.replace(r"^(?=[=+@-])", "'", regex=True).to_csv(output / "names.csv", index=False)
write_report(evaluate(model, new.X, new.y), output / "review.html")

print(answers["status"].value_counts().to_string(), end="\n\nLabels to check:\n")
print(model.suspects(3)[["item", "label", "predicted", "probability"]].round(2).to_string())
print(f"\nWrote names.csv, review.html and model.tk to {output}")
