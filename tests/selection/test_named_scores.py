"""The named scores against scikit-learn's and scikit-survival's, and their intervals."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from taxokern.exceptions import InputError
from taxokern.selection._internal import (
    SCORES,
    KaplanMeier,
    Scored,
    encode_targets,
    find_score,
    positive_class,
    scored_times,
)


def classes(k, seed=0, n=90):
    rng = np.random.default_rng(seed)
    codes = rng.integers(k, size=n)
    scores = np.round(np.eye(k)[codes] + rng.normal(size=(n, k)), 1)
    return codes, scores


def measurements(seed=0, n=60):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(n, 2)) * [1, 30]
    return Scored("regression", truth, truth + rng.normal(size=(n, 2)))


def lifetimes(seed=0, n=80):
    """Times and risks are rounded, so that many are tied."""
    rng = np.random.default_rng(seed)
    risks = np.round(rng.normal(size=(n, 1)), 1)
    death, end = np.ceil(rng.exponential(8 * np.exp(-risks[:, 0]))), rng.integers(1, 20, n)
    truth = np.c_[np.minimum(death, end), death <= end]
    return Scored("survival", truth, risks, survival=lambda t: np.exp(-t / 8 * np.exp(risks)))


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_agree_with_scikit_learn(positive):
    codes, scores = classes(2)
    scored = Scored.of_classes(codes, scores, positive)
    true, chosen = codes == positive, scores.argmax(axis=1) == positive
    expected = {
        "accuracy": metrics.accuracy_score(true, chosen),
        "balanced_accuracy": metrics.balanced_accuracy_score(true, chosen),
        "auroc": metrics.roc_auc_score(true, scores[:, positive]),
        "f1": metrics.f1_score(true, chosen),
        "sensitivity": metrics.recall_score(true, chosen),
        "specificity": metrics.recall_score(~true, ~chosen),
    }
    assert {name: SCORES[name](scored) for name in expected} == pytest.approx(expected)


def test_more_classes_get_the_mean_over_classes():
    codes, scores = classes(4)
    scored, chosen = Scored.of(encode_targets(codes), scores), scores.argmax(axis=1)
    assert SCORES["auroc"](scored) == pytest.approx(metrics.roc_auc_score(np.eye(4)[codes], scores))
    assert SCORES["f1"](scored) == pytest.approx(metrics.f1_score(codes, chosen, average="macro"))


def test_unknown_labels_are_left_out():
    codes, scores = classes(3)
    truth = np.eye(3)[codes]
    truth[:20] = np.nan
    scored = Scored.of(encode_targets(truth), scores)
    assert SCORES["auroc"](scored) == pytest.approx(metrics.roc_auc_score(truth[20:], scores[20:]))
    expected = metrics.f1_score(truth[20:], scores[20:] > 0, average="macro")
    assert SCORES["f1"](scored) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("names", "expected"),
    [([0, 1], 1), (["AD", "control"], 0), (["no", "yes"], 1), (["cat", "north"], 1), ("abc", None)],
)
def test_positive_class(names, expected):
    assert positive_class(names) == expected


def test_measurements_agree_with_scikit_learn():
    scored = measurements()
    pair = scored.truth[5:].copy(), scored.scores[5:]
    scored.truth[:5] = np.nan
    assert SCORES["r2"](scored) == pytest.approx(metrics.r2_score(*pair))
    assert SCORES["rmse"](scored) == pytest.approx(metrics.root_mean_squared_error(*pair))


@pytest.mark.parametrize("seed", range(4))
def test_survival_agrees_with_scikit_survival(seed):
    peer = pytest.importorskip("sksurv.metrics")
    from sksurv.nonparametric import kaplan_meier_estimator

    scored = lifetimes(seed)
    time, event, risks = scored.truth[:, 0], scored.truth[:, 1] == 1, scored.scores[:, 0]
    risks[::3] += 1e-10  # still tied
    y, times = np.rec.fromarrays([event, time]), scored_times(time)
    expected = {
        "harrell_c": peer.concordance_index_censored(event, time, risks)[0],
        "uno_c": peer.concordance_index_ipcw(y, y, risks, tau=times[-1])[0],
        "ibs": peer.integrated_brier_score(y, y, scored.survival(times), times),
    }
    assert {name: SCORES[name](scored) for name in expected} == pytest.approx(expected, rel=1e-12)
    _, survival, band = kaplan_meier_estimator(event, time, conf_type="log-log")
    curve = KaplanMeier.of(time, event)
    np.testing.assert_allclose(curve.survival, survival)
    np.testing.assert_allclose(curve.band(), band, atol=1e-4)


def test_risks_pair_within_their_fold():
    scored, folds = lifetimes(), np.arange(80) % 3
    (time, event), risks = scored.truth.T, scored.scores
    first = (time[:, None] < time) | (time[:, None] == time) & (event == 0)
    pairs = first & (event[:, None] == 1) & (folds[:, None] == folds)
    expected = (np.sign(risks - risks.T)[pairs].mean() + 1) / 2
    shifted = replace(scored, scores=risks + 10 * folds[:, None], folds=folds)
    assert SCORES["harrell_c"](shifted) == pytest.approx(expected)


def rows_of(scored, rows):
    chosen = None if scored.chosen is None else scored.chosen[rows]
    return replace(scored, truth=scored.truth[rows], scores=scored.scores[rows], chosen=chosen)


CASES = [
    *((name, Scored.of_classes(*classes(3), None)) for name in ("auroc", "f1", "specificity")),
    *((name, measurements()) for name in ("r2", "rmse")),
    ("harrell_c", lifetimes()),
]


@pytest.mark.parametrize(("name", "scored"), CASES)
def test_influence_is_what_a_row_adds(name, scored):
    score, rows = SCORES[name], np.tile(np.arange(len(scored.truth)), 20)
    added = [score(rows_of(scored, np.r_[rows, row])) - score(scored) for row in range(8)]
    influence = score.measure(scored).influence[:8]
    np.testing.assert_allclose(20 * np.array(added), influence, rtol=0.03, atol=1e-6)


@pytest.mark.parametrize(("name", "scored"), CASES)
def test_copies_in_a_group_do_not_narrow_the_interval(name, scored):
    groups = np.repeat(np.arange(len(scored.truth)), 4)
    copies, alone = rows_of(scored, groups), SCORES[name].estimate(scored)
    assert SCORES[name].estimate(copies, groups) == pytest.approx(alone)
    assert alone.low < SCORES[name].estimate(copies).low < alone.value < alone.high


@pytest.mark.parametrize("n_right", [150, 200])
def test_a_plain_fraction_gets_wilsons_interval(n_right):
    scores = np.eye(2)[(np.arange(200) < n_right) * 1]
    found = SCORES["sensitivity"].estimate(Scored.of_classes(np.ones(200, int), scores, 1))
    assert found[1:] == pytest.approx(binomtest(n_right, 200).proportion_ci(method="wilson"), 1e-3)


def test_what_the_rows_cannot_tell_is_nan():
    one_class = Scored.of_classes(np.zeros(5, int), np.eye(2)[[0, 1, 0, 0, 0]], 1)
    no_event = replace(lifetimes(), truth=np.c_[np.ones(80), np.zeros(80)])
    constant = Scored("regression", np.full((3, 1), 0.1), np.zeros((3, 1)))
    for names, scored in ("auroc sensitivity", one_class), ("harrell_c uno_c ibs", no_event):
        assert np.isnan([SCORES[name].estimate(scored) for name in names.split()]).all()
    assert np.isnan(SCORES["r2"](constant))
    assert np.isnan(SCORES["rmse"].estimate(measurements(), np.zeros(60, int)).low)


def test_a_score_of_another_task_is_refused():
    assert find_score(None, "survival") is find_score("Harrell-C", "survival")
    with pytest.raises(InputError, match=r"no score 'auroc' for regression.*r2.*rmse"):
        find_score("auroc", "regression")
