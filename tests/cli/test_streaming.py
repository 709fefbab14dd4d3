import io
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from taxokern import MKLClassifierCV, Views
from taxokern.cli import main
from taxokern.datasets.arrays._npz import write_npz
from taxokern.model import Model, _predictions, load, save

N = 130


def rows(n, seed=1):
    rng = np.random.default_rng(seed)
    codes = np.arange(n) % 3
    frame = pd.DataFrame(rng.normal(size=(n, 3)) + 2 * np.eye(3)[codes], columns=["x", "y", "z"])
    frame.insert(0, "id", [f"r{row}" for row in range(n)])
    return frame.assign(site=np.array(["a", "b"])[np.arange(n) % 2], label=[f"c{c}" for c in codes])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Of a table with a text column, and of a dense and a sparse array."""
    folder, train = tmp_path_factory.mktemp("models"), rows(45, 0)
    train.to_csv(folder / "train.csv", index=False)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["fit", str(folder / "train.csv"), "-o", str(folder / "table.tk"), "-p2", "-C1"])
    learner = MKLClassifierCV([2], Cs=[1], missing="impute", kernel="gaussian")
    save(Model(learner).fit(arrays(train), train["label"].to_numpy(str)), folder / "arrays.tk")
    return folder


def arrays(frame):
    values = frame[["x", "y", "z"]].to_numpy()
    return Views({"dense": values, "thin": sparse.csr_array(np.maximum(values - 1, 0))})


@pytest.fixture
def same_in_batches(run, monkeypatch):
    """Runs predict on one batch and on many, and returns the result of many."""

    def check(*arguments, status=0):
        results = []
        for size in (10_000, 16):
            monkeypatch.setattr(_predictions, "_BATCH_ROWS", size)
            results.append(run("predict", *arguments, status=status))
        whole, batched = results
        assert sorted(batched.err.splitlines()) == sorted(whole.err.splitlines())
        if not status:
            frames = [pd.read_csv(io.StringIO(result.out)) for result in results]
            pd.testing.assert_frame_equal(*frames, atol=1e-5)
        return batched

    return check


@pytest.mark.parametrize(
    "options", [["--scores", "--top", 2], ["--rank", 20], ["--split", "list.txt"]]
)
def test_a_messy_table_gives_the_same_answers_and_notices(same_in_batches, models, options):
    frame = rows(N).assign(note='two\nlines, "quoted"')
    frame.loc[[3, 70, 71, 129], "x"] = np.nan
    frame.loc[[5, 100], "site"] = "c", "d"
    frame.loc[80:, ["x", "y", "z"]] = frame.loc[[0], ["x", "y", "z"]].to_numpy()  # ties
    text = frame.to_csv(index=False, sep=";", decimal=",")
    Path("new.csv").write_text(f"Title;;;;;;\n{text}\nTotal;1;2;3;;;\n", encoding="utf-8-sig")
    Path("list.txt").write_text("r120\nr3\nnobody\nr70\n")
    result = same_in_batches(models / "table.tk", "new.csv", *options)
    assert result.err.count("never saw") == result.err.count("never saw 'c', 'd'") == 1
    filled = 2 if "--split" in options else 5  # the row "Total" has no site
    assert result.err.count("missing values") == result.err.count(f"{filled} missing values") == 1
    assert "summary" not in result.err
    assert "--scores" not in options or "\nTotal," in result.out


@pytest.mark.parametrize("n", [24, 49, 64, 65, 66])
def test_rows_without_ids_are_numbered_through(same_in_batches, models, n):
    rows(n).drop(columns="id").to_csv("new.tsv", sep="\t", index=False)
    out = same_in_batches(models / "table.tk", "new.tsv").out
    assert pd.read_csv(io.StringIO(out))["item"].tolist() == list(range(1, n + 1))


def test_a_transposed_table_is_read_whole(same_in_batches, models):
    rows(N).set_index("id").T.to_csv("new.csv")
    assert same_in_batches(models / "table.tk", "new.csv").out.count("\n") == N + 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"late,1,oops,1,a,c0", "line 132, column 'y'"),
        (b"late,1,inf,1,a,c0", "in row 130, column 'y'"),
        (b"late,1", "line 132 has 2 cells"),
        (b"caf\xe9,1,1,1,a,c0", "line 132: the text is not UTF-8"),
    ],
)
def test_a_late_fault_is_located_and_spares_the_old_output(same_in_batches, models, line, message):
    Path("new.csv").write_bytes(rows(N).to_csv(index=False).encode() + line)
    Path("out.csv").write_text("old")
    assert message in same_in_batches(models / "table.tk", "new.csv", "-o", "out.csv", status=1).err
    assert {path.name for path in Path().iterdir()} == {"new.csv", "out.csv"}
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("kind", ["ours", "by row", "by column"])
def test_archives_give_the_models_own_probabilities(same_in_batches, models, kind):
    X = arrays(rows(N))
    if kind == "ours":
        X = Views(X.blocks, absent={"dense": np.arange(N) % 50 == 49})
        write_npz("new.npz", X, rows(N)["id"], None)
    else:
        order = np.ascontiguousarray if kind == "by row" else np.asfortranarray
        np.savez_compressed("new.npz", dense=order(X["dense"]), thin=X["thin"].toarray(), seed=1)
    found = pd.read_csv(io.StringIO(same_in_batches(models / "arrays.tk", "new.npz").out))
    expected = load(models / "arrays.tk").predict_proba(X).max(axis=1)
    np.testing.assert_allclose(found["probability"], expected, atol=1e-5)
    assert found["item"].iloc[-1] == ("r129" if kind == "ours" else N)


def test_bad_archives_are_refused(same_in_batches, models):
    def error():
        return same_in_batches(models / "arrays.tk", "new.npz", status=1).err

    np.savez("new.npz", dense=np.ones((N, 3)), thin=np.ones((N - 1, 3)))
    assert "129 rows" in error()
    np.savez("new.npz", dense=np.ones((N, 3)), thin=np.ones((N, 3), object))
    assert "Pickled objects" in error()
    Path("new.npz").write_bytes(Path("new.npz").read_bytes()[:500])
    assert "damaged" in error()


def test_a_batch_of_unreadable_images_has_the_same_columns(run, photos, photo_model, monkeypatch):
    monkeypatch.setattr(_predictions, "_BATCH_IMAGES", 2)
    broken = ["a.png", "b.png"]
    for name in broken:
        Path(name).write_text("no image")
    result = run("predict", photo_model, *broken, photos / "test", "--scores")
    frame = pd.read_csv(io.StringIO(result.out))
    assert frame["error"].notna().tolist() == [True] * 2 + [False] * 6
    assert frame["label"][2:].tolist() == [Path(item).parent.name for item in frame["item"][2:]]
    assert result.err.count("Skipped 2 unreadable images") == 1


def test_a_closed_pipe_ends_the_work_quietly(run, models, monkeypatch):
    class Pipe(io.BytesIO):
        def write(self, data):
            if self.tell():
                raise BrokenPipeError(32, "Broken pipe")
            return super().write(data)

    monkeypatch.setattr(_predictions, "_BATCH_ROWS", 16)
    Path("new.csv").write_text(rows(N).to_csv(index=False) + "never read")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(pipe := Pipe()))
        patch.setattr(sys, "stderr", sys.stderr)  # typer replaces both
        assert not run("predict", models / "table.tk", "new.csv", status=1).err
        assert pipe.getvalue().count(b"\n") == 17


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [("table.tk", "new.csv", ["--scores"]), ("arrays.tk", "new.npz", ["--rank", 3])],
)
@pytest.mark.slow
def test_ten_times_the_rows_take_no_more_memory(run, models, monkeypatch, model, data, options):
    monkeypatch.setattr(_predictions, "_BATCH_ROWS", 500)
    peaks = []
    # The first run pays for imports. Up to 1,000 rows, the buffers of the files are still filling.
    for n in (3, 1000, 10_000):
        frame = rows(n)
        frame.to_csv("new.csv", index=False)
        write_npz("new.npz", arrays(frame), frame["id"], None)
        tracemalloc.start()
        try:
            run("predict", models / model, data, "-o", "out.csv", "--jobs", 1, *options)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[2] < 1.4 * peaks[1]


def test_many_classes_make_batches_short(models):
    model = load(models / "table.tk")
    few = _predictions.batch_size(model)
    model.learner_.problem_names_ = list(range(20_000))
    model.learner_.kernel_weights_ = model.learner_.view_importances_ = np.ones((20_000, 1))
    assert _predictions.batch_size(model) * 100 < few


@pytest.mark.parametrize(
    ("cells", "refused"),
    [
        ({40: "1,5", 100: "2.5"}, 102),
        ({40: "2.5", 100: "1,5"}, 42),
        ({40: "1.234", 100: "2.345"}, 42),
        ({40: "1.234", 100: "2.5"}, None),
        ({40: "2.5", 100: "1.234"}, None),
    ],
)
def test_the_decimal_mark_is_judged_on_the_whole_file(same_in_batches, models, cells, refused):
    lines = [f"r{row};{cells.get(row, 1)};2;3;a" for row in range(N)]
    Path("new.csv").write_text("\n".join(["id;x;y;z;site", *lines]))
    result = same_in_batches(models / "table.tk", "new.csv", status=int(bool(refused)))
    assert (f"line {refused}, column 'x': the '.'" in result.err) == bool(refused)


@pytest.mark.parametrize("offset", [6, 8, 10])  # the version, the flags and the method
def test_a_damaged_directory_of_an_archive_is_refused(same_in_batches, models, offset):
    np.savez("new.npz", dense=np.ones((N, 3)), thin=np.ones((N, 3)))
    data = bytearray(Path("new.npz").read_bytes())
    data[data.index(b"PK\1\2") + offset] = 0xFF
    Path("new.npz").write_bytes(data)
    assert "new.npz is damaged" in same_in_batches(models / "arrays.tk", "new.npz", status=1).err


@pytest.mark.parametrize("name", ["new.csv", "new.csv.gz", "new.xlsx"])
def test_a_category_named_like_a_summary_gets_its_answer(run, name):
    health = ["good", "average", "poor", "good"]
    frame = rows(24)[["x", "label"]].assign(health=health * 6)
    frame.to_csv("train.csv", index=False)
    run("fit", "train.csv", "-o", "m.tk", "-p2", "-C1")
    for order in [0, 1, 2, 3], [0, 2, 3, 1]:
        new = frame[["x", "health"]].iloc[order]
        (new.to_excel if name.endswith("xlsx") else new.to_csv)(name, index=False)
        answers = pd.read_csv(io.StringIO(run("predict", "m.tk", name).out))
        assert answers["item"].tolist() == [1, 2, 3, 4]
