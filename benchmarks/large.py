"""Fit under a memory budget. Each fit runs in its own process, to measure its peak memory.

    python benchmarks/large.py awa DATA/awa     # 24,380 rows in 4 GB
    python benchmarks/large.py close DATA/awa   # 8,000 rows: landmarks against exact kernels
    python benchmarks/large.py classes          # 2,000 synthetic classes in 8 GB
    python benchmarks/large.py fashion [FOLDER] # 6,000 and 60,000 images in 8 GB
    python benchmarks/large.py million          # 100,000 and 1,000,000 synthetic rows in 4 GB

`million` writes a Parquet file of float64, which takes 3 GB in the temporary folder. It takes
`--format csv` or `npz`, and `--clusters 4` for classes that no linear model separates well.
Further options go to `taxokern fit`. Needs Linux or macOS.
"""

import argparse
import gzip
import json
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from voc import run

from taxokern import load

DEBIAN = "/usr/share/datasets/fashion-mnist"
PIECE = 10_000  # rows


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


def embeddings(n_rows, seed, clusters):
    """Yield pieces of rows with 384 correlated columns, and their 50 classes of unequal size.

    The classes come in 10 families. With one cluster each, logistic regression is the true model.
    """
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    families = np.tile(world.normal(size=(10, 32)), (5, 1))[:, None]
    centres = 0.7 * families + 0.3 * world.normal(size=(50, 1, 32))
    centres = centres + 0.4 * world.normal(size=(50, clusters, 32))
    scales = np.arange(1, 385)[:, None] ** -0.5
    rotation = scales * np.linalg.qr(world.normal(size=(384, 384)))[0]
    shares = 1 / np.arange(5, 55)
    for _ in range(n_rows // PIECE):
        labels = rng.choice(50, PIECE, p=shares / shares.sum())
        rows = rng.normal(size=(PIECE, 384))
        rows[:, :32] += centres[labels, rng.integers(clusters, size=PIECE)]
        yield rows @ rotation, labels


def write_pieces(path, pieces, n_rows):
    """Write rows that are never in memory together."""
    if path.suffix == ".npz":
        header, labels = {"descr": "<f8", "fortran_order": False, "shape": (n_rows, 384)}, []
        with zipfile.ZipFile(path, "w") as archive:
            with archive.open("embedding.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for rows, some in pieces:
                    member.write(rows.tobytes())
                    labels.append(some)
            with archive.open("label.npy", "w") as member:
                np.save(member, np.concatenate(labels))
        return path
    is_text, writer = path.suffix == ".csv", None
    open_writer = partial(pa.parquet.ParquetWriter, use_dictionary=False)
    for number, (rows, labels) in enumerate(pieces):
        ids = [f"row{row}" for row in range(number * PIECE, (number + 1) * PIECE)]
        values = np.asfortranarray(rows.round(6) if is_text else rows)
        table = pa.table({"id": ids, "label": labels} | {f"x{j}": values[:, j] for j in range(384)})
        writer = writer or (pa.csv.CSVWriter if is_text else open_writer)(path, table.schema)
        writer.write_table(table)
    writer.close()
    return path


def linear_accuracy(train, test):
    """Fit logistic regression on all rows in memory. Whitening lets it converge quickly."""
    (X, y), (X_test, y_test) = (
        map(np.concatenate, zip(*((r.astype(np.float32), y) for r, y in pieces), strict=True))
        for pieces in (train, test)
    )
    whitening = PCA(whiten=True).fit(X[:100_000])
    peer = LogisticRegression(max_iter=300).fit(whitening.transform(X), y)
    return peer.score(whitening.transform(X_test), y_test)


def million(_, folder, options):
    parser = argparse.ArgumentParser()
    parser.add_argument("--format", choices=["parquet", "csv", "npz"], default="parquet")
    parser.add_argument("--clusters", type=int, default=1)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    own, options = parser.parse_known_args(options)
    draw, seconds = partial(embeddings, clusters=own.clusters), []
    test = write_pieces(folder / f"test.{own.format}", draw(100_000, 1), 100_000)
    for n_rows in own.rows:
        train = write_pieces(folder / f"train.{own.format}", draw(n_rows, 2), n_rows)
        title = f"{n_rows:,} rows in {train.stat().st_size / 1e9:.1f} GB"
        seconds.append(fit_and_score(title, train, test, "--memory", "4GB", *options))
        print("Its views:", load(folder / "model.tk").learner_.view_metrics_)
    print(f"The last fit takes {seconds[-1] / seconds[0]:.1f} times as long as the first.")
    for n_rows in own.rows:  # Last, because a process starts with the peak memory of its parent.
        accuracy = linear_accuracy(draw(n_rows, 2), draw(100_000, 1))
        print(f"Logistic regression on {n_rows:,} rows: accuracy {accuracy:.2%}", flush=True)


def main():
    studies = {study.__name__: study for study in (awa, close, classes, fashion, million)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("source", type=Path, nargs="?", default=DEBIAN)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        studies[arguments.study](arguments.source, Path(folder), options)


if __name__ == "__main__":
    main()
