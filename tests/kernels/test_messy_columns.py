"""Wild cells, and gaps that predict the label."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from taxokern import MKLClassifier, Views, load, save
from taxokern.exceptions import InputWarning, ReliabilityWarning
from taxokern.kernels._internal import make_validators
from taxokern.kernels._label_tests import predictive_columns

pytestmark = pytest.mark.filterwarnings("ignore:.*were filled with")
N = 300
Y = np.arange(N) % 2


def normal(n_rows=N, n_columns=10, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def learn(block, y=None, missing="impute", **hints):
    """Return a fitted validator, and the training block as it reads it."""
    X, y = Views({"v": block}, **hints), np.arange(block.shape[0]) % 2 if y is None else y
    validator = make_validators(X, missing)["v"]
    return validator, validator.read(X, np.ones(len(y)), np.eye(y.max() + 1)[y])[0]


@pytest.mark.parametrize("missing", ["error", "impute"])
@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ([0], 999999),
        ([0, 1, 2], [500.5, -3e4, 1e12]),
        (range(60), -9999),
        (range(200), -99),
        (range(60), 1234.5),
    ],
)
def test_wild_cells_get_the_mean_of_the_others(rows, values, missing):
    table = pd.DataFrame(normal()).add_prefix("x")
    expected = table.to_numpy().copy()
    expected[rows, 3] = np.delete(expected[:, 3], rows).mean()
    table.iloc[list(rows), 3] = values
    with pytest.warns(InputWarning, match=f"View 'v' .* 'x3 = {np.ravel(values)[0]:.7g}'") as seen:
        _, read = learn(table, missing=missing)
    assert len(seen) == 1
    np.testing.assert_allclose(read, expected)


def test_codes_among_whole_numbers():
    block = np.random.default_rng(0).integers([0, 1, 20], [2, 6, 90], size=(N, 3))
    block[[0, 1, 2], [0, 1, 2]] = -9999, 999, -99
    with pytest.warns(InputWarning, match="far outside"):
        _, read = learn(block)
    assert np.argwhere(read != block).tolist() == [[0, 0], [1, 1], [2, 2]]
    assert block[0, 0] == -9999


def test_rows_beyond_the_sample_count():
    block = normal(5000, 2)
    block[1::5, 0] *= np.geomspace(1, 1e4, 1000)  # a long tail without a gap
    block[3, 1] = 1e4
    with pytest.warns(InputWarning, match="column 1 = 10000"):
        _, read = learn(block)
    assert np.argwhere(read != block).tolist() == [[3, 1]]


LEGITIMATE = {
    "log-normal": lambda rng: rng.lognormal(0, 2, (N, 500)),
    "Cauchy": lambda rng: rng.standard_cauchy((N, 200)),
    "counts": lambda rng: rng.negative_binomial(
        0.2, 0.2 / (0.2 + rng.lognormal(2, 2, 500)), (N, 500)
    ),
    "mutations": lambda rng: (rng.random((N, 200)) < 0.01) * 1.0,
    "zero or large": lambda rng: (rng.random((N, 5)) < 0.9) * rng.normal(5000, 1, (N, 5)),
    "huge dimensions": lambda rng: rng.normal(size=(N, 50)) * np.r_[1e4, 1e3, np.ones(48)],
    "999 among its like": lambda rng: np.arange(800.0, 800 + N)[:, None],
    "five rows": lambda rng: rng.lognormal(0, 3, (5, 100)),
    "wine": lambda rng: load_wine().data,
    "cancer": lambda rng: load_breast_cancer().data,
    "digits": lambda rng: load_digits().data,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", LEGITIMATE)
def test_legitimate_values_stay(kind):
    block = LEGITIMATE[kind](np.random.default_rng(0))
    np.testing.assert_array_equal(learn(block)[1], block)


@pytest.mark.filterwarnings("error")
def test_histograms_and_sparse_blocks_stay():
    block = np.abs(normal())
    block[0, 0] = 999999
    assert learn(block, kernels={"v": "chi2"})[1][0, 0] == 999999
    assert learn(sparse.csr_array(block))[1][0, 0] == 999999


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1, 2, 8])
def test_a_rare_class_may_sit_far_out(size):
    block, y = normal(), np.where(np.arange(N) < size, 2, Y)
    block[:size, 0] += 1000
    validator, read = learn(block, y)
    np.testing.assert_array_equal(read, block)
    np.testing.assert_array_equal(validator.read(Views({"v": block + 1}))[0], block + 1)


def test_new_cells_are_filled_but_far_rows_are_not():
    validator, _ = learn(normal(), missing="error")
    new = normal(4, seed=1)
    new[0, 2], new[1], new[2] = 1e6, new[1] * 1000, -9999
    expected, means = new.copy(), normal().mean(axis=0)
    expected[0, 2], expected[2] = means[2], means
    with pytest.warns(InputWarning, match="far outside"):
        np.testing.assert_allclose(validator.read(Views({"v": new}))[0], expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gaps_that_predict_the_label_get_a_column(form):
    block, rng = normal() * 50, np.random.default_rng(1)
    gaps = rng.random(N) < np.where(Y, 0.6, 0.1)
    block[gaps, 4] = block[rng.random(N) < 0.3, 2] = np.nan
    with pytest.warns(ReliabilityWarning, match="missing predicts the label, for 'column 4'"):
        validator, read = learn(form(block))
    read = sparse.csr_array(read).toarray()
    assert validator.source_columns.tolist() == [*range(10), 4]
    np.testing.assert_array_equal(read[:, 10] > 0, gaps)
    assert read[:, 10].var() == pytest.approx(read[:, :10].var(axis=0).mean())
    assert not validator.read(Views({"v": normal(3)}))[0][:, 10].any()


def test_the_gaps_are_tested_as_fisher_would():
    rng = np.random.default_rng(0)
    gaps = rng.random((N, 40)) < 0.2 + np.outer(Y, np.linspace(0, 0.4, 40))
    p = [stats.fisher_exact(pd.crosstab(column, Y), "greater").pvalue for column in gaps.T]
    found = predictive_columns(*np.nonzero(gaps), Y[:, None] * 1.0, np.ones(N, bool))
    assert 5 < len(found) < 35
    np.testing.assert_array_equal(found, np.flatnonzero(2 * 40 * np.array(p) < 0.01))


def test_shuffled_labels_get_no_indicators():
    rng = np.random.default_rng(0)
    block = np.where(rng.random((N, 200)) < 0.3, np.nan, normal(N, 200))
    assert all(learn(block, rng.permutation(Y))[0].n_outputs == 200 for _ in range(10))


@pytest.mark.parametrize("landmarks", [None, 60])
def test_a_stored_model_learns_from_a_code_despite_typing_errors(landmarks, tmp_path):
    train, test = normal(), normal(seed=1)
    for seed, block in enumerate([train, test]):
        block[np.random.default_rng(seed + 5).random(N) < np.where(Y, 0.9, 0.1), 0] = -9999
    train[0, 1] = 123456
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = MKLClassifier(landmarks=landmarks, n_jobs=1).fit(train, Y)
        save(model, tmp_path / "model.tk")
        assert model.score(test, Y) > 0.85
        scores = load(tmp_path / "model.tk").decision_function(test)
        np.testing.assert_array_equal(scores, model.decision_function(test))
