"""`predict` on Parquet and on joined tables gives in batches what it gives when reading whole."""

import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from taxokern.cli import main
from taxokern.datasets.tables import _batches
from taxokern.model import _predictions
from taxokern.workflows import _predict
from taxokern.workflows._options import ReadingOptions

N, WIDTH = 90, 40


def tables(n, seed=1):
    """Return numbers with a covariate, an embedding, and text that makes a sparse view."""
    rng, codes = np.random.default_rng(seed), np.arange(n) % 3
    ids = [f"r{row}" for row in range(n)]
    numbers = pd.DataFrame(rng.normal(size=(n, 3)) + 2 * np.eye(3)[codes], columns=[*"xyz"])
    numbers = numbers.assign(id=ids, age=rng.normal(size=n), label=[f"c{c}" for c in codes])
    vectors = rng.normal(size=(n, WIDTH)) + codes[:, None]
    words = {f"w{j}": [f"k{(row + j) % 20}" for row in range(n)] for j in range(13)}
    return numbers, pd.DataFrame({"id": ids, "v": list(vectors)}), pd.DataFrame({"id": ids} | words)


def write(numbers, vectors, words):
    numbers.to_csv("numbers.csv", index=False)
    vectors.to_parquet("vectors.parquet", index=False, row_group_size=37)
    words.to_csv("words.tsv.gz", sep="\t", index=False)
    return ["numbers.csv", "vectors.parquet", "words.tsv.gz"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        files, quick = write(*tables(45, 0)), ["-p2", "-C1", "--metric", "none"]
        for name, more in ("joined.tk", ["--drop", "age"]), ("adjusted.tk", ["--adjust", "age"]):
            with pytest.raises(SystemExit, match=r"^0$"):
                main(["fit", *files, "-o", name, *quick, *more])
    return folder


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(_predictions, "_BATCH_ROWS", 32)


@pytest.fixture
def as_if_whole(run, models, monkeypatch):
    """Runs predict in batches, and checks it against the reader that holds everything."""

    def check(*arguments, model="joined.tk", status=0):
        with monkeypatch.context() as patch:
            patch.setattr(_predict, "read_batches", lambda *given: iter([given[-1]()]))
            whole = run("predict", models / model, *arguments, "--scores", status=status)
        with monkeypatch.context() as patch:
            patch.setattr(_predict, "read_for_model", lambda *_, **__: pytest.fail("read whole"))
            batched = run("predict", models / model, *arguments, "--scores", status=status)
        assert sorted(batched.err.splitlines()) == sorted(whole.err.splitlines())
        assert status or batched.out == whole.out
        return batched

    return check


def items(result):
    return pd.read_csv(io.StringIO(result.out))["item"].tolist()


@pytest.mark.parametrize("model", ["joined.tk", "adjusted.tk"])
def test_shuffled_tables_with_gaps(as_if_whole, model):
    numbers, vectors, words = (t.sample(frac=1, random_state=k) for k, t in enumerate(tables(N)))
    words.iloc[[3, 70], 2] = "new", ""
    numbers = pd.concat([numbers[5:], numbers[5:8]]).assign(extra=1)  # Three ids are repeated.
    result = as_if_whole(*write(numbers, vectors[:-9], words), model=model)
    assert len(items(result)) == N + 3
    assert all(part in result.err for part in ("lacks 9 of", "'extra'", "never saw 'new'"))


def test_the_order_of_the_other_tables_changes_nothing(as_if_whole):
    numbers, vectors, words = tables(N)
    in_order = as_if_whole(*write(numbers, vectors, words))
    assert as_if_whole(*write(numbers, vectors[::-1], words.sort_values("id"))).out == in_order.out


def test_a_split_a_view_without_a_table_and_a_format_that_is_read_whole(as_if_whole):
    numbers, vectors, words = tables(N)
    write(numbers, vectors, words)
    vectors[::-1].reset_index(drop=True).to_feather("vectors.feather")
    Path("list.txt").write_text("r80\nr3\nnobody\n")
    result = as_if_whole("numbers.csv", "vectors.feather", "--split", "list.txt")
    assert items(result) == ["r3", "r80"]


def test_covariates_from_a_label_file(as_if_whole):
    numbers, vectors, words = tables(N)
    numbers[["id", "age"]][::-1].to_csv("ages.csv", index=False)
    write(numbers.drop(columns="age"), vectors, words)
    as_if_whole("numbers.csv", "--labels", "ages.csv", model="adjusted.tk")


def test_ids_that_must_be_guessed_or_respelled(as_if_whole):
    numbers, vectors, words = tables(N)
    vectors = vectors.assign(id=vectors["id"].str.upper())[::-1]
    files = write(numbers, vectors, words.rename(columns={"id": "barcode"})[::-1])
    assert items(as_if_whole(*files, "--match-ids")) == numbers["id"].tolist()


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("id", "", "line 81: the id is empty"),
        ("y", "oops", "line 81, column 'y'"),
        ("y", "inf", "in row 79, column 'y'"),
        ("y", "1,5", "may mark decimals"),
    ],
)
def test_a_late_fault_has_the_same_message(as_if_whole, column, cell, message):
    numbers, vectors, words = tables(N)
    numbers = numbers.astype(str)
    numbers.loc[79, column] = cell
    assert message in as_if_whole(*write(numbers, vectors, words), status=1).err


