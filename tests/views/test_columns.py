import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator

from taxokern.exceptions import InputError
from taxokern.views._columns import estimator_views, split_columns

TABLE = np.arange(8).reshape(2, 4)
NAMES = list("wxyz")


@pytest.mark.parametrize(
    "key", [["x", "y"], [1, -2], range(1, 3), slice(1, 3), slice("x", "y"), np.r_[0, 1, 1, 0] > 0]
)
def test_every_way_to_give_columns(key):
    X = split_columns(TABLE, {"middle": key, "first": "w"}, NAMES)
    np.testing.assert_array_equal(X["middle"], TABLE[:, 1:3])
    assert X.columns == {"middle": ["x", "y"], "first": ["w"]}


def test_default_is_one_view_and_sparse_stays_sparse():
    assert split_columns(TABLE, None, None).names == ["all"]
    assert sparse.issparse(split_columns(sparse.csc_matrix(TABLE), {"a": [0]}, None)["a"])


@pytest.mark.parametrize(
    ("key", "names", "message"),
    [
        (["q"], NAMES, "asks for 'q'"),
        (["x"], list("xxyz"), "twice"),
        (["x"], None, "no column names"),
        ([4], None, "of the 4 columns"),
        ([True], None, "of the 4 columns"),
        (slice(5, 9), None, "selects none"),
    ],
)
def test_bad_columns(key, names, message):
    with pytest.raises(ValueError, match=message):
        split_columns(TABLE, {"a": key}, names)


def test_reading_data_does_not_import_scikit_learn():
    code = (
        "import sys, taxokern.views._internal, taxokern.datasets._internal; "
        "sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_table_that_scikit_learn_refuses_is_bad_input():
    estimator = BaseEstimator()
    estimator_views(estimator, TABLE, None, reset=True)
    with pytest.raises(InputError, match="X has 3 features, but BaseEstimator is expecting 4"):
        estimator_views(estimator, TABLE[:, :3], None, reset=False)
