"""A real scheduler and two worker processes on loopback. The last tests kill them."""

import gc
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib import import_module
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from distributed import Client
from distributed.comm import CommClosedError
from distributed.comm.tcp import TCP
from joblib import Parallel, cpu_count, delayed, parallel_config
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from PIL import Image
from scipy import sparse

import taxokern
from taxokern import ImageFeatures, MKLClassifierCV, Taxonomy, TreeOfMetricsCV, Views, _cluster
from taxokern._cluster import cluster_map, on_cluster
from taxokern._cluster._dispatch import Dispatch
from taxokern._progress import shown_by
from taxokern._threads import thread_count
from taxokern.cli import main
from taxokern.features import FeatureSpec
from taxokern.features._backbones import architectures, onnx_network
from taxokern.features._backbones.catalogue import NAMED
from taxokern.features._backbones.transformer import Graph
from taxokern.features._images import UnreadableImageWarning

pytestmark = pytest.mark.slow

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its working folder is not the tests', so it cannot follow their relative paths.

    It has neither their caches nor the Hub.
    """
    folder = tmp_path_factory.mktemp("cluster")
    common = [*LOOPBACK, "--scheduler-file", "scheduler.json"]
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": "hub", "TAXOKERN_CACHE": "cache"}
    with ExitStack() as stack:

        def start(program, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *common, *options]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=env))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        options = ["--no-nanny", "--nthreads", "2", "--memory-limit", "0", "--local-directory", "."]
        workers = [start("worker", *options) for _ in range(2)]
        wait_until((folder / "scheduler.json").exists)
        client = Client(scheduler_file=folder / "scheduler.json", set_as_default=False)
        stack.enter_context(client).wait_for_workers(2, timeout=60)
        yield SimpleNamespace(
            client=client,
            address=client.scheduler.address,
            scheduler=scheduler,
            workers=workers,
            active=lambda **more: parallel_config(backend="dask", client=client, **more),
        )


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def spread(monkeypatch):
    """The names of the functions that went to the cluster."""
    names, start = [], Dispatch.__init__

    def spy(self, workers, function):
        names.append(getattr(function, "func", function).__qualname__.partition(".<")[0])
        start(self, workers, function)

    monkeypatch.setattr(Dispatch, "__init__", spy)
    return names


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for number in range(18):
        path = Path("photos", "rgb"[number % 3], f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(80, size=(12, 12, 3), dtype=np.uint8)
        pixels[..., number % 3] += 170
        Image.fromarray(pixels).save(path)
    return sorted(Path("photos").glob("*/*"))


@pytest.fixture(scope="module")
def rows():
    rng, y = np.random.default_rng(0), np.arange(600) % 4
    counts = rng.poisson(1 + 3 * np.eye(4, 12)[y])
    points = rng.normal(size=(600, 5)) + 3 * np.eye(4, 5)[y]
    return Views({"counts": counts, "points": points}, kernels={"counts": "chi2"}), y


def probabilities(rows, **settings):
    model = MKLClassifierCV(ps=[2], Cs=[1, 10], cv=2, **settings)
    return model.fit(*rows).predict_proba(rows[0])


def refusal(capsys, address):
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["fit", "photos", "-o", "model.tk", "--scheduler", address])
    return capsys.readouterr().err


def test_results_come_in_order_from_both_workers_and_items_are_read_as_needed(cluster):
    def slow_at_first(number):
        time.sleep(0.2 * (number == 0))
        return number, os.getpid()

    endless = count()
    with cluster.active(), closing(cluster_map(slow_at_first, endless)) as results:
        numbers, processes = zip(*islice(results, 30), strict=True)
    assert numbers == tuple(range(30))
    assert set(processes) == {worker.pid for worker in cluster.workers}
    assert next(endless) <= 30 + 16


def test_a_large_array_goes_to_each_worker_once(cluster, monkeypatch):
    sizes, write = [], TCP.write

    async def counted(*arguments, **options):
        sizes.append(size := await write(*arguments, **options))
        return size

    def sums(array):
        with cluster.active():
            found = list(
                cluster_map(lambda row: (array[row].sum(), array.flags.aligned), range(20))
            )
        assert found == [(row.sum(), True) for row in array]
        return round(sum(sizes) / array.nbytes)

    monkeypatch.setattr(TCP, "write", counted)
    array = np.random.default_rng(0).random((20, 25_000))
    assert sums(array) == 2
    cluster.client.amm.run_once()  # Dask's own sweep for spare copies
    assert sums(array) == 2
    array[3] = 0
    assert sums(array) == 4
    between_workers = cluster.client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log))
    assert set(between_workers.values()) == {0}

    del array
    gc.collect()
    wait_until(lambda: not any(cluster.client.has_what().values()))


def test_an_error_on_a_worker_is_raised_here(cluster):
    with cluster.active(), pytest.raises(ValueError, match="invalid literal"):
        list(cluster_map(int, ["1", "one"]))


def test_local_threads_are_not_counted_on_the_cluster(cluster):
    with cluster.active():
        assert [thread_count(n) for n in (-1, 3, None)] == [cpu_count(), 3, 1]


def test_a_fit_that_joblib_put_on_a_worker_stays_there(cluster):
    with cluster.active():
        assert on_cluster()
        assert Parallel(-1)(delayed(on_cluster)() for _ in range(2)) == [False, False]


@pytest.mark.parametrize(("landmarks", "metric"), [(None, "auto"), (40, "auto"), (40, "none")])
def test_probabilities_equal_those_of_one_machine(cluster, rows, spread, landmarks, metric):
    expected = probabilities(rows, landmarks=landmarks, metric=metric)
    with cluster.active():
        assert_array_equal(probabilities(rows, landmarks=landmarks, metric=metric), expected)
    assert {"_solve_batch", "ViewKernels.stacks_of"} <= set(spread)
    # Choosing a metric needs the exact kernel of a sample.
    assert ("fill_lower" in spread) == (landmarks is None or metric == "auto")


def test_a_tree_of_metrics_equals_that_of_one_machine(cluster, rows, spread):
    X, y = rows[0]["points"][:80], np.array(list("abcd"))[rows[1][:80]]
    tree = Taxonomy.from_paths(["ab > a", "ab > b", "cd > c", "cd > d"])
    expected = TreeOfMetricsCV(tree, random_state=0).fit(X, y)
    with cluster.active():
        found = TreeOfMetricsCV(tree, random_state=0).fit(X, y)
    assert set(spread) == {"TreeOfMetricsCV.fit", "TreeLearner.fit"}
    assert found.sparsity_ == expected.sparsity_
    assert_array_equal(found.node_metrics_, expected.node_metrics_)


def test_workers_need_no_files_and_the_cache_stays_here(cluster, photos, spread):
    Path("cut.jpg").write_bytes(photos[0].read_bytes()[:-40])
    with Image.open(photos[1]) as opened:
        images = [*photos[2:], "cut.jpg", "gone.jpg", opened.copy(), np.eye(9)]

    def extracted(cache):
        specs = [FeatureSpec("BoW-S", words=8), FeatureSpec("HoC")]
        with pytest.warns(UnreadableImageWarning) as notices:
            views = ImageFeatures(specs, on_error="absent", cache=cache).fit_transform(images)
        counts = sparse.hstack([sparse.csr_array(block) for block in views.blocks.values()])
        return counts.toarray().tolist(), [str(notice.message) for notice in notices]

    expected = extracted(False)
    with cluster.active():
        assert extracted("cache") == expected
    assert spread == ["map_batches"] * 2  # the codebooks' sample, and the images
    assert len(list(Path("cache").iterdir())) == 1


def test_workers_get_the_backbone_from_here(cluster, photos, spread, monkeypatch):
    graph = Graph(384, "Gelu", int8=False)
    pixels = graph.apply("Cast", "pixels", to=TensorProto.FLOAT)
    tokens = graph.apply("Slice", graph.apply("Reshape", pixels, [1, -1, 384]), [0], [16], [1])
    outputs = dict.fromkeys(["patches", "class", "earlier"], tokens)
    given = helper.make_tensor_value_info("pixels", TensorProto.UINT8, (224, 224, 3))
    monkeypatch.setattr(architectures, "dinov2", lambda *_, **__: graph.finished(given, outputs))
    monkeypatch.setattr(onnx_network, "download", lambda *_: Path("weights"))
    monkeypatch.setitem(NAMED, "dinov2", replace(NAMED["dinov2"], revision="made up"))

    features = ImageFeatures("dinov2", cache=False).fit(photos)
    with cluster.active():
        found = features.transform(photos)
    assert "map_batches" in spread
    for name, expected in features.transform(photos).blocks.items():
        assert expected.any()
        assert_array_equal(found[name], expected)


def test_workers_read_images_with_the_pixel_range(cluster, tmp_path):
    values = np.random.default_rng(0).integers(256, size=(40, 40))
    Image.fromarray(values.astype(np.uint16)).save(tmp_path / "a.png")
    features = ImageFeatures(FeatureSpec("HoC"), pixel_range=255, cache=False)
    with cluster.active():
        views = features.fit_transform([tmp_path / "a.png", values, values.astype(np.uint8)])
    for block in views.blocks.values():
        assert_array_equal(block[:2], block[[2, 2]])


def test_the_command_line_gives_the_same_predictions(cluster, photos, spread, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(arguments)
        return capsys.readouterr().out

    def predictions(*more):
        options = ["--features", "colours.toml", "-p", "2", "-C", "10", "--no-cache"]
        run("fit", "photos", "-o", "model.tk", *options, *more)
        return run("predict", "model.tk", "photos", "--scores", "--no-cache", *more)

    Path("colours.toml").write_text('[[features]]\nfamily = "HoC"\n')
    assert predictions("--scheduler", cluster.address) == predictions()
    assert set(spread) == {"map_batches", "_solve_batch"}
    assert not on_cluster()


@pytest.mark.parametrize("command", ["fit", "features", "predict", "evaluate", "compare"])
def test_without_dask_each_command_names_the_extra(command, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SystemExit, match=r"^1$"):
        main([command, "--scheduler", "unused"])
    assert 'pip install ".[cluster]"' in capsys.readouterr().err


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "nothing://127.0.0.1:{port}"])
def test_a_client_that_failed_to_connect_is_not_left_to_the_collector(address, monkeypatch):
    monkeypatch.setattr(_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError) as caught:
            _cluster.connected(address.format(port=deaf.getsockname()[1])).__enter__()
    client = caught.traceback[-1].locals["client"]
    assert client.status in ("closed", "newly-created")


def test_an_unreachable_scheduler_is_named(monkeypatch, capsys):
    monkeypatch.setattr(_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"No Dask scheduler answers at '{address}'" in refusal(capsys, address)
    assert "in the form tcp://HOST:8786" in refusal(capsys, "")


@pytest.mark.parametrize(
    ("module", "found"), [(None, "no taxokern"), (SimpleNamespace(__version__="0"), "taxokern 0")]
)
def test_a_worker_with_another_installation_is_named(cluster, capsys, module, found):
    def swap(module):
        sys.modules["set aside"] = import_module("taxokern")
        sys.modules["taxokern"] = module

    def restore():
        sys.modules["taxokern"] = sys.modules.pop("set aside")

    worker = min(cluster.client.nthreads())
    cluster.client.run(swap, module, workers=[worker])
    try:
        message = refusal(capsys, cluster.address)
    finally:
        cluster.client.run(restore, workers=[worker])
    assert f"{worker} has {found}, but this machine has taxokern {taxokern.__version__}" in message


def test_a_link_to_the_scheduler_that_times_out_is_named(cluster, monkeypatch):
    monkeypatch.setattr(cluster.client, "nthreads", Mock(side_effect=CommClosedError("timed out")))
    with cluster.active(), pytest.raises(ConnectionError, match="scheduler is lost"):
        list(cluster_map(abs, [1]))


def test_a_fit_outlives_one_worker_and_says_when_the_last_is_gone(cluster, rows):
    def killing(worker):
        def display(items, loop):
            for number, item in enumerate(items):
                if loop.description == "Choosing p and C" and number == 1:
                    worker.kill()
                yield item

        return shown_by(display)

    expected = probabilities(rows)
    with cluster.active(), killing(cluster.workers[0]):
        assert_array_equal(probabilities(rows), expected)
    assert len(cluster.client.nthreads()) == 1

    impatient = cluster.active(wait_for_workers_timeout=0.2)
    with impatient, killing(cluster.workers[1]), pytest.raises(OSError, match="had no worker"):
        probabilities(rows)


def test_a_lost_scheduler_is_named_without_waiting_for_workers(cluster):
    cluster.scheduler.kill()
    wait_until(lambda: cluster.client.status != "running")
    patient = cluster.active(wait_for_workers_timeout=3600)
    with patient, pytest.raises(ConnectionError, match="scheduler is lost"):
        list(cluster_map(abs, [1]))
