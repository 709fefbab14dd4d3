"""Time `read_dataset` against `pyarrow.csv.read_csv` and `pandas.read_parquet`.

    python benchmarks/reading.py [--repeats N]

The tables are synthetic, with a column of ids and one of labels. Each time is the best of the
repeats. The peers only parse the file, whereas `read_dataset` also finds the header, ids and
labels, checks for copies of the label, and builds one array.
"""

import argparse
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from taxokern.datasets import read_dataset

SHAPES = [(100_000, 50), (5_000, 384), (200, 20_000)]
TEXT_COLUMNS = [5_000, 10_000, 20_000]


def labelled(values):
    frame = pd.DataFrame(values).add_prefix("g")
    rows = np.arange(len(frame))
    return frame, pd.DataFrame(
        {"id": [f"s{i}" for i in rows], "label": [f"c{i % 3}" for i in rows]}
    )


def write_csv(frame, path):
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        file.write((",".join(frame.columns) + "\n").encode())
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), file, options)


def compare(name, frame, folder, best, **options):
    write_csv(frame, folder / "t.csv")
    frame.to_parquet(folder / "t.parquet")
    for file, peer in ("t.csv", pyarrow.csv.read_csv), ("t.parquet", pd.read_parquet):
        ours = best(partial(read_dataset, folder / file, **options))
        theirs = best(partial(peer, folder / file))
        print(
            f"{name:<28} taxokern {ours:6.3f} s, {peer.__name__:<12} {theirs:6.3f} s: "
            f"{ours / theirs:.1f}x"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)

    def best(function):
        return min(timeit.repeat(function, "gc.enable()", number=1, repeat=repeats))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for n_rows, n_columns in SHAPES:
            frame, labels = labelled(rng.normal(size=(n_rows, n_columns)).round(4))
            shape = f"{n_rows:,} x {n_columns:,}"
            compare(shape, labels.join(frame), folder, best)
        write_csv(labels, folder / "labels.csv")
        genes = frame.set_axis(labels["id"]).T.reset_index(names="gene")
        options = {"labels": folder / "labels.csv", "transpose": True}
        compare(f"{shape}, genes in rows", genes, folder, best, **options)

        for n_columns in TEXT_COLUMNS:
            frame, labels = labelled(rng.choice(["AA", "AG", "GG"], (200, n_columns)))
            write_csv(labels.join(frame), folder / "t.csv")
            seconds = best(partial(read_dataset, folder / "t.csv"))
            print(
                f"200 x {n_columns:,} text columns: {seconds:.2f} s, "
                f"{1e6 * seconds / n_columns:.0f} microseconds per column"
            )


if __name__ == "__main__":
    main()
