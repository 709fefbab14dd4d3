import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from taxokern.datasets import read_dataset
from taxokern.exceptions import InputError, InputWarning
from taxokern.views._internal import to_dense

pytestmark = pytest.mark.filterwarnings("ignore::taxokern.exceptions.InputWarning")

RNG = np.random.default_rng(0)
A, B, Y = RNG.normal(size=(12, 3)), RNG.normal(size=(12, 5)), np.arange(12) % 3 + 1
NAMES = np.array(["ant", "beetle", "moth"])[Y - 1]


def cell(*values):
    array = np.empty(len(values), object)
    for position, value in enumerate(values):
        array[position] = value
    return array


@pytest.fixture
def read(tmp_path):
    def read(variables, **options):
        io.savemat(tmp_path / "a.mat", variables, do_compression=True)
        return read_dataset(tmp_path / "a.mat", **options)

    return read


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"X": cell(A, B), "Y": Y[:, None]}, ["X{1}", "X{2}"]),
        ({"X": cell(A.T, B.T)[:, None], "gt": Y.astype(float)}, ["X{1}", "X{2}"]),
        (
            {"X1": A, "X2": B.T, "y": Y.astype(np.uint8), "k": 3, "note": "text", "e": {}},
            ["X1", "X2"],
        ),
        ({"X": A, "Y": B, "gnd": cell(*Y)}, ["X", "Y"]),
        ({"d": cell(sparse.csc_array(A.T), B.T), "truelabel": cell(Y, Y)}, ["d{1}", "d{2}"]),
        ({"data": {"a": A, "b": sparse.csc_array(B), "labels": Y}}, ["data.a", "data.b"]),
    ],
)
def test_the_usual_layouts(read, variables, names):
    data = read(variables)
    assert data.X.names == names
    assert_array_equal(to_dense(data.X[names[0]]), A)
    assert_array_equal(to_dense(data.X[names[1]]), B)
    assert_array_equal(data.y, Y.astype(str))


def test_the_layout_is_announced_and_sparse_views_stay_sparse(read):
    with pytest.warns(InputWarning, match=r"12 items from 'a' \(one column per item\).* in 'y'"):
        assert sparse.issparse(read({"a": sparse.csc_array(A.T), "y": Y}).X["a"])


@pytest.mark.parametrize("labels", [NAMES, cell(*NAMES), cell(*NAMES)[:, None]])
def test_text_labels_ids_and_groups(read, labels):
    ids = [f"s{row}" for row in range(12)]
    variables = {"X": A, "species": labels, "Y": Y, "id": cell(*ids), "site": np.arange(12) // 2}
    data = read(variables, label_column="species", groups="site")
    assert (data.X.names, data.items, data.y.tolist()) == (["X"], ids, NAMES.tolist())
    assert_array_equal(data.groups, (np.arange(12) // 2).astype(str))


def test_a_matrix_of_signs_is_multi_label(read):
    marks = B > 0
    assert_array_equal(read({"X": A, "Y": 2 * marks.T - 1}).y, marks)


def test_labels_from_a_file(read, tmp_path):
    (tmp_path / "y.csv").write_text("\n".join(["label", *NAMES]))
    assert_array_equal(read({"X": cell(A.T, B.T)}, labels=tmp_path / "y.csv").y, NAMES)


def test_a_square_view_follows_the_others_or_is_refused(read):
    square = RNG.normal(size=(12, 12))
    assert_array_equal(read({"S": square, "A": A.T, "y": Y}).X["S"], square.T)
    assert_array_equal(read({"S": square, "y": Y}, transpose=True).X["S"], square.T)
    with pytest.raises(InputError, match=r"'S' is square.*--transpose"):
        read({"S": square, "y": Y})


def test_variables_that_do_not_agree(read):
    variables = {"train": A, "test": B[:4], "y": Y}
    with pytest.raises(InputError, match=r"'test' is \(4, 5\).*--drop"):
        read(variables)
    assert read(variables, drop="test").X.names == ["train"]
    with pytest.raises(InputError, match="different labels in 'y', 'gt'"):
        read({"X": A, "y": Y, "gt": Y[::-1]})
    with pytest.raises(InputError, match="Its variables are 'X', 'kind'"):
        read({"X": A, "kind": Y})


@pytest.mark.parametrize("n_rows", [1, 3, 12])
@pytest.mark.parametrize("stored", [np.asarray, np.transpose])
def test_new_items_are_read_as_in_training(read, n_rows, stored):
    columns = read({"X": stored(A), "y": Y}).X.columns
    new = read({"X": stored(A[:n_rows])}, columns=columns, labelled=False).X
    assert_array_equal(new["X"], A[:n_rows])
    assert new.columns == columns


def test_files_that_scipy_cannot_read(tmp_path):
    io.savemat(path := tmp_path / "a.mat", {"X": A, "y": Y}, do_compression=True)
    whole = path.read_bytes()
    for content, cause in [
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(512), "format 7.3"),
        (b"# Created by Octave 8.4.0\n# name: X\n".ljust(200), "cannot be read"),
        *((whole[:size], "cannot be read") for size in (10, 100, 140, 300)),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"{cause}.*'-v7'"):
            read_dataset(path)
