"""Plant 100 crops and resizes among 1,000 photos, and count those that `taxokern check` lists.

    python benchmarks/duplicates.py DATA/butterflies/{test,strangers,pile}

Three copies in four are cropped, to between 70% and 100% of each side. All are resized, to between
50% and 120%, and saved as JPEG of quality 60 to 95. The other pairs that are listed need a look, as
a collection may hold copies of its own: --report shows them.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from taxokern import Views
from taxokern.model._internal import near_duplicates

N_PHOTOS, N_PLANTED = 1000, 100


def altered(path, rng, crop):
    image = Image.open(path).convert("RGB")
    kept = rng.uniform(0.7, 1, 2) if crop else np.ones(2)
    corner = rng.uniform(0, 1, 2) * (1 - kept)
    image = image.crop((*(corner * image.size), *((corner + kept) * image.size)))
    size = np.round(rng.uniform(0.5, 1.2) * np.array(image.size)).astype(int)
    return image.resize(tuple(size), Image.Resampling.LANCZOS)


def plant(photos, folder, rng):
    """Fill `folder` with the photos and some copies, and return the names of the planted pairs."""
    for number, path in enumerate(photos):
        (folder / f"{number:04}.jpg").write_bytes(path.read_bytes())
    planted = set()
    for turn, number in enumerate(rng.choice(len(photos), N_PLANTED, replace=False)):
        copy = altered(photos[number], rng, crop=turn % 4 > 0)
        copy.save(folder / f"copy-{number:04}.jpg", quality=int(rng.integers(60, 96)))
        planted.add(frozenset([f"{number:04}", f"copy-{number:04}"]))
    return planted


def time_search(n_rows):
    """Print the CPU time that proposing pairs takes, on random features of DINOv2's width."""
    blocks = np.random.default_rng(0).standard_normal((2, n_rows, 384), np.float32)
    start = time.process_time()
    near_duplicates(Views({"a-max": blocks[0], "a-regions": blocks[1]}), n_jobs=1)
    print(f"Searching {n_rows:,} rows: {time.process_time() - start:.1f} CPU seconds")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--features", default="dinov2")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--report")
    parser.add_argument("--search", type=int, metavar="N_ROWS", help="only time the search")
    arguments = parser.parse_args()
    if arguments.search:
        time_search(arguments.search)
        return
    photos = [path for folder in arguments.folders for path in sorted(folder.rglob("*.jpg"))]
    with tempfile.TemporaryDirectory() as name:
        folder, table = Path(name), Path(name) / "found.csv"
        planted = plant(photos[:N_PHOTOS], folder, np.random.default_rng(arguments.seed))
        options = ["--features", arguments.features, "-o", table]
        options += ["--report", arguments.report] if arguments.report else []
        subprocess.run([sys.executable, "-m", "taxokern", "check", folder, *options], check=True)
        pairs = pd.read_csv(table)[["item", "other"]].to_numpy()
    found = {frozenset(Path(item).stem for item in pair) for pair in pairs}
    print(
        f"Found {len(found & planted)} of {len(planted)}, and {len(found - planted)} other pairs:"
    )
    print(*sorted(" and ".join(sorted(pair)) for pair in found - planted), sep="\n")


if __name__ == "__main__":
    main()
