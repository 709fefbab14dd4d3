import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics.pairwise import additive_chi2_kernel, rbf_kernel
from sklearn.preprocessing import normalize

from taxokern import Views
from taxokern.exceptions import InputError
from taxokern.kernels import _block_ops, _loops, _strips
from taxokern.kernels._distances import euclidean
from taxokern.kernels._from_views.block import _SAMPLE_ROWS, _sample
from taxokern.kernels._from_views.stack import ViewKernels
from taxokern.kernels._internal import DistanceCache, Metric
from taxokern.views import _kernel_types

N = 140
KERNELS = ["chi2", "gaussian", "linear", "intersection"]
rng = np.random.default_rng(0)
Y = rng.integers(2, size=(N, 1)).astype(float)
COUNTS = rng.poisson(1 + Y * np.arange(12) / 6).astype(np.uint16)
REAL = rng.normal(size=(N, 5)) + Y
COUNTS.flags.writeable = REAL.flags.writeable = False


def fit(blocks, y=Y, weights=None, **options):
    kernels = ViewKernels(**options)
    X = blocks if isinstance(blocks, Views) else Views(blocks)
    return kernels, kernels.fit_stack(X, y[: len(X)], weights)


def predict(kernels, blocks):
    X = blocks if isinstance(blocks, Views) else Views(blocks)
    return np.concatenate(list(kernels.stacks(X)))


def with_value(block, where, value):
    block = block.astype(float)
    block[where] = value
    return block