def test_ids_that_contradict_the_order_are_refused(as_if_whole):
    numbers, vectors, words = tables(N)
    numbers, vectors = (t.drop(columns="id").assign(serial=range(N)) for t in (numbers, vectors))
    files = write(numbers, pd.concat([vectors[:60], vectors[:59:-1]]), words)
    assert "do not pair the rows" in as_if_whole(*files[:2], status=1).err


def test_a_file_that_changes_between_the_two_readings(run, models, monkeypatch):
    numbers, vectors, words = tables(N)
    join = _batches.dataset_from_tables

    def rewrite_and_join(*arguments):
        write(numbers[:-1][::-1], vectors, words)
        return join(*arguments)

    monkeypatch.setattr(_batches, "dataset_from_tables", rewrite_and_join)
    result = run("predict", models / "joined.tk", *write(numbers, vectors, words), status=1)
    assert "numbers.csv changed while it was read" in result.err


@pytest.mark.parametrize("index", [None, pd.RangeIndex(10, 10 + 2 * N, 2), [*map(hex, range(N))]])
def test_one_parquet_file_with_empty_embeddings(as_if_whole, index):
    vectors = pd.DataFrame({"v": tables(N)[1]["v"].tolist(), "blob": None}, index)
    vectors.iloc[[*range(28), *range(32, 64)], 0] = None  # the first rows, and a whole batch
    vectors.iloc[80, 1] = b"bytes"
    vectors.to_parquet("vectors.parquet", row_group_size=50)
    expected = range(1, N + 1) if index is None else index
    assert items(as_if_whole("vectors.parquet")) == list(expected)


def test_a_parquet_folder_whose_parts_differ_in_type(as_if_whole):
    numbers = tables(N)[0].assign(id=range(N))
    for part, rows in enumerate([numbers[:7], numbers[7:7], numbers[7:].astype({"id": float})]):
        Path(f"numbers/site={part}").mkdir(parents=True)
        rows.to_parquet(f"numbers/site={part}/part.parquet", index=False)
    assert items(as_if_whole("numbers")) == list(range(N))


def test_a_late_embedding_of_another_length_is_refused(run, models):
    vectors = tables(N)[1]
    vectors["v"] = [*vectors["v"][:64], *[np.ones(3)] * (N - 64)]
    vectors.to_parquet("vectors.parquet")
    assert (
        "differ in length" in run("predict", models / "joined.tk", "vectors.parquet", status=1).err
    )


@pytest.mark.parametrize("n_tables", [1, 2])
def test_the_features_are_not_held_in_memory(models, n_tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, peaks = _predict.load(models / "joined.tk"), []
    for n in 50, 3000:  # The first run pays for imports.
        numbers, vectors, _ = tables(n)
        numbers.drop(columns="label").to_parquet("numbers.parquet")
        vectors[::-1].to_parquet("vectors.parquet", data_page_size=2**15, use_dictionary=False)
        options = _predict.options_of(**_predict._arguments_for(model, ReadingOptions(), False))
        files, held = ["vectors.parquet", "numbers.parquet"][:n_tables], pa.total_allocated_bytes()
        tracemalloc.start()
        with pytest.warns(UserWarning, match="No table is given"):
            peaks = [
                tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - held
                for _ in _predict.read_batches(files, options, 200, pytest.fail)
            ]
        tracemalloc.stop()
    assert len(peaks) == 15
    assert max(peaks) < 3000 * WIDTH * 8
