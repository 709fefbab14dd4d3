import numpy as np
import pytest
from scipy.special import softmax

from taxokern import Taxonomy
from taxokern.selection._counts import estimate_counts
from taxokern.selection._decisions import Decider
from taxokern.selection._priors import reweighted

TRAINING = np.array([120, 60, 40, 20, 10])


def draw(sizes, rng, separation=2.0):
    """Return the exact probabilities, under the shares of training, of rows from five normals."""
    codes = np.repeat(range(5), sizes)
    X = rng.normal(size=(len(codes), 5)) + separation * np.eye(5)[codes]
    return softmax(separation * X + np.log(TRAINING), axis=1), codes


def decider_of(probabilities, codes):
    decider = Decider.of(Taxonomy.from_paths(list("abcde")), np.arange(1, 6), codes + 1)
    decider.learn(probabilities, np.zeros(len(codes)), codes + 1)
    return decider


@pytest.mark.parametrize("shifted", [False, True])
def test_ranges_hold_and_estimates_follow_a_shift(shifted):
    rng, held, errors = np.random.default_rng(0), [], np.zeros(3)
    for _ in range(30):
        decider = decider_of(*draw(TRAINING, rng))
        truth = rng.multinomial(600, rng.dirichlet(np.ones(5)) if shifted else TRAINING / 250)
        probabilities, _ = draw(truth, rng)
        estimate, low, high = estimate_counts(decider, sums := probabilities.sum(axis=0))
        assert estimate.sum() == pytest.approx(600)
        held.append((low <= truth) & (truth <= high))
        answers = np.bincount(probabilities.argmax(axis=1), minlength=5)
        errors += np.abs(np.array([estimate, answers, sums]) - truth).sum(axis=1)
    assert 0.8 <= np.mean(held) < 1  # 30 draws give 0.9 a standard error of about 0.04
    # Without a shift, exact probabilities need no correction, and making one costs a little.
    assert errors[0] < (0.7 * errors[1:].min() if shifted else 1.2 * errors[1])


def test_a_class_that_the_prior_rules_out_is_not_counted():
    rng, factors, truth = np.random.default_rng(0), np.array([0, 1, 1, 3, 9]), [0, 50, 0, 50, 200]
    decider = decider_of(*draw(TRAINING, rng, 4))
    sums = reweighted(draw(truth, rng, 4)[0], factors).sum(axis=0)
    found = estimate_counts(decider, sums, factors)
    assert not found[:, 0].any()
    np.testing.assert_allclose(found[0], truth, atol=10)


def test_no_rows_count_as_zero_and_no_held_out_rows_give_no_estimate():
    decider = decider_of(*draw(TRAINING, np.random.default_rng(0)))
    assert not estimate_counts(decider, np.zeros(5)).any()
    decider.held_out = None
    assert estimate_counts(decider, np.ones(5)) is None


def test_any_number_of_rows_can_be_counted():
    rng, truth = np.random.default_rng(0), np.array([0, 100, 200, 300, 400])
    decider = decider_of(*draw(TRAINING, rng, 4))
    sums = draw(truth, rng, 4)[0].sum(axis=0)
    np.testing.assert_allclose(estimate_counts(decider, 1e7 * sums)[0] / 1e7, truth, atol=30)