def textbook(kernel, scale, block, n_train):
    """The kernel between all rows and the first `n_train`, which alone give the statistics."""
    A = block.astype(float)
    if scale != "none":
        A = A / A[:n_train].std(axis=0) if scale == "standard" else normalize(A, scale)
    T = A[:n_train]
    if kernel == "linear":
        return (A - T.mean(axis=0)) @ (T - T.mean(axis=0)).T
    if kernel == "intersection":
        return np.minimum(A[:, None], T).sum(axis=2)
    distances = -additive_chi2_kernel(A, T) if kernel == "chi2" else cdist(A, T, "sqeuclidean")
    return np.exp(-distances / distances[:n_train].mean())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("scale", ["none", "standard", "l1", "l2"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_agrees_with_the_textbook(kernel, scale, form):
    kernels, stack = fit({"a": form(COUNTS[:130])}, kernel=kernel, scale=scale)
    expected = textbook(kernel, scale, COUNTS, 130)
    expected /= expected.diagonal().mean() - expected[:130].mean()
    np.testing.assert_allclose(stack[..., 0], expected[:130], atol=2e-5)
    kernels.keep(np.arange(0, 130, 3))
    for query in (COUNTS, sparse.csr_array(COUNTS)):
        found = predict(kernels, {"a": query})
        np.testing.assert_allclose(found[..., 0], expected[:, ::3], atol=2e-5)


def test_products_hints_and_layout():
    X = Views(
        {"a": COUNTS, "b": REAL, "c": COUNTS[:, :4], "flat": np.ones((N, 2))},
        kernels={"a": "chi2", "b": "linear", "c": "intersection"},
        scales={"a": "l1", "c": "l2"},
        products={"ac": ["a", "c", "flat"]},
        families={"ac": "words"},
    )
    options = {"kernel": {"b": "gaussian"}, "scale": {"b": "none"}, "width": {"b": 4}}
    kernels, stack = fit(X, normalize=False, **options)
    assert (kernels.names_, kernels.families_) == (["ac", "b"], ["words", "b"])
    assert stack.dtype == np.float32
    assert stack.flags.c_contiguous
    np.testing.assert_array_equal(stack, stack.transpose(1, 0, 2))
    product = textbook("chi2", "l1", COUNTS, N) * textbook("intersection", "l2", COUNTS[:, :4], N)
    np.testing.assert_allclose(stack[..., 0], product, atol=1e-5)
    np.testing.assert_allclose(stack[..., 1], rbf_kernel(REAL, gamma=1 / 4), atol=1e-6)
    np.testing.assert_allclose(predict(kernels, X), stack, atol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("scale", ["auto", "standard"])
@pytest.mark.parametrize("kernel", ["auto", *KERNELS])
def test_a_weight_is_a_number_of_copies(kernel, scale):
    weights = np.arange(N) % 4
    gappy = with_value(with_value(COUNTS, np.s_[5::9], np.nan), np.s_[::7, 2], np.nan)
    X = Views({"a": gappy, "b": sparse.csr_array(REAL**2)})
    copies = np.repeat(np.arange(N), weights)[::-1]
    options = {"kernel": kernel, "scale": scale, "missing": "impute"}
    weighted, _ = fit(X, weights=weights, **options)
    repeated, _ = fit(X[copies], Y[copies], **options)
    np.testing.assert_allclose(predict(weighted, X)[:, copies], predict(repeated, X), atol=2e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_row_does_not_depend_on_its_batch(kernel, monkeypatch):
    X = Views({"a": COUNTS, "b": REAL + 1e6})
    kernels, _ = fit(X, kernel={"a": kernel, "b": "gaussian"})
    together = predict(kernels, X)
    np.testing.assert_array_equal(predict(kernels, X[[77]]), together[[77]])
    monkeypatch.setattr(_strips, "_CHUNK_BYTES", 50_000)
    assert max(chunk.nbytes for chunk in kernels.stacks(X)) <= 50_000
    np.testing.assert_array_equal(predict(kernels, X), together)


@pytest.mark.parametrize("kernel", ["gaussian", "laplace"])
@pytest.mark.parametrize("width", [None, 1e-3])
def test_single_precision_does_not_show_between_close_rows_or_far_ones(kernel, width):
    rng = np.random.default_rng(0)
    block = 1e3 + rng.normal(size=(300, 64))
    block[150:] = block[:150] + np.logspace(-9, 0, 150)[:, None] * rng.normal(size=(150, 64))
    block[299] = block[0]
    X, options = Views({"a": block}), {"scale": "none", "width": width, "normalize": False}
    kernels, stack = fit(X, np.arange(300.0)[:, None] % 2, kernel=kernel, **options)
    distances = cdist(block, block, "euclidean" if kernel == "laplace" else "sqeuclidean")
    mean = distances.mean() * (2 if kernel == "laplace" else 1)
    expected, tolerance = np.exp(-distances / (width or mean)), 3e-4 if width else 2e-6
    np.testing.assert_allclose(stack[..., 0], expected, atol=tolerance)
    np.testing.assert_array_equal(stack, stack.transpose(1, 0, 2))

    rows = {"a": np.vstack([block, np.full(64, 1e100), np.full(64, -1e25)])}
    found = next(kernels.stacks_of(rows, np.zeros((1, 302), bool)))[..., 0]
    np.testing.assert_allclose(found, np.vstack([expected, np.zeros((2, 300))]), atol=tolerance)


def test_single_precision_rounds_alike_for_any_threads_layout_or_split_into_strips():
    block = np.random.default_rng(0).normal(size=(300, 40)).astype(np.float32)
    y, present = np.arange(300.0)[:, None] % 2, np.zeros((1, 300), bool)
    kernels, stack = fit({"a": block}, y, kernel="laplace", n_jobs=1)
    np.testing.assert_array_equal(fit({"a": block}, y, kernel="laplace", n_jobs=2)[1], stack)
    whole = next(kernels.stacks_of({"a": np.asfortranarray(block)}, present))
    for rows in _strips.strips(300):  # as a cluster sends them
        strip = next(kernels.stacks_of({"a": block[rows]}, present[:, rows]))
        np.testing.assert_array_equal(strip, whole[rows])


def test_a_distance_decays_as_numpy_has_it():
    distances = np.linspace(0, 50, 100_001, dtype=np.float32)[None]
    expected = np.exp(-distances.astype(float))
    _loops.decay(distances, np.float32(1))
    np.testing.assert_allclose(distances, expected, rtol=2e-7)
    assert distances[0, 0] == 1


@pytest.mark.parametrize("scale", ["standard", "l2"])
@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_pieces_and_tiles_change_nothing(kernel, scale, monkeypatch):
    _, expected = fit({"a": COUNTS}, kernel=kernel, scale=scale)
    monkeypatch.setattr(_block_ops, "_PIECE_VALUES", 100)
    monkeypatch.setattr(euclidean, "_TILE_ROWS", 50)
    monkeypatch.setattr(euclidean, "_TILE_COLUMNS", 5)
    kernels, stack = fit({"a": COUNTS}, kernel=kernel, scale=scale)
    np.testing.assert_allclose(stack, expected, atol=1e-6)
    np.testing.assert_allclose(predict(kernels, {"a": COUNTS[:9]}), expected[:9], atol=1e-6)


def test_a_wide_block_is_never_copied_whole(monkeypatch):
    monkeypatch.setattr(_block_ops, "_PIECE_VALUES", 2**14)
    monkeypatch.setattr(_block_ops, "_SMALL_VALUES", 2**14)
    block = np.random.default_rng(0).normal(size=(N, 12_000))
    X = Views({"a": block})
    predict(fit(X[:9], scale="standard")[0], X[:2])  # loads the compiled code
    kernels = ViewKernels(n_jobs=1)
    rows = kernels.read_training(X, Y)
    tracemalloc.start()
    kernels.fit_rows(rows, {})
    predict(kernels, X[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < block.nbytes / 2


@pytest.mark.parametrize("changed", ["b", "abc"])
def test_changing_metrics_gives_the_stack_of_a_new_fit(changed):
    kernels = ViewKernels(missing="impute")
    X = Views({"a": COUNTS, "b": REAL, "c": REAL**2}, absent={"b": np.arange(N) % 9 == 0})
    rows = kernels.read_training(X, Y)
    metrics = {name: Metric("tanh", "laplace", [np.tanh]) for name in changed}
    stack = kernels.fit_rows(rows, {})
    kernels.change_metrics(stack, rows, metrics)
    np.testing.assert_array_equal(stack, kernels.fit_rows(rows, metrics))


@pytest.mark.parametrize("unit", [1e-60, 1e60])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_unit_does_not_matter(kernel, unit):
    stacks = [fit({"a": COUNTS * factor}, kernel=kernel)[1] for factor in (1.0, unit)]
    np.testing.assert_allclose(*stacks, atol=2e-5)


@pytest.mark.parametrize("kernel", ["auto", *KERNELS])
def test_constant_views_are_zero(kernel):
    blocks = {
        "tenths": np.full((N, 3), 0.1),
        "sparse": sparse.csr_array(np.full((N, 3), 0.7)),
        "zeros": sparse.csr_array((N, 3)),
        "proportional": np.outer(np.arange(1, N + 1), [0.1, 0.3, 0.7]),
        "varied": COUNTS,
    }
    with pytest.warns(UserWarning, match="weight 0: 'tenths', 'sparse'") as notices:
        kernels, stack = fit(blocks, kernel=kernel, scale={"proportional": "l1"})
    assert len(notices) == 1
    assert kernels.constant_.tolist() == [True, True, True, True, False]
    assert not stack[..., :4].any()
    assert not predict(kernels, blocks)[..., :4].any()


@pytest.mark.parametrize("kept", [np.arange(0, N, 3), np.arange(1, N, 10)])
@pytest.mark.parametrize("kernel", KERNELS)
def test_an_absent_row_adds_nothing_to_the_centred_kernel(kernel, kept):
    absent = np.arange(N) % 10 == 0
    options = {"kernel": kernel, "scale": "none", "missing": "impute"}
    marked = Views({"a": with_value(COUNTS, absent, -np.inf)}, absent={"a": absent})
    kernels, stack = fit(marked, **options)
    centring = np.eye(N) - 1 / N
    np.testing.assert_allclose((centring @ stack[..., 0] @ centring)[absent], 0, atol=1e-5)
    _, without = fit({"a": COUNTS[~absent]}, Y[~absent], **options)
    np.testing.assert_allclose(stack[~absent][:, ~absent], without, atol=1e-5)
    kernels.keep(kept)
    found = predict(kernels, {"a": with_value(COUNTS, absent, np.nan)})
    np.testing.assert_allclose(found, stack[:, kept], atol=1e-5)


def test_warns_only_when_absence_predicts_the_label(recwarn):
    fit({"a": with_value(REAL, np.s_[::3], np.nan)}, missing="impute")
    assert not recwarn.list
    with pytest.warns(UserWarning, match="lacks 'a' predicts its label"):
        fit({"a": with_value(REAL, np.flatnonzero(Y)[::2], np.nan)}, missing="impute")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gaps_are_filled_from_training_rows(form):
    with pytest.warns(UserWarning, match="'a': 1 missing values were filled"):
        kernels, _ = fit({"a": form(with_value(REAL, (0, 1), np.nan))}, missing="impute")
    with pytest.warns(UserWarning, match="were filled"):
        found = predict(kernels, {"a": form(with_value(REAL[:3], (2, 1), np.nan))})
    expected = predict(kernels, {"a": with_value(REAL[:3], (2, 1), REAL[1:, 1].mean())})
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_views_and_columns_are_matched_by_name():
    frame = pd.DataFrame(REAL, columns=list("vwxyz"))
    kernels, stack = fit({"a": frame, "b": COUNTS})
    found = predict(kernels, {"b": COUNTS, "a": frame[list("zvxwy")]})
    np.testing.assert_allclose(found, stack, atol=1e-5)
    with pytest.raises(ValueError, match=r"Missing: 'b'\. Unexpected: 'c'"):
        predict(kernels, {"a": frame, "c": COUNTS})
    with pytest.raises(ValueError, match="Missing: 'z'"):
        predict(kernels, {"a": frame.iloc[:, :4], "b": COUNTS})
    with pytest.raises(ValueError, match="'b' has 3 features, but had 12"):
        predict(kernels, {"a": frame, "b": COUNTS[:, :3]})


@pytest.mark.parametrize(
    ("blocks", "options", "message"),
    [
        ({"a": with_value(REAL, (3, 2), np.nan)}, {}, "'a' contains NaN in row 3, column 2"),
        ({"a": sparse.csr_array(with_value(COUNTS, (3, 2), np.nan))}, {}, "row 3, column 2"),
        ({"a": with_value(REAL, (3, 2), np.inf)}, {"missing": "impute"}, "inf.*row 3, column 2"),
        ({"a": with_value(COUNTS, (3, 2), -1)}, {"kernel": "chi2"}, "negative value in row 3"),
        (Views({"a": REAL}, absent={"a": np.arange(N) == 3}), {}, "absent in row 3"),
        ({"a": REAL}, {"kernel": "rbf"}, "got 'rbf'"),
        ({"a": REAL}, {"scale": {"b": "l1"}}, "scale names 'b'"),
        ({"a": REAL}, {"width": 0}, "positive number"),
        ({"a": REAL}, {"missing": "drop"}, "got 'drop'"),
    ],
)
def test_bad_input(blocks, options, message):
    with pytest.raises(ValueError, match=message):
        fit(blocks, **options)


def chosen(block, y):
    kernels, _ = fit({"a": block}, (y[:, None] == np.unique(y)).astype(float))
    factor = kernels.views_[0].factors["a"]
    return factor.kernel, factor.scale


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_auto_standardises_mixed_units(load):
    assert chosen(*load(return_X_y=True)) == ("gaussian", "standard")


def test_auto_leaves_principal_components_alone():
    tail = np.random.default_rng(1).normal(scale=0.1, size=(N, 60))
    assert chosen(np.hstack([REAL, tail]), Y[:, 0]) == ("gaussian", "none")


def test_auto_normalises_histograms_of_uneven_size():
    block = COUNTS * np.random.default_rng(1).lognormal(sigma=2, size=(N, 1))
    assert chosen(block, Y[:, 0]) == ("chi2", "l1")
    kernels, _ = fit({"a": block})
    with pytest.warns(UserWarning, match="negative values count as 0"):
        found = predict(kernels, {"a": with_value(block, (0, 0), -1)})
    np.testing.assert_array_equal(found, predict(kernels, {"a": with_value(block, (0, 0), 0)}))


def test_later_changes_to_the_training_data_do_not_reach_the_model():
    blocks = {"a": sparse.csr_array(COUNTS), "b": REAL.copy()}
    kernels, stack = fit(blocks, kernel={"a": "chi2"})
    kernels.keep(np.arange(N))
    blocks["a"].data[:] = 1
    blocks["b"][:] = 1
    np.testing.assert_allclose(predict(kernels, {"a": COUNTS, "b": REAL}), stack, atol=1e-5)


def test_auto_samples_by_content_not_by_position_or_format():
    block = np.random.default_rng(1).poisson(1, (2000, 30))
    row_weights, order = np.full(2000, 1 / 2000), np.random.default_rng(2).permutation(2000)
    rows = _sample(block, block[:, :1], row_weights)[0]
    shuffled = _sample(sparse.csr_array(block[order] * 1.0), block[order, :1], row_weights)[0]
    assert len(rows) == _SAMPLE_ROWS
    np.testing.assert_array_equal(order[shuffled], rows)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("width", [None, 3.0])
def test_a_new_kernel_is_one_entry_in_the_table(monkeypatch, form, width):
    laplace = _kernel_types.KernelType(histograms=False, distance=True, root=True)
    monkeypatch.setitem(_kernel_types.KERNEL_TYPES, "laplace", laplace)
    monkeypatch.setattr(_kernel_types, "KERNELS", (*_kernel_types.KERNELS, "laplace"))
    X = Views({"a": form(REAL)}, kernels={"a": "laplace"})
    kernels, stack = fit(X[:100], scale="none", width=width, normalize=False)
    distances = cdist(REAL, REAL[:100])
    expected = np.exp(-distances / (width or distances[:100].mean()))
    np.testing.assert_allclose(stack[..., 0], expected[:100], atol=1e-6)
    np.testing.assert_allclose(predict(kernels, X)[..., 0], expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*missing values were filled")
@pytest.mark.parametrize(
    ("options", "max_bytes", "n_tables"),
    [
        ({}, 1e9, 2),
        ({}, 4 * N**2, 1),
        ({}, 0, 0),
        ({"scale": "standard"}, 1e9, 0),
        ({"width": 2.0}, 1e9, 0),
        ({"normalize": False}, 1e9, 0),
    ],
)
def test_cached_distances_give_the_same_kernels(options, max_bytes, n_tables):
    X = Views(
        {"a": COUNTS, "b": 3.0 * COUNTS, "gaps": with_value(COUNTS, (5, 2), np.nan), "c": REAL},
        kernels={"a": "chi2", "b": "intersection", "gaps": "chi2"},
        scales={"a": "l1", "b": "none"},
        products={"bc": ["b", "c"]},
        absent={"a": np.arange(N) % 11 == 0},
    )
    train, test = np.split(np.random.default_rng(0).permutation(N), [90])
    plain, fast = (ViewKernels(missing="impute", **options) for _ in range(2))
    cache = DistanceCache(X, fast, max_bytes)
    arguments = X[train], Y[train], np.linspace(1, 2, 90)
    stack = fast.fit_rows(fast.read_training(*arguments), {}, cache.rows(train))
    np.testing.assert_allclose(stack, plain.fit_stack(*arguments), atol=1e-5)
    assert len(cache.tables) == n_tables
    for kernels in (plain, fast):
        kernels.keep(np.arange(0, 30, 2))
    found = np.concatenate(list(fast.stacks(X[test], cache.rows(test))))
    np.testing.assert_allclose(found, predict(plain, X[test]), atol=1e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
def test_a_bad_cell_is_named_as_data(value):
    X = Views({"a": with_value(COUNTS, (7, 2), value)}, kernels={"a": "chi2"})
    for check in (fit, lambda X: DistanceCache(X, ViewKernels(), 0)):
        with pytest.raises(InputError, match="in row 7, column 2") as caught:
            check(X)
        assert (caught.value.row, caught.value.view) == (7, "a")
        caught.value.row += 100
        assert "in row 107, column 2" in str(caught.value)
