"""Fit under a memory budget. Each fit runs in its own process, to measure its peak memory.

    python benchmarks/large.py awa DATA/awa     # 24,380 rows in 4 GB
    python benchmarks/large.py close DATA/awa   # 8,000 rows: landmarks against exact kernels
    python benchmarks/large.py classes          # 2,000 synthetic classes in 8 GB
    python benchmarks/large.py fashion [FOLDER] # 6,000 and 60,000 images in 8 GB

Further options go to `taxokern fit`. Needs Linux or macOS.
"""

import argparse
import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.model_selection import train_test_split
from voc import run

from taxokern import load

DEBIAN = "/usr/share/datasets/fashion-mnist"


def fit_and_score(title, train, test, *options):
    model = train.parent / "model.tk"
    output, seconds, peak = run("fit", train, "-o", model, *options)
    [kernels] = [line for line in output.splitlines() if line.startswith("The kernels are")]
    accuracy = json.loads(run("evaluate", model, test, "--json")[0])["accuracy"]
    size = model.stat().st_size
    print(
        f"{title}: accuracy {accuracy:.2%}, fit {seconds:.0f} s, peak {peak / 1e9:.2f} GB, "
        f"model {size / 1e6:.0f} MB. {kernels}",
        flush=True,
    )
    return seconds


def write_split(folder, arrays, train, test):
    for name, rows in ("train", train), ("test", test):
        np.savez(folder / f"{name}.npz", **{key: array[rows] for key, array in arrays.items()})
    return folder / "train.npz", folder / "test.npz"


def write_awa(source, folder, n_train):
    arrays = dict(np.load(source / "views.npz"))
    rows, labels = np.arange(len(arrays["label"])), arrays["label"]
    split = train_test_split(
        rows, train_size=n_train, test_size=0.2, stratify=labels, random_state=0
    )
    return write_split(folder, arrays, *split)


def awa(source, folder, options):
    files = write_awa(source, folder, 24_380)
    fit_and_score("24,380 rows", *files, "--memory", "4GB", *options)


def close(source, folder, options):
    files = write_awa(source, folder, 8000)
    fit_and_score("8,000 rows", *files, "--memory", "8GB", *options)
    fit_and_score("8,000 rows", *files, "--memory", "1.5GB", *options)


def classes(_, folder, options):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(2000), rng.integers(1, 51, 2000))
    codes, n_train = np.r_[codes, rng.choice(codes, 5000)], len(codes)
    rows = rng.normal(size=(2000, 384))[codes] + 2.5 * rng.normal(size=(len(codes), 384))
    arrays = {"embedding": rows.astype(np.float32), "label": np.char.mod("species %d", codes)}
    files = write_split(folder, arrays, slice(n_train), slice(n_train, None))
    fit_and_score(f"{n_train:,} rows of 2,000 classes", *files, "--memory", "8GB", *options)


def fashion(source, folder, options):
    def read(name, header):
        content = gzip.decompress((source / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    def write(name, split, count):
        images = read(f"{split}-images-idx3", 16).reshape(-1, 28, 28)
        for number, label in enumerate(read(f"{split}-labels-idx1", 8)[:count]):
            (place := folder / name / f"class {label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[number]).save(place / f"{number}.png")
        return folder / name

    test, options = write("test", "t10k", 10_000), ["--memory", "8GB", "--no-cache", *options]
    large = fit_and_score("60,000 images", write("all", "train", 60_000), test, *options)
    landmarks = load(folder / "model.tk").learner_.n_landmarks_
    few = write("few", "train", 6000)
    small = fit_and_score("6,000 images", few, test, *options, "--landmarks", landmarks)
    print(f"Ten times the images take {large / small:.1f} times as long.")


def main():
    studies = {study.__name__: study for study in (awa, close, classes, fashion)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("source", type=Path, nargs="?", default=DEBIAN)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        studies[arguments.study](arguments.source, Path(folder), options)


if __name__ == "__main__":
    main()
