"""Priors and targets, on probabilities that are known to be right and on simulated label shift."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import binomtest, norm

from taxokern import InputError, MKLClassifierCV, Taxonomy, Views, load, save
from taxokern.evaluation import evaluate
from taxokern.exceptions import InputWarning, ReliabilityWarning
from taxokern.model import Model
from taxokern.selection._held_out import HeldOutSample, cautious_rate
from taxokern.selection._internal import Decider, Policy

TREE = Taxonomy.from_paths(["dog > pug", "dog > collie", "cat > lynx", "cat > lion"])
LEAVES = np.array(TREE.leaves)
SKEWED, EVEN = np.array([0.7, 0.05, 0.2, 0.05]), np.full(4, 0.25)
CENTRES = np.array([[0, 0], [0, 1.5], [3, 0], [3, 1.5]])
QUICK = {"ps": (2,), "Cs": (1,), "random_state": 0}


def draw(n, shares, seed):
    codes = np.repeat(np.arange(4), np.round(n * shares).astype(int))
    return CENTRES[codes] + np.random.default_rng(seed).normal(size=(len(codes), 2)), codes


def posterior(X, shares):
    return softmax(np.log(shares) - ((X[:, None] - CENTRES) ** 2).sum(axis=2) / 2, axis=1)


@pytest.fixture(scope="module")
def oracle():
    X, codes = draw(6000, SKEWED, 0)
    nodes = TREE.index(LEAVES)
    decider = Decider.of(TREE, nodes, nodes[codes])
    decider.learn(posterior(X, SKEWED), np.zeros(len(X)), nodes[codes])
    return decider


@pytest.fixture(scope="module")
def model():
    X, codes = draw(600, SKEWED, 0)
    return Model(MKLClassifierCV(**QUICK), taxonomy=TREE).fit(Views({"x": X}), LEAVES[codes])


def answers_of(decider, X, **options):
    policy = decider.settle(Policy(unknown_rate=0, **options))
    _, probabilities = decider.under_prior(None, posterior(X, SKEWED), policy)
    return decider.decide(probabilities, np.zeros(len(X)), policy), probabilities


def are_right(answers, codes):
    families = np.array([TREE.parent(leaf) for leaf in LEAVES])
    label = answers.label.to_numpy()
    return (label == LEAVES[codes]) | (label == families[codes]) | (label == TREE.root)


def test_a_prior_gives_the_posterior_under_that_prior(oracle):
    X, _ = draw(100, EVEN, 1)
    assert_allclose(answers_of(oracle, X, prior="uniform")[1], posterior(X, EVEN), atol=0.02)
    assert_allclose(answers_of(oracle, X, prior=SKEWED * 30)[1], posterior(X, SKEWED))


def test_targets_hold_under_label_shift_only_with_the_prior(oracle):
    X, codes = draw(6000, EVEN, 1)
    assert are_right(answers_of(oracle, X, target_accuracy=0.9)[0], codes).mean() < 0.8
    answers, _ = answers_of(oracle, X, target_accuracy=0.9, prior="uniform")
    assert are_right(answers, codes).mean() == pytest.approx(0.905, abs=0.015)
    assert are_right(answers, codes)[answers.status == "ok"].mean() < 0.86

    answers, _ = answers_of(oracle, X, target_precision=0.9, prior="uniform")
    right, leaf = are_right(answers, codes), answers.status == "ok"
    assert right[leaf].mean() == pytest.approx(0.91, abs=0.025)
    assert leaf.mean() > 0.15
    assert answers.probability[~leaf].min() >= 0.9


def test_a_fitted_model_finds_rare_classes_and_stays_calibrated(model):
    X, codes = draw(2000, EVEN, 1)
    views, y = Views({"x": X}), LEAVES[codes]
    plain, shifted = (evaluate(model, views, y, prior=p).scores for p in ("training", "uniform"))
    best = np.mean(posterior(X, EVEN).argmax(axis=1) == codes)
    assert shifted["accuracy"] > max(plain["accuracy"] + 0.05, best - 0.08)
    assert shifted["calibration_error"] < plain["calibration_error"] / 2

    answers = model.decide(views, prior="uniform", min_confidence=0.8)
    by_node = model.predict_node_proba(views, prior="uniform")
    assert np.mean(answers.leaf == y) == shifted["accuracy"]
    assert_allclose(by_node.dog, by_node.pug + by_node.collie)
    assert_allclose(answers.probability, [by_node[n][i] for i, n in enumerate(answers.label)])


def test_balanced_class_weights_are_a_uniform_prior_already():
    X, codes = draw(200, SKEWED, 0)
    learner = MKLClassifierCV(class_weight="balanced", background=3, **QUICK).fit(X, codes)
    pd.testing.assert_frame_equal(learner.decide(X, prior="uniform"), learner.decide(X))


def test_the_forms_of_a_prior_agree_and_survive_saving(model, tmp_path):
    views = Views({"x": draw(40, EVEN, 1)[0]})
    counts = {"Pug": 0, "collie": 5, "lynx": 1, "lion": 2}
    expected = model.decide(views, prior=[5, 2, 1, 0], target_precision=0.7)
    assert "pug" not in set(expected.leaf)
    save(model, tmp_path / "m.tk")
    with pytest.warns(InputWarning, match="Ignored 'yeti' in the prior"):
        found = load(tmp_path / "m.tk").decide(
            views, prior=pd.Series(counts | {"yeti": 9}) / 17, target_precision=0.7
        )
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "even"}, "one of 'training', 'uniform'"),
        ({"prior": [1, 2]}, "one number for each of the 4 classes"),
        ({"prior": [1, 1, -1, np.nan]}, "'lynx', 'lion' must be finite"),
        ({"prior": [0] * 4}, "0 for every class"),
        ({"prior": {"pug": 1, "colie": 1}}, "lacks 'collie', 'lynx', 'lion'.*names 'colie'"),
        ({"prior": {"pug": 1, "PUG": 1}}, "gives 'pug' twice"),
        ({"target_accuracy": 0.9, "target_precision": 0.9}, "not both"),
    ],
)
def test_refusals(oracle, options, message):
    with pytest.raises(InputError, match=message):
        oracle.settle(Policy(**options))


def test_an_old_model_takes_a_prior_but_no_target_under_it(oracle):
    old, X = replace(oracle, held_out=None), draw(20, EVEN, 1)[0]
    assert_allclose(answers_of(old, X, prior="uniform")[1], posterior(X, EVEN))
    for options in {"prior": "uniform", "target_accuracy": 0.9}, {"target_precision": 0.9}:
        with pytest.raises(InputError, match="Fit it again"):
            old.settle(Policy(**options))


def test_the_sample_keeps_rare_classes_and_stands_in_for_absent_ones():
    codes = np.repeat([0, 1], [30_000, 4])
    sample = HeldOutSample.of(np.eye(3)[codes], codes, np.ones(3))
    assert np.bincount(sample.codes).tolist() == [9996, 4]
    weights = sample.weights(np.array([0.5, 0.3, 0.2]), np.array([30_000, 4, 1]))
    assert_allclose(np.bincount(sample.codes, weights), [0.5, 0.5])


@pytest.mark.parametrize("hits", [0, 7, 10])
def test_the_margin_is_wilsons(hits):
    interval = binomtest(hits, 10).proportion_ci(2 * norm.cdf(1) - 1, "wilson")
    assert cautious_rate(np.arange(10) < hits, np.ones(10)) == pytest.approx(interval.low)


def test_few_rows_are_said_to_be_few():
    X, y = np.arange(10.0)[:, None] + 20 * (np.arange(10)[:, None] > 4), np.arange(10) > 4
    learner = MKLClassifierCV(**QUICK).fit(X, y)
    with pytest.warns(ReliabilityWarning, match="only 10 held-out rows.*needs 19"):
        learner.decide(X)
    with pytest.warns(ReliabilityWarning, match="95% needs about 60 .* count as 10"):
        answers = learner.decide(X, target_accuracy=0.95, unknown_rate=0)
    assert set(answers.status) == {"coarse"}  # ten right answers do not show 95%


@pytest.mark.filterwarnings("ignore::taxokern.exceptions.ReliabilityWarning")
def test_one_row_per_class_gives_no_ok():
    learner = MKLClassifierCV(**QUICK).fit(CENTRES, LEAVES)
    with pytest.warns(ReliabilityWarning, match="could hold out no rows"):
        assert set(learner.decide(CENTRES).status) == {"unchecked"}
    assert set(learner.decide(CENTRES, unknown_rate=0).status) == {"ok"}
