"""Text columns against pandas' dummies, whether the block is dense or sparse."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from taxokern import MKLClassifier, Views
from taxokern.datasets import read_dataset
from taxokern.exceptions import InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::taxokern.exceptions.InputWarning")
N = 900


def towns(n_levels, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(N) % 2
    frame = pd.DataFrame({"id": [f"s{row}" for row in range(N)], "x": rng.normal(y).round(2)})
    frame["town"] = [f"town {number}" for number in rng.integers(n_levels, size=N)]
    frame["size"] = rng.integers(3, size=N).astype(float)
    frame.loc[::50, "town"] = frame.loc[::70, "size"] = None
    return frame.assign(label=np.array(["a", "b"])[y])


def expected(frame, levels):
    dummies = pd.get_dummies(frame["town"]).reindex(columns=levels, fill_value=0).astype(float)
    dummies[frame["town"].isna()] = np.nan
    return np.column_stack([frame["x"], dummies, frame["size"]])


def read(frame, path, **options):
    frame.to_csv(path, index=False)
    return read_dataset(path, **options)


@pytest.mark.parametrize("n_levels", [4, 400])
def test_training_and_new_rows(tmp_path, n_levels):
    old, new, path = towns(n_levels), towns(n_levels + 9, 1), tmp_path / "t.csv"
    levels, data = sorted(set(old["town"].dropna())), read(old, path)
    as_trained = read(new, path, columns=data.X.columns).X
    for X, frame in (data.X, old), (as_trained, new):
        assert sparse.issparse(X["t"]) == (n_levels == 400)
        assert_array_equal(X.to_table(), expected(frame, levels))
    on_its_own = read(new, path).X
    joined = Views.concatenate([data.X, on_its_own])
    assert_array_equal(joined[N:].to_table(), expected(new, levels))

    def scores(train, test):
        return MKLClassifier(missing="impute").fit(train, data.y).decision_function(test)

    dense = scores(Views({"t": expected(old, levels)}), Views({"t": expected(new, levels)}))
    assert_allclose(scores(data.X, on_its_own), dense, atol=1e-3)


def test_a_sparse_table_is_joined_and_loses_its_copy_of_the_label(tmp_path):
    frame = towns(400).assign(code=lambda rows: rows["label"].map({"a": 7, "b": 3}))
    some = frame[:30:-1].drop(columns="label")
    frame[["id", "x", "label"]].to_csv(tmp_path / "a.csv", index=False)
    some.to_csv(tmp_path / "b.csv", index=False)
    with pytest.warns(InputWarning, match="'code', a copy of the label"):
        data = read_dataset([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert sparse.issparse(data.X["b"])
    right = expected(frame, sorted(set(some["town"].dropna())))
    right[:31] = np.nan
    assert_array_equal(data.X.select(["b"]).to_table(), right)
    lacking = read_dataset(tmp_path / "a.csv", columns=data.X.columns).X
    assert sparse.issparse(lacking["b"])
    assert lacking.absent["b"].all()


def test_a_column_that_differs_from_the_label_in_one_row_is_no_copy(tmp_path):
    frame = pd.DataFrame({"label": np.arange(3000) // 1000})
    frame["copy"], frame["near"] = frame["label"], frame["label"].mask(frame.index == 1, 2)
    assert read(frame, tmp_path / "t.csv").X.columns["t"] == ["near"]
