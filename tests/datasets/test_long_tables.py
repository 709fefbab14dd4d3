"""Files that are too long to be read at once, scaled down to a few hundred rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from taxokern._memory import memory_budget
from taxokern.datasets import read_dataset
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.files import _precision
from taxokern.files.tables import _long

pytestmark = pytest.mark.filterwarnings("ignore")
N_ROWS, TIGHT = 400, "600kB"


@pytest.fixture(autouse=True)
def short_tables_are_long(monkeypatch):
    monkeypatch.setattr(_precision, "_SMALL", 0)
    monkeypatch.setattr(_long, "_FEWEST_ROWS", 100)
    monkeypatch.setattr(_long, "_PART_CELLS", 64 * 130)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(N_ROWS, 60))).add_prefix("x")
    numbers["x7"], numbers.loc[300, "x9"] = rng.integers(9, size=N_ROWS), np.nan
    ids = pd.DataFrame({"id": [f"{row:04}" for row in range(N_ROWS)]})
    return ids.join(numbers).assign(label=rng.integers(3, size=N_ROWS))


def assert_read_alike(path, budget=TIGHT, **options):
    whole = read_dataset(path, **options)
    with memory_budget(budget), pytest.warns(FallbackWarning, match="single precision"):
        in_parts = read_dataset(path, **options)
    assert (in_parts.items, in_parts.X.columns) == (whole.items, whole.X.columns)
    np.testing.assert_array_equal(in_parts.y, whole.y)
    table = in_parts.X.to_table()
    assert table.dtype == np.float32
    np.testing.assert_array_equal(table, whole.X.to_table().astype(np.float32))


def with_line(text, number, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:number], line, *lines[number:]])


@pytest.mark.parametrize(
    "written",
    [
        lambda f: f.to_csv(index=False),
        lambda f: f.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
        lambda f: f.to_csv(index=False, lineterminator="\r"),
        lambda f: "# made today\n" + f.to_csv(quoting=2) + "\n# the end\n",
        lambda f: with_line(f.to_csv(index=False), 250, "# a remark\n\n"),
        lambda f: f.to_csv(index=False) + "Total" + ",1" * 61 + "\n",
        lambda f: f.assign(note=[f'two\n"lines" {i}' for i in f.index]).to_csv(index=False),
        lambda f: f.assign(x20=np.resize(["red", "blue", ""], N_ROWS)).to_csv(index=False),
        lambda f: f.assign(label=f["label"].astype(str).mask(f.index % 9 == 0)).to_csv(index=False),
        lambda f: f.to_csv(index=False).replace("\n", ",\n"),
    ],
)
def test_text_is_read_as_it_is_at_once(tmp_path, frame, written):
    (path := tmp_path / "long.csv").write_bytes(written(frame).encode())
    assert_read_alike(path)


def test_parquet_and_archives_are_read_as_they_are_at_once(tmp_path, frame):
    frame.to_parquet(tmp_path / "columns.parquet", row_group_size=90)
    assert_read_alike(tmp_path / "columns.parquet", drop="x30")
    numbers = frame.filter(like="x").to_numpy(float)
    frame[["id", "label"]].assign(vector=list(numbers)).to_parquet(tmp_path / "lists.parquet")
    assert_read_alike(tmp_path / "lists.parquet")
    for order in "CF":
        np.savez(tmp_path / "a.npz", x=np.asarray(numbers, order=order), label=frame["label"])
        assert_read_alike(tmp_path / "a.npz")


def test_the_features_are_never_copied(tmp_path):
    numbers = np.random.default_rng(0).random((5000, 200), np.float32)
    table = pd.DataFrame(numbers).add_prefix("x").assign(label=np.arange(5000) % 3)
    table.to_parquet(path := tmp_path / "long.parquet")
    with memory_budget("12MB"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(_long, "_PART_CELLS", 2**16)
        tracemalloc.start()
        dataset = read_dataset(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    np.testing.assert_array_equal(dataset.X["long"], numbers)
    assert peak < 1.9 * numbers.nbytes


def test_faults_far_down_are_located(tmp_path, frame):
    path, text = tmp_path / "long.csv", frame.to_csv(index=False)
    for line, message in [
        ("a" + ",0.5" * 30 + ",oops" + ",1" * 30 + "\n", "line 351, column 'x30': 'oops'"),
        ("a" + ",0.5" * 70 + "\n", "line 351 has 71 cells"),
        ("a" + ",0.5" * 30 + ',"1,000"' + ",1" * 30 + "\n", "line 351.*decimals or thousands"),
    ]:
        path.write_text(with_line(text, 350, line))
        with memory_budget(TIGHT), pytest.raises(InputError, match=message):
            read_dataset(path)


def test_a_file_that_cannot_fit_is_refused_with_the_memory_it_needs(tmp_path, frame):
    frame.to_csv(tmp_path / "long.csv", index=False)
    np.savez(tmp_path / "long.npz", x=frame.filter(like="x").to_numpy(float), label=frame["label"])
    for name in "long.csv", "long.npz":
        with memory_budget("100kB"), pytest.raises(InputError, match=r"needs about .* kB"):
            read_dataset(tmp_path / name)
