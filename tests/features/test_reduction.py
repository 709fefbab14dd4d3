import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA

from taxokern import Views
from taxokern.features._reduction import ViewReducer


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def reduced(blocks, missing="error", **hints):
    return ViewReducer(n_components=5, missing=missing).fit_transform(Views(blocks, **hints))


def test_one_narrow_view_passes_through(rng):
    frame = pd.DataFrame(rng.normal(3, [1, 2, 5, 0], (20, 4)), columns=list("abcd"))
    output = reduced({"table": frame})
    assert_array_equal(output["table"], frame)
    assert output.columns == {"table": list("abcd")}


def test_histograms_are_normalised_and_rooted():
    counts = np.array([[9, 16], [0, 0], [200, 0]], np.uint8)
    output = reduced({"h": counts}, kernels={"h": "chi2"})
    assert_allclose(output["h"], [[0.6, 0.8], [0, 0], [1, 0]])
    assert output.columns == {"h": ["x0", "x1"]}
    with pytest.raises(ValueError, match="'h' contains a negative value in row 0"):
        reduced({"h": -1.0 * counts}, kernels={"h": "chi2"})


@pytest.mark.parametrize(
    ("spreads", "scale", "standardised"),
    [([1, 1000], "auto", True), ([1, 1000], "none", False), ([1, 2], "standard", True)],
)
def test_standardising(rng, spreads, scale, standardised):
    values = rng.normal(0, spreads, (50, 2))
    output = reduced({"v": values}, scales={"v": scale})["v"]
    assert_allclose(output, values / values.std(axis=0) if standardised else values)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [30, 300])
def test_components_match_exact_pca(rng, container, n_rows):
    values = rng.normal(size=(n_rows, 8)) * 0.7 ** np.arange(8) @ rng.normal(size=(8, 200))
    values += rng.normal(3, 0.05, values.shape)
    output = reduced({"v": container(values)})["v"]
    exact = PCA(5, svd_solver="full").fit_transform(values)
    exact /= np.sqrt(exact.var(axis=0).sum())
    assert_allclose(np.abs(output - output.mean(axis=0)), np.abs(exact), atol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_rows", "width"), [(1, 1), (2, 1), (4, 3)])
def test_fewer_rows_than_components(rng, container, n_rows, width):
    output = reduced({"v": container(rng.random((n_rows, 200)))})["v"]
    assert output.shape == (n_rows, width)
    assert np.isfinite(output).all()


def test_views_get_equal_variance_and_a_product_is_one_view(rng):
    blocks = {
        "red": rng.poisson(3, (40, 100)),
        "wide": rng.normal(0, 1e6, (40, 300)),
        "green": sparse.csr_array(rng.poisson(1, (40, 100))),
        "narrow": rng.normal(size=(40, 2)),
        "constant": np.full((40, 200), 0.1),
    }
    output = reduced(
        blocks,
        kernels={"red": "chi2", "green": "chi2"},
        products={"colour": ["red", "green"]},
        families={"colour": "HoC"},
    )
    assert output.names == ["colour", "wide", "narrow", "constant"]
    assert output.families == {"colour": "HoC"}
    variances = [block.var(axis=0).sum() for block in output.blocks.values()]
    assert_allclose(variances, [1, 1, 1, 0], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-60, 7, 1e60])
def test_the_unit_of_the_input_does_not_matter(rng, unit):
    blocks = {"wide": rng.random((40, 200)), "mixed": rng.normal(0, [1, 500], (40, 2))}
    plain, scaled = reduced(blocks), reduced({name: unit * b for name, b in blocks.items()})
    for name in blocks:
        assert_allclose(scaled[name], plain[name], atol=1e-3)


def test_views_and_columns_are_matched_by_name(rng):
    frame, wide = pd.DataFrame(rng.random((20, 3)), columns=list("abc")), rng.random((20, 200))
    reducer = ViewReducer()
    expected = reducer.fit_transform(Views({"table": frame, "wide": wide}))
    output = reducer.transform(Views({"wide": wide, "table": frame[list("cab")]})[:3])
    assert output.names == expected.names
    for name in output.names:
        assert_allclose(output[name], expected[name][:3])
    with pytest.raises(ValueError, match="Missing: 'wide'"):
        reducer.transform(Views({"table": frame}))


def test_missing_values_and_absent_rows(rng):
    narrow, wide = rng.random((20, 2)), rng.random((20, 200))
    narrow[3, 1] = wide[5] = np.nan
    blocks = {"narrow": narrow, "wide": wide, "empty": np.full((20, 2), np.nan)}
    with pytest.raises(ValueError, match="'narrow' contains NaN in row 3"):
        reduced(blocks)
    with pytest.warns(UserWarning, match="1 missing values"):
        output = reduced(blocks, missing="impute")
    assert_allclose(output["narrow"][3, 1], output["narrow"][:, 1].mean())
    assert_allclose(output["wide"][5], output["wide"].mean(axis=0))
    assert not output["empty"].any()
    assert np.isnan(narrow[3, 1])


def test_a_sparse_view_stays_sparse(rng):
    block = sparse.random_array((5000, 20_000), density=1e-3, rng=rng, format="csr")
    tracemalloc.start()
    output = reduced({"words": block})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.shape == (5000, 5)
    assert peak < 50e6
