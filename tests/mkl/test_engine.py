import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from taxokern import MKLClassifier, MKLClassifierCV, Views
from taxokern.kernels._internal import Metric, ViewKernels
from taxokern.mkl._internal import KernelSource, SolverSettings, Training, refit, search
from taxokern.selection._internal import encode_targets, make_folds

N = 120


def best_columns(X, y):
    """Provides the columns that follow the label best, which flatters the rows that it has seen."""

    def provide(rows):
        told = np.abs((y[rows] - y[rows].mean()) @ X["wide"][rows])
        columns = np.argsort(-told)[:20]
        return {"wide": Metric("best columns", "gaussian", [lambda block: block[:, columns]])}

    return provide


def noise(seed=0):
    rng = np.random.default_rng(seed)
    return Views({"wide": rng.normal(size=(N, 3000)), "narrow": rng.normal(size=(N, 3))})


def training_of(X, y, **source):
    targets = encode_targets(y)
    source = KernelSource(X, targets.to_problems(), ViewKernels(), **source)
    return Training(source, SolverSettings.of([2], [1, 10]), 1), make_folds(3, targets, None, 0)


def held_out_accuracy(training, folds):
    found = search(training, folds)
    held_out = found.at(found.best_cells(), N).scores
    return np.mean((held_out.scores > 0) == held_out.labels)


@pytest.mark.parametrize("landmarks", [None, 60])
def test_a_metric_never_sees_the_rows_that_it_is_tested_on(landmarks):
    X, y = noise(), np.arange(N) % 2
    inside = training_of(X, y, landmarks=landmarks, metrics=best_columns(X, y))
    assert held_out_accuracy(*inside) == pytest.approx(0.5, abs=0.14)  # 3 standard errors

    chosen = best_columns(X, y)(np.arange(N))["wide"].transform(X["wide"])
    before = training_of(Views({"wide": chosen, "narrow": X["narrow"]}), y, landmarks=landmarks)
    assert held_out_accuracy(*before) > 0.75


def test_a_refit_with_a_metric_is_the_estimator_on_transformed_views():
    X, new, y = noise(), noise(1), np.arange(N) % 2
    X["wide"][:, :5] += 2 * y[:, None]
    training, folds = training_of(X, y, metrics=best_columns(X, y))
    found = search(training, folds)
    (importances,) = found.at([(0, 0)], N).view_importances()
    assert importances[0] > 0.5 > 0.1 > importances[1]

    (expansion,) = refit(training, [(0, 0)])
    step = best_columns(X, y)(np.arange(N))["wide"]
    mapped = Views(X.blocks | {"wide": step.transform(X["wide"])}, scales={"wide": "none"})
    model = MKLClassifier(2).fit(mapped, y)
    expected = model.decision_function(Views(new.blocks | {"wide": step.transform(new["wide"])}))
    (stack,) = training.kernels().stacks(new)
    assert_allclose(expansion.scores(stack)[:, 0], expected, atol=1e-5)


def test_the_kernels_are_freed_without_the_garbage_collector():
    training, folds = training_of(noise(), np.arange(N) % 2)
    search(training.variant(training.solver, view=0), folds)
    stack = weakref.ref(training.kernels().values)
    gc.disable()
    try:
        del training
        assert stack() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("kind", [MKLClassifier, MKLClassifierCV])
def test_random_state_seeds_the_landmarks(kind):
    X, y = noise()["narrow"], np.arange(N) % 2
    first, again, other = (kind(landmarks=20, random_state=s).fit(X, y).support_ for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert set(first) != set(other)
