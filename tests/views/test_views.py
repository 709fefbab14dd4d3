import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from taxokern import Views
from taxokern.exceptions import InputError

A = np.arange(12.0).reshape(6, 2)
COUNTS = sparse.coo_matrix(np.eye(6, dtype=np.uint16))


@pytest.fixture
def X():
    blocks = {"a": pd.DataFrame(A, columns=["u", "v"]), "b": COUNTS, "c": A}
    return Views(
        blocks,
        kernels={"b": "chi2"},
        products={"bc": ["b", "c"]},
        families={"bc": "words"},
        absent={"b": np.arange(6) == 4},
    )


def test_describes_itself(X):
    assert (len(X), X.shape) == (6, (6, 10))
    assert (X.names, X.view_names) == (["a", "b", "c"], ["a", "bc"])
    assert X.columns == {"a": ["u", "v"]}
    assert (X["b"].format, X["b"].dtype) == ("csr", np.uint16)
    assert "a" in X


@pytest.mark.parametrize(
    "key",
    [[2, 4], [-4, -2], slice(2, 5, 2), np.isin(range(6), [2, 4]), (np.array([2, 4]), ...)],
)
def test_rows_keep_their_hints_and_absence(X, key):
    part = X[key]
    np.testing.assert_array_equal(part["a"], A[[2, 4]])
    np.testing.assert_array_equal(part["b"].toarray(), np.eye(6)[[2, 4]])
    assert part.absent["b"].tolist() == [False, True]
    assert (part.kernels, part.products, part.families) == (X.kernels, X.products, X.families)


@pytest.mark.parametrize("misuse", [np.asarray, list, lambda X: X[0], lambda X: X[:, :2]])
def test_cannot_be_flattened(X, misuse):
    with pytest.raises(TypeError, match="Views is"):
        misuse(X)


def test_concatenate_matches_names(X):
    other = Views({"c": A, "b": np.eye(6), "a": pd.DataFrame(A[:, ::-1], columns=["v", "u"])})
    both = Views.concatenate([X, other])
    np.testing.assert_array_equal(both["a"], np.vstack([A, A]))
    assert np.flatnonzero(both.absent["b"]).tolist() == [4]
    with pytest.raises(ValueError, match="Missing: 'b', 'c'"):
        Views.concatenate([X, Views({"a": A})])


def test_nullable_columns_become_nan():
    frame = pd.DataFrame({"n": pd.array([1, None], dtype="Int64"), "flag": [True, False]})
    np.testing.assert_array_equal(Views({"a": frame})["a"], [[1, 1], [np.nan, 0]])


