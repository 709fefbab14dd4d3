import _thread
import signal
import threading
from concurrent.futures import CancelledError
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from taxokern import MKLClassifier, TreeOfMetrics, _threads
from taxokern._threads import stop_if_cancelled, thread_map

X, Y = make_classification(90, 6, n_informative=4, n_classes=3, random_state=0)
VIEWS = {"left": slice(3), "right": slice(3, 6)}


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("inner_jobs", [1, 2])
def test_ctrl_c_ends_running_tasks_and_those_that_they_started(inner_jobs):
    ran_out, pause, all_busy = [], threading.Event(), threading.Barrier(2 * inner_jobs)

    def long_loop(item):
        if all_busy.wait(60) == 0:
            pause.wait(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(6000):
            stop_if_cancelled()
            pause.wait(0.01)
        ran_out.append(item)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    threads = threading.active_count()
    try:
        with pytest.raises(KeyboardInterrupt):
            list(thread_map(lambda _: list(thread_map(long_loop, "abc", inner_jobs)), "abc", 2))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert ran_out == []
    assert threading.active_count() <= threads
    assert list(thread_map(str.upper, "ab", 2)) == ["A", "B"]


def test_ctrl_c_is_seen_even_if_it_does_not_wake_the_main_thread():
    ran_out, pause = [], threading.Event()

    def long_loop(item):
        pause.wait(0.05)
        _thread.interrupt_main()  # only sets a flag, as Ctrl-C does on Windows
        for _ in range(1000):
            stop_if_cancelled()
            pause.wait(0.01)
        ran_out.append(item)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(thread_map(long_loop, "a", 2))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert ran_out == []


def test_a_timeout_in_a_task_is_its_error_and_no_reason_to_wait():
    def fail(_):
        raise TimeoutError("the disk")

    with pytest.raises(TimeoutError, match="the disk"):
        list(thread_map(fail, "ab", 2))


@pytest.mark.parametrize(
    ("estimator", "module", "loop"),
    [
        (MKLClassifier(views=VIEWS), "mkl.solvers._smo", "_descend"),
        (MKLClassifier(views=VIEWS, landmarks=20), "mkl.solvers._linear", "_epoch"),
        (TreeOfMetrics(), "metric.solver._loss", "_hinge"),
    ],
)
def test_a_cancelled_solver_does_not_go_on(estimator, module, loop, monkeypatch):
    cancelled, calls = threading.Event(), []
    compiled = getattr(import_module(f"taxokern.{module}"), loop)

    def cancelling(*arguments):
        calls.append(cancelled.set())
        return compiled(*arguments)

    monkeypatch.setattr(f"taxokern.{module}.{loop}", cancelling)
    monkeypatch.setattr(_threads._worker, "cancellations", (cancelled,))
    with pytest.raises(CancelledError):
        estimator.set_params(n_jobs=1).fit(X, Y)
    assert len(calls) <= 5  # a line search may take a few


def test_a_search_in_two_processes_gives_the_serial_results():
    def search(n_jobs):
        grids = [
            {
                "step": [MKLClassifier(views=VIEWS)],
                "step__p": [1, 2],
                "step__landmarks": [None, 20],
            },
            {"step": [TreeOfMetrics()], "step__metric": ["full", "diagonal"]},
        ]
        pipeline = Pipeline([("step", MKLClassifier())])
        found = GridSearchCV(pipeline, grids, cv=2, scoring=fingerprint, n_jobs=n_jobs)
        return found.set_params(error_score="raise").fit(X, Y).cv_results_["mean_test_score"]

    def fingerprint(model, X, _):
        scores = getattr(model, "predict_proba", None) or model.decision_function
        return np.square(scores(X)).mean()

    serial = search(1)  # first, so that the workers find the loops compiled
    assert_allclose(search(2), serial, rtol=1e-6)
