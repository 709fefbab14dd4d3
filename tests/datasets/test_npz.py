from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from taxokern.datasets import read_dataset
from taxokern.datasets._internal import options_of, read_batches
from taxokern.datasets.arrays._npz import write_npz
from taxokern.exceptions import InputError
from taxokern.views import Views


@pytest.mark.parametrize(
    "y", [None, np.array(["007", "é"]), pd.DataFrame({"cat": [1, np.nan]})], ids=type
)
def test_written_views_come_back(y):
    views = Views(
        {"sift/1x1": sparse.csr_array(np.eye(2, 5, dtype=np.uint16)), "file": np.ones((2, 1))},
        kernels={"sift/1x1": "chi2"},
        scales={"file": "l1"},
        products={"both": ["sift/1x1", "file"]},
        families={"both": "words"},
        absent={"file": np.array([False, True])},
        columns={"file": ["size"]},
    )
    write_npz("f.npz", views, ["a.jpg", "b.jpg"], y)
    data = read_dataset("f.npz", labelled=y is not None)
    assert (data.items, repr(data.y)) == (["a.jpg", "b.jpg"], repr(y))
    for hint in ("names", "kernels", "scales", "products", "families", "columns"):
        assert getattr(data.X, hint) == getattr(views, hint)
    assert data.X["sift/1x1"].dtype == np.uint16
    assert_array_equal(data.X["sift/1x1"].toarray(), np.eye(2, 5))
    assert data.X.absent["file"].tolist() == [False, True]


def test_plain_archives_add_rows():
    np.savez("a.npz", v=np.eye(2), label=[1.0, 2.0], site=[7, 8])
    np.savez("b.npz", v=np.ones((1, 2)), label=[b"owl"], site=[9])
    data = read_dataset(["a.npz", "b.npz"], groups="site")
    assert data.X["v"].tolist() == [[1, 0], [0, 1], [1, 1]]
    assert (data.y.tolist(), data.groups.tolist()) == (["1", "2", "owl"], ["7", "8", "9"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "no array 'label'"),
        ({"label": np.array(["a", "b"], dtype=object)}, "never loaded"),
        ({"label": [1, 2, 3]}, r"shape \(3,\), but the views have 2 rows"),
        ({"label": [0.3, 1.7]}, "look like measurements"),
        ({"label": [[1, -1], [0, 1]]}, "0, 1 or NaN"),
        ({"label": [1, 2], "w": np.eye(3)}, r"f\.npz.*'w' has 3 rows"),
    ],
)
def test_bad_archives(arrays, message):
    np.savez("f.npz", v=np.eye(2), **arrays)
    with pytest.raises(ValueError, match=message):
        read_dataset("f.npz")


def test_a_cut_archive_is_refused():
    np.savez("f.npz", v=np.eye(2), label=[1, 2])
    Path("f.npz").write_bytes(Path("f.npz").read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        read_dataset("f.npz")


def test_archives_keep_the_fingerprint_as_the_first_release_wrote_it():
    for name in ("f1", "f2"):
        write_npz(f"{name}.npz", Views({"v": np.eye(3)}, fingerprint=name), list("abc"), None)
    with ZipFile("f1.npz") as archive:
        assert archive.comment == b"taxokern codebooks f1"
    assert read_dataset("f1.npz", labelled=False).X.fingerprint == "f1"
    options = options_of(label_column="label", groups=None, id_column=None, transpose=False)
    batches = read_batches(["f2.npz"], options, 2, pytest.fail)
    assert [batch.X.fingerprint for batch in batches] == ["f2", "f2"]
    with pytest.raises(InputError, match="different codebooks"):
        read_dataset(["f1.npz", "f2.npz"], labelled=False)