def test_duplicate_sparse_entries_add_up_in_a_copy():
    given = sparse.csr_array(([1, 2, 3], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert Views({"a": given})["a"].data.tolist() == [2, 4]
    assert given.data.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("blocks", "hints", "message"),
    [
        ({"a": A[:5], "b": A, "c": A}, {}, "'a' has 5 rows, but view 'b' has 6"),
        ({"a": A[:, 0]}, {}, "must be 2-D"),
        ({"a": pd.DataFrame({"city": ["x"]})}, {}, "not numbers: 'city'"),
        ({"a": A * 1j}, {}, "real numbers"),
        ({}, {}, "at least one block"),
        ({"a": A}, {"kernels": {"z": "chi2"}}, "kernels names 'z'"),
        ({"a": A}, {"scales": {"a": "l3"}}, "got 'l3'"),
        ({"a": A, "b": A}, {"products": {"a": ["b"]}}, "name of another block"),
        ({"a": A}, {"absent": {"a": [1, 2]}}, "boolean mask"),
        ({"a": A}, {"columns": {"a": ["u"]}}, "2 columns, but 1 names"),
    ],
)
def test_bad_input(blocks, hints, message):
    with pytest.raises(ValueError, match=message):
        Views(blocks, **hints)


def test_passes_through_scikit_learn():
    y = np.arange(30) % 2
    X = Views({"signal": y[:, None] * 4.0, "other": sparse.eye(30)})
    train, _, y_train, _ = train_test_split(X, y, random_state=0)
    np.testing.assert_array_equal(train["signal"][:, 0], 4 * y_train)
    model = make_pipeline(FunctionTransformer(lambda X: X["signal"]), LogisticRegression())
    assert cross_val_score(model, X, y, cv=3).min() == 1
    assert GridSearchCV(model, {"logisticregression__C": [1, 9]}, cv=3).fit(X, y).score(X, y) == 1


def test_selecting_a_product_brings_its_blocks_and_hints(X):
    part = X.select(["bc"])
    assert (part.names, part.view_names) == (["b", "c"], ["bc"])
    assert (part.kernels, part.families, part.columns) == ({"b": "chi2"}, {"bc": "words"}, {})
    assert part.absent["b"].nonzero()[0].tolist() == [4]
    assert part["c"] is X["c"]


def test_a_selected_factor_is_a_view_of_its_own(X):
    part = X.select(["b", "a"])
    assert (part.view_names, part.products, part.families) == (["b", "a"], {}, {})
    with pytest.raises(InputError, match="'d', but the views are 'a', 'bc', 'b', 'c'"):
        X.select(["d"])


@pytest.mark.parametrize("key", [[1], [False, True], slice(1, None)])
def test_selected_columns_keep_their_names(X, key):
    part = X.select(X.view_names, columns={"a": key, "b": [0, 5]})
    assert (part.columns, part["b"].shape) == ({"a": ["v"]}, (6, 2))
    assert part["a"].tolist() == A[:, 1:].tolist()
    assert X.columns == {"a": ["u", "v"]}


def test_renaming_moves_every_hint(X):
    new = X.rename({"a": "b", "b": "a", "bc": "both"})
    assert (new.names, new.products) == (["b", "a", "c"], {"both": ["a", "c"]})
    assert (new.kernels, new.families) == ({"a": "chi2"}, {"both": "words"})
    assert (new.columns, list(new.absent)) == ({"b": ["u", "v"]}, ["a"])
    with pytest.raises(InputError, match="Two views would be named 'c'"):
        X.rename({"a": "c"})


def test_joining_undoes_selecting(X):
    joined = Views.join([X.select(["a"]), X.select(["bc"])])
    for hint in ("names", "kernels", "products", "families", "columns"):
        assert getattr(joined, hint) == getattr(X, hint)
    assert joined.absent["b"].nonzero()[0].tolist() == [4]
    for name in ("a", "bc"):
        with pytest.raises(InputError, match=f"Two views would be named '{name}'"):
            Views.join([X, Views({name: A})])


def test_a_table_has_nan_where_a_row_lacks_a_block(X):
    expected = np.hstack([A, np.eye(6), A])
    expected[4, 2:8] = np.nan
    np.testing.assert_array_equal(X.to_table(), expected)
    assert not np.shares_memory(X.select(["c"]).to_table(), A)


def test_the_fingerprint_survives_every_operation():
    X, plain = Views({"a": A}, fingerprint="f1"), Views({"a": A})
    results = [X[:2], X.select(["a"]), X.rename({"a": "b"}), Views.concatenate([plain, X, X])]
    results.append(Views.join([plain.rename({"a": "b"}), X]))
    assert {result.fingerprint for result in results} == {"f1"}
    assert Views.join([plain]).fingerprint is Views.concatenate([plain]).fingerprint is None


def test_other_codebooks_can_add_views_but_not_rows():
    X, other = Views({"a": A}, fingerprint="f1"), Views({"b": A}, fingerprint="f2")
    assert Views.join([X, other]).fingerprint == Views.join([other, X]).fingerprint == "f1+f2"
    with pytest.raises(InputError, match="different codebooks"):
        Views.concatenate([X, other.rename({"b": "a"})])


def test_rows_of_different_lengths_are_bad_input():
    with pytest.raises(InputError, match="View 'a' has rows of different lengths"):
        Views({"a": [[1, 2], [3]]})


@pytest.mark.parametrize("key", [[3], [True], ["name"]])
def test_selecting_columns_that_do_not_exist_is_bad_input(key):
    with pytest.raises(InputError, match="must be positions or a mask") as caught:
        Views({"a": np.eye(3)}).select(["a"], columns={"a": key})
    assert caught.value.view == "a"
