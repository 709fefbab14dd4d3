import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from taxokern import AttributeFeatures, Views
from taxokern.exceptions import InputError

TABLE = pd.DataFrame(
    {"striped": [1, 0, 0], "size": [30.0, 2.0, 80.0]}, ["zebra", "Persian cat", "grizzly bear"]
)


def animals(n_rows=60, n_columns=6, signal=2.0):
    rng = np.random.default_rng(0)
    codes = np.arange(n_rows) % 3
    X = signal * rng.normal(size=(3, n_columns))[codes] + rng.normal(5, 1, (n_rows, n_columns))
    return X, TABLE.index.to_numpy()[codes]


@pytest.mark.parametrize("n_columns", [6, 100])
def test_outputs_match_a_ridge_regression_for_each_fold(n_columns):
    X, y = animals(n_columns=n_columns)
    model = AttributeFeatures(TABLE, C=0.1, cv=KFold(7))
    outputs = model.fit_transform(X, y)
    X_unit, goals = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).mean()), TABLE.loc[y].to_numpy()

    def scores(train):
        return X_unit @ Ridge(alpha=5).fit(X_unit[train], goals[train]).coef_.T

    held_out = np.vstack([scores(train)[test] for train, test in KFold(7).split(X)])
    mean, spread = held_out.mean(axis=0), held_out.std(axis=0)
    assert_allclose(outputs, (held_out - mean) / spread, atol=1e-8)
    assert_allclose(model.transform(X), (scores(slice(None)) - mean) / spread, atol=1e-8)
    assert_allclose(model.correlations_["size"], np.corrcoef(outputs[:, 1], goals[:, 1])[0, 1])


@pytest.mark.parametrize("cv", [5, ShuffleSplit(1, random_state=0)])
def test_training_outputs_of_noise_tell_nothing(cv):
    X, y = animals(300, 400, signal=0)
    model = AttributeFeatures(TABLE, C=1, cv=cv)
    striped = y == "zebra"
    assert abs(np.corrcoef(model.fit_transform(X, y)[:, 0], striped)[0, 1]) < 0.2
    assert np.corrcoef(model.transform(X)[:, 0], striped)[0, 1] > 0.9


def test_copies_in_one_group_do_not_leak():
    X, y = animals(150, 200, signal=0)
    groups = np.arange(150).repeat(2)
    model = AttributeFeatures(TABLE, C=1)
    assert model.fit(X[groups], y[groups]).correlations_.min() > 0.6
    assert model.fit(X[groups], y[groups], groups=groups).correlations_.max() < 0.25


def test_a_class_of_one_row_is_held_out_too():
    X, y = animals(60, 100, signal=0)
    y = np.where(y == "zebra", "Persian cat", y)
    y[0] = "zebra"
    model = AttributeFeatures(TABLE, C=1)
    assert model.fit_transform(X, y)[0, 0] < 1 < model.transform(X)[0, 0]


def test_noise_gets_more_shrinkage_than_signal():
    noise, signal = (AttributeFeatures(TABLE).fit(*animals(300, signal=s)).C_ for s in (0, 5))
    assert noise < signal / 10


def test_units_and_containers_do_not_matter():
    X, y = animals()
    expected = AttributeFeatures(TABLE).fit_transform(X, y)
    for same in 1e9 * X, sparse.csr_array(X), pd.DataFrame(X):
        assert_allclose(AttributeFeatures(1e-3 * TABLE).fit_transform(same, y), expected, atol=1e-8)


def test_files_and_spellings(tmp_path):
    X, y = animals()
    expected = AttributeFeatures(TABLE).fit_transform(X, y)
    path = tmp_path / "attributes.csv"
    path.write_text(
        "class;striped;size\r\ngrizzly+bear;0;8,0\r\nyak;0;\r\npersian_cat;0;0,2\r\nZebra;1;3\r\n",
        encoding="utf-8-sig",
    )
    for table in path, str(path), TABLE.reset_index():
        assert_allclose(AttributeFeatures(table).fit_transform(X, y), expected, atol=1e-8)


def test_views_of_histograms_give_named_views():
    X, y = animals(n_columns=1500)
    counts = np.random.default_rng(0).poisson(X.clip(0)).astype(np.uint8)
    views = Views({"words": counts, "shape": X[:, :3]}, kernels={"words": "chi2"})
    model = AttributeFeatures(TABLE)
    output = make_pipeline(model).fit(views[:45], y[:45]).transform(views[45:])
    assert output.columns == {"attributes": ["striped", "size"]}
    assert ((output["attributes"][:, 0] > 0) == (y[45:] == "zebra")).all()
    frame = model.set_output(transform="pandas").transform(views[45:])
    assert frame.columns.tolist() == ["striped", "size"]


def test_a_constant_attribute_is_zero():
    X, y = animals()
    model = AttributeFeatures(TABLE.assign(furry=0.1))
    with pytest.warns(UserWarning, match="'furry' are the same"):
        assert not model.fit_transform(X, y)[:, 2].any()
    assert not model.transform(X)[:, 2].any()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.rename({"zebra": "zebre"}), "'zebra'.*'zebre'"),
        (TABLE.assign(size=[1, np.nan, 2]), "no finite value of 'size' for 'Persian cat'"),
        (TABLE.assign(size=["big", "small", "big"]), "text under 'size'"),
        (pd.concat([TABLE, TABLE[:1]]), "repeats the classes 'zebra'"),
        (pd.concat([TABLE, TABLE["size"]], axis=1), "repeats the attributes 'size'"),
        (TABLE[[]], "has no attributes"),
        (TABLE * 0, "No attribute differs"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        AttributeFeatures(table).fit(*animals())


def out_of_fold(_):
    checks = "general", "data_not_an_array"
    return {f"check_transformer_{name}": "fit_transform is out-of-fold" for name in checks}


@parametrize_with_checks(
    [AttributeFeatures(pd.DataFrame({"rank": np.arange(-1, 50)}, np.arange(-1, 50)), n_jobs=1)],
    expected_failed_checks=out_of_fold,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("X", "message"),
    [(np.eye(5), "X has 5 rows, but y has 6 labels"), (np.full((6, 2), np.nan), "contains NaN")],
)
def test_an_unusable_table_of_features_is_bad_input(X, message):
    with pytest.raises(InputError, match=message):
        AttributeFeatures(pd.DataFrame({"small": [1, 0]})).fit(X, np.arange(6) % 2)
