"""Each step of a fit stays within the memory budget, or is refused before it takes the memory."""

import re
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

from taxokern import MKLClassifierCV, Views
from taxokern import _memory as memory
from taxokern.datasets import read_dataset
from taxokern.exceptions import InputError
from taxokern.features import FeatureSpec, ImageFeatures
from taxokern.metric import TreeOfMetricsCV
from taxokern.metric.views import _recipes
from taxokern.mkl._neighbours import ExtraRows
from taxokern.model import KernelForest, Model, load, save

QUICK_TREE = {"sparsities": [0], "disjoints": [0], "max_iter": 2, "n_jobs": 1}
pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.slow,
]


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield (found := SimpleNamespace())
        found.peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def rows(n, width, gap=0.3):
    rng, y = np.random.default_rng(0), np.arange(n) % 3
    return rng.normal(size=(n, width)) + gap * rng.normal(size=(3, width))[y], y


def needed(error):
    return re.search(r"needs about (.+?), and", str(error))[1]


@pytest.mark.parametrize("size", [999, 123_456, 10**9 - 1, 3.3e10])
def test_the_budget_that_a_refusal_names_is_enough_and_not_much_more(size):
    with memory.memory_budget(3), pytest.raises(InputError, match="budget is 3 bytes") as error:
        memory.require_memory(size, "A step")
    room = memory.room_for_arrays(memory.budget_bytes(needed(error.value)))
    assert size <= room < 1.2 * size


def test_what_is_held_counts_for_inner_steps_only():
    with memory.memory_budget("3MB"):
        with memory.holding(500_000), memory.memory_budget("1TB"):  # The outer budget stands.
            assert memory.available_memory() == 1_500_000
            assert memory.threads_within(64, 100_000, share=0.5) == 7
        assert memory.available_memory() == 2_000_000
        memory.reserve_memory(10**9)
        assert memory.threads_within(64, 100_000) == 1
    memory.require_memory(1e18, "Without a budget, a step")
    assert memory.threads_within(64, 1e18) == 64


@pytest.mark.parametrize(
    ("shape", "metric"), [((2000, 30), "full"), ((60, 900), "full"), ((40, 3000), "diagonal")]
)
@pytest.mark.parametrize("as_views", [False, True])
def test_a_tree_stays_within_the_budget_that_it_asks_for(shape, metric, as_views):
    table, y = rows(*shape)
    X = Views({"v": table}) if as_views else table
    tree = TreeOfMetricsCV(metric=metric, **QUICK_TREE)
    tree.fit(table[:12, :2], y[:12])  # compiles
    budget = "1kB"
    for _ in range(1 + as_views):  # Views are reduced first.
        try:
            tree.set_params(max_memory=budget).fit(X, y)
        except InputError as error:
            budget = needed(error)
    with traced() as fit:
        tree.set_params(max_memory=budget).fit(X, y)
    room = memory.room_for_arrays(memory.budget_bytes(budget))
    assert room / 5 < table.nbytes + fit.peak <= room


@pytest.mark.parametrize("learner", [TreeOfMetricsCV, KernelForest])
def test_a_refusal_comes_before_the_memory_is_taken(learner):
    table, y = rows(3000, 100)
    with traced() as fit, pytest.raises(InputError, match="of 3,000 rows needs about") as error:
        learner(max_memory="5MB").fit(Views({"v": table}), y)
    assert error.value.option == "max_memory"
    assert fit.peak < table.nbytes / 2


@pytest.fixture(scope="module")
def wide():
    """A view with more columns than a metric sees, and a model that holds all of its rows."""
    table, y = rows(60, 17_000, gap=0.02)
    return table, y, Model(MKLClassifierCV([2], Cs=[1], metric="none")).fit(Views({"v": table}), y)


@pytest.mark.parametrize("scale", ["auto", "l2"])
def test_a_wide_views_metric_is_that_of_a_copy_of_its_rows_without_the_copy(wide, scale):
    table, y, _ = wide
    some = np.random.default_rng(0).permutation(len(y))[:50]
    others = np.eye(3, dtype=np.float32)[y[some]] - 1 / 3, y[some], np.ones(50), table[:5], scale, 0
    expected = _recipes.Sample(table[some], *others).weighted_by_association()
    with traced() as learning:
        steps = _recipes.Sample(table, *others, rows=some).weighted_by_association()
    assert learning.peak < table.nbytes / 2
    mapped = copied = table[:3]
    for step, own in zip(steps, expected, strict=True):
        mapped, copied = step(mapped), own(copied)
    np.testing.assert_allclose(mapped, copied, atol=1e-5)


