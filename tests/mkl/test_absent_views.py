"""A row that lacks views gets about the probabilities of a model that was fitted without them."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from taxokern import MKLClassifierCV, Views
from taxokern.mkl import _absent_views

KINDS = ["binary", "multiclass", "multilabel"]


def quick(p=2, **options):
    return MKLClassifierCV(ps=[p], Cs=[1], missing="impute", n_jobs=1, **options)


def make(kind, n_rows, seed):
    """Return a strong view, a weaker one and noise, for classes of unequal sizes."""
    rng = np.random.default_rng(seed)
    if kind == "multilabel":
        y = signal = (rng.random((n_rows, 4)) < [0.2, 0.3, 0.4, 0.5]) * 1
    else:
        y = rng.choice(4, n_rows, p=[0.55, 0.25, 0.1, 0.1])
        y = (y == 1) * 1 if kind == "binary" else y
        signal = np.eye(4)[y]
    strengths = {"strong": 3.5, "weak": 1.5, "noise": 0}
    return Views({v: s * signal + rng.normal(size=signal.shape) for v, s in strengths.items()}), y


def without(X, *names):
    return Views(X.blocks, absent=dict.fromkeys(names, np.ones(len(X), bool)))


def loss(y, probabilities):
    return log_loss(y.ravel(), probabilities.ravel() if y.ndim == 2 else probabilities)


@pytest.mark.parametrize(
    ("kind", "options"),
    [*((kind, {}) for kind in KINDS), ("multiclass", {"p": 1}), ("binary", {"landmarks": 60})],
)
def test_probabilities_are_near_those_of_a_refit(kind, options):
    (X, y), (new, truth) = make(kind, 400, 0), make(kind, 1500, 1)
    model = quick(**options).fit(X, y)
    rest = [Views({name: of[name] for name in ("weak", "noise")}) for of in (X, new)]
    refit = loss(truth, quick(**options).fit(rest[0], y).predict_proba(rest[1]))
    ours = loss(truth, model.predict_proba(without(new, "strong")))
    model._held_out_views = None
    plain = loss(truth, model.predict_proba(without(new, "strong")))
    assert ours < 1.12 * refit
    assert ours < 0.9 * plain


@pytest.mark.parametrize("kind", KINDS)
def test_without_any_view_the_probabilities_are_the_base_rates(kind):
    X, y = make(kind, 300, 0)
    found = quick().fit(X, y).predict_proba(without(X[:1], *X.names))[0]
    rates = y.mean(axis=0) if y.ndim == 2 else np.bincount(y) / len(y)
    np.testing.assert_allclose(found, rates, atol=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_an_answer_depends_on_its_own_row_alone_and_its_explanation_adds_up(kind):
    (X, y), (new, _) = make(kind, 150, 0), make(kind, 12, 1)
    model, gaps = quick().fit(X, y), np.random.default_rng(0).random((3, 12)) < 0.4
    new = Views(new.blocks, absent=dict(zip(new.names, gaps, strict=True)))
    together = model._assess(new)
    for row in range(len(new)):
        for alone, of_all in zip(model._assess(new[[row]]), together, strict=True):
            if of_all is not None:
                np.testing.assert_allclose(alone[0], of_all[row], atol=1e-4)
    explained = model.explain(new, label=1)
    np.testing.assert_allclose(explained.sum(axis=1), together.scores[:, 1], atol=1e-6)
    assert not explained[new.names].to_numpy()[gaps.T].any()


def test_gaps_that_were_common_in_training_are_calibrated_on_the_rows_that_had_them():
    X, y = make("binary", 600, 0)
    gaps = np.random.default_rng(0).random(600) < np.where(y, 0.7, 0.15)
    X = Views(X.blocks, absent={"strong": gaps})
    with pytest.warns(Warning, match="predicts its label"):
        model = quick().fit(X, y)
    assert model.predict_proba(X[gaps])[:, 1].mean() == pytest.approx(y[gaps].mean(), abs=0.04)


@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_a_target_holds_for_rows_that_lack_the_best_view(kind):
    (X, y), (new, truth) = make(kind, 400, 0), make(kind, 1500, 1)
    answers = quick().fit(X, y).decide(without(new, "strong"), target_precision=0.85)
    if kind == "multilabel":
        right = truth[answers.to_numpy()]
    else:
        right = (answers.label == truth)[answers.status == "ok"]
    assert len(right) > 100
    assert right.mean() > 0.85


def test_the_sample_is_bounded(monkeypatch):
    monkeypatch.setattr(_absent_views, "_SAMPLE_VALUES", 600)
    X, y = make("multiclass", 200, 0)
    assert quick().fit(X, y)._held_out_views.view_scores.shape == (50, 4, 3)
    assert quick().set_params(missing="error").fit(X, y)._held_out_views is None
