import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from taxokern.selection._internal import encode_targets

CONCEPTS = np.array([[1, 0], [0, np.nan], [0, 1], [0, 1]])


def row_costs(targets, sample_weight, class_weight):
    return targets.task.make_problems(targets, sample_weight, class_weight, None, None).costs


@pytest.mark.parametrize(
    "y",
    [
        ["NA", "007", "NA"],
        [1, -1, 1],
        [True, False, True],
        [2.0, 1.0, 2.0],
        np.array([2, 1, 2], dtype=object),
        np.array([b"b", b"a", b"b"]),
        pd.Series(["b", "a", "b"], dtype="string"),
        pd.Series([2, 1, 2], dtype="Int64"),
        pd.Series([True, False, True], dtype="boolean"),
        pd.Categorical(["b", "a", "b"], categories=["unused", "b", "a"]),
    ],
)
def test_two_classes_of_any_type_make_one_problem(y):
    targets = encode_targets(y)
    assert targets.classes[targets.codes].tolist() == list(y)
    assert_array_equal(targets.matrix, [[1], [0], [1]])
    assert not targets.task.multilabel


def test_column_vector():
    with pytest.warns(DataConversionWarning, match="A column-vector y"):
        targets = encode_targets([["c"], ["a"], ["b"]])
    assert_array_equal(targets.matrix, np.eye(3)[[2, 0, 1]])


@pytest.mark.parametrize("dtype", ["float32", "Int8", "Float64", "boolean", object])
def test_table_of_concepts(dtype):
    targets = encode_targets(pd.DataFrame(CONCEPTS, columns=["dog", "cat"]).astype(dtype))
    assert targets.classes.tolist() == ["dog", "cat"]
    assert_array_equal(targets.matrix, CONCEPTS)
    assert targets.task.multilabel
    assert targets.codes is None


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_array, sparse.coo_matrix])
def test_matrix_of_concepts(form):
    targets = encode_targets(form(CONCEPTS))
    assert targets.classes.tolist() == [0, 1]
    assert_array_equal(targets.matrix, CONCEPTS)


@pytest.mark.parametrize(("value", "side"), [(0, "positive"), (1, "negative")])
def test_one_sided_concept_gets_a_notice(value, side):
    with pytest.warns(UserWarning, match=f"No {side} rows for 'cat'"):
        encode_targets(pd.DataFrame({"dog": [0, 1], "cat": [value, np.nan]}))


@pytest.mark.parametrize(
    "y",
    [np.arange(10), np.arange(100).repeat(np.arange(100) % 5 + 1), [f"sp{i}" for i in range(50)]],
)
def test_small_classes_are_legal(y):
    assert len(encode_targets(y).classes) == len(set(y))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([], "empty"),
        ("label", "y should be a 1d array"),
        (["a", "a"], "1 class, 'a'"),
        ([0.5, 1], "Unknown label type: continuous"),
        ([np.inf, 1], "inf at row 0"),
        ([0, 1, np.nan], "no label .* row 2"),
        (["a", "b", np.nan], "no label .* row 2"),
        (pd.Series(["a", None, "b"], dtype="string"), "no label .* row 1"),
        (["a", 1], "Unknown label type"),
        ([1j, 2j], "Complex data not supported"),
        (np.arange(50), "50 different numbers in 50 rows"),
        (np.linspace(0, 1, 50).astype(str), "50 different numbers in 50 rows"),
        ([["a"], ["a", "b"]], "MultiLabelBinarizer"),
        ([[0, 1], [2, 0]], "2 at row 1, column 0"),
        ([["a", "b"], ["b", "a"]], "'a' at row 0, column 0"),
        (np.full((2, 2), np.nan), "Every label"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), "repeats the columns 'a'"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        encode_targets(y)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 3}])
def test_costs_are_those_of_scikit_learn_on_repeated_rows(class_weight):
    y, weight = np.array(list("aaabbc")), np.array([1, 2, 3, 1, 2, 2])
    costs = row_costs(encode_targets(y), weight, class_weight)
    expected = compute_sample_weight(class_weight, y.repeat(weight))
    assert_allclose((costs.T / weight).repeat(weight, axis=1), [expected] * 3)


@pytest.mark.parametrize(
    ("class_weight", "expected"),
    [
        (None, [[1, 1], [1, 0], [1, 1], [2, 2]]),
        ({1: 5}, [[1, 1], [1, 0], [1, 5], [2, 10]]),
        ("balanced", [[5 / 2, 2], [5 / 8, 0], [5 / 8, 2 / 3], [5 / 4, 4 / 3]]),
    ],
)
def test_costs_of_concepts_on_paper(class_weight, expected):
    assert_allclose(row_costs(encode_targets(CONCEPTS), [1, 1, 1, 2], class_weight), expected)


def test_balancing_skips_a_class_without_weight():
    costs = row_costs(encode_targets([0, 1, 2]), [0, 1, 3], "balanced")
    assert_allclose(costs[:, 0], [0, 2, 2])


@pytest.mark.parametrize(
    ("sample_weight", "class_weight", "message"),
    [
        ([1, 1, 1], None, r"expected \(2,\)"),
        (np.ones((2, 2)), None, r"expected \(2,\)"),
        ([1, -1], None, "-1.0 at row 1"),
        ([np.nan, 1], None, "nan at row 0"),
        ([0, 0], None, "weight is zero"),
        ([0, 1], None, "2 classes"),
        (None, "even", "'balanced' or a dict"),
        (None, {"A": 2}, r"names \['A'\]"),
        (None, {"a": -2}, "of 'a' must be finite"),
    ],
)
def test_bad_weights(sample_weight, class_weight, message):
    with pytest.raises(ValueError, match=message):
        row_costs(encode_targets(["a", "b"]), sample_weight, class_weight)