def test_saving_loading_and_predicting_make_no_copy_of_the_model(wide, tmp_path):
    table, _, model = wide
    with traced() as saving:
        save(model, path := tmp_path / "model.tk")
    assert saving.peak < table.nbytes / 2
    model.predict(row := Views({"v": table[:1]}))  # compiles
    with traced() as answering:
        assert load(path).predict(row) == model.predict(row)
    assert table.nbytes < answering.peak < 1.9 * table.nbytes


def test_the_importances_of_many_columns_count_toward_the_budget(wide):
    table, y, _ = wide
    learner = MKLClassifierCV([2], Cs=[1], metric="none", max_memory=2.2 * table.nbytes)
    with pytest.raises(InputError, match="Raise it"):
        learner.fit(Views({"v": table}), y)


def test_the_extra_rows_are_as_many_as_the_budget_leaves():
    table, y = rows(300, 20, gap=2)
    X = Views({"v": table})
    learner = MKLClassifierCV([2], Cs=[1], metric="none", landmarks=20).fit(X, y)
    assert len(ExtraRows.of(learner, X, y).rows) == 280
    with memory.memory_budget(1.5 * (320 + 4 * 30.5) * 160):
        assert np.bincount(y[ExtraRows.of(learner, X, y).rows]).tolist() == [10, 10, 10]
    with memory.memory_budget(table.nbytes):
        assert ExtraRows.of(learner, X, y) is None


@pytest.mark.parametrize(
    ("features", "budget", "step"),
    [
        ("dinov2", "200MB", "The backbone facebook/dinov2-small"),
        ("fast", "500MB", "Fitting the codebooks"),
    ],
)
def test_images_are_refused_before_a_network_or_a_codebook_is_made(features, budget, step):
    images = [Image.new("RGB", (32, 32))] * 6
    extractor = ImageFeatures(features, cache=False, n_jobs=1)
    with traced() as fit, pytest.raises(InputError, match=f"{step} needs about"):
        Model(MKLClassifierCV(max_memory=budget), features=extractor).fit(images, [0, 1] * 3)
    assert fit.peak < 10**7


def test_the_features_of_all_images_are_estimated_from_a_few():
    images = list(np.random.default_rng(0).integers(256, size=(40, 16, 16, 3), dtype=np.uint8))
    extractor = ImageFeatures([FeatureSpec("HoG")], cache=False, n_jobs=1).fit(images)
    with memory.memory_budget("1kB"), pytest.raises(InputError, match="of 40 images") as error:
        extractor.transform(images)
    with memory.memory_budget(needed(error.value)):
        size = sum(block.nbytes for block in extractor.transform(images).blocks.values())
        assert 2 * size < memory.available_memory() < 10 * size


@pytest.mark.parametrize(
    "name", ["t.csv", "t.csv.gz", "t.parquet", "t.feather", "t.jsonl", "t.mat"]
)
@pytest.mark.filterwarnings("ignore:.*read 200 items")
def test_a_file_is_refused_before_it_is_read(tmp_path, name):
    (table, y), path = rows(200, 60), tmp_path / name
    frame = pd.DataFrame(table).add_prefix("x").assign(label=y)
    writers = {".parquet": frame.to_parquet, ".feather": frame.to_feather}
    writers[".jsonl"] = lambda path: frame.to_json(path, orient="records", lines=True)
    writers[".mat"] = lambda path: savemat(path, {"X": table, "label": y})
    writers.get(path.suffix, frame.to_csv)(path)
    with memory.memory_budget(table.nbytes), pytest.raises(InputError, match=r"^Reading") as error:
        read_dataset(path)
    with memory.memory_budget(needed(error.value)):
        assert len(read_dataset(path)) == 200
        assert 2 * table.nbytes < memory.available_memory() < 20 * table.nbytes


def test_the_tables_that_were_read_count_for_the_next(tmp_path):
    table, y = rows(200, 60)
    for name in "ab":
        pd.DataFrame(table).assign(label=y).rename_axis("id").to_csv(tmp_path / f"{name}.csv")
    with memory.memory_budget(1), pytest.raises(InputError, match=r"a\.csv needs") as error:
        read_dataset(tmp_path / "a.csv")
    with (
        memory.memory_budget(needed(error.value)),
        pytest.raises(InputError, match=r"b\.csv needs"),
    ):
        read_dataset([tmp_path / "a.csv", tmp_path / "b.csv"])
