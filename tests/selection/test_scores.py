from fractions import Fraction
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_score

from taxokern.selection import average_precision, mean_ap_scorer, mean_average_precision

DEFINITIONS = ["step", "11-point", "envelope"]


def exact_ap(y, scores, definition):
    curve = [(0, 1)]
    for threshold in sorted(set(scores), reverse=True):
        taken = y[scores >= threshold].tolist()
        curve.append((Fraction(sum(taken), int(y.sum())), Fraction(sum(taken), len(taken))))

    def best(level):
        return max(precision for recall, precision in curve[1:] if recall >= level)

    if definition == "11-point":
        return sum(best(Fraction(tenth, 10)) for tenth in range(11)) / 11
    return sum(
        (recall - before) * (precision if definition == "step" else best(recall))
        for (before, _), (recall, precision) in pairwise(curve)
    )


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("step", (1 + 2 / 4 + 3 / 5) / 3),
        ("envelope", (1 + 3 / 5 + 3 / 5) / 3),
        ("11-point", (4 + 7 * 3 / 5) / 11),
    ],
)
def test_case_on_paper(definition, expected):
    result = average_precision([1, 0, 0, 1, 1], [5, 4, 3, 2, 1], definition=definition)
    assert isinstance(result, float)
    assert result == pytest.approx(expected)


@pytest.mark.parametrize("weight", [1, 0.1, 0.7])
@pytest.mark.parametrize("early", range(1, 10))
def test_a_recall_of_exactly_some_tenths_reaches_that_level(early, weight):
    y = [1] * early + [0] * 10 + [1] * (10 - early)
    result = average_precision(y, -np.arange(20), definition="11-point", sample_weight=weight)
    assert result == pytest.approx((early + 1 + (10 - early) / 2) / 11)


@pytest.mark.parametrize("definition", DEFINITIONS)
@pytest.mark.parametrize("seed", range(10))
def test_tied_weighted_scores_agree_with_fractions_on_repeated_rows(definition, seed):
    y, scores, weight = np.random.default_rng(seed).integers([[2], [9], [4]], size=(3, 40))
    result = average_precision(y, scores, definition=definition, sample_weight=weight)
    assert result == pytest.approx(exact_ap(y.repeat(weight), scores.repeat(weight), definition))


def test_step_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    y, weight = rng.random((200, 4)) < 0.2, rng.random(200)
    scores = (rng.normal(size=y.shape) + y).round(1)
    expected = average_precision_score(y, scores, average=None, sample_weight=weight)
    assert_allclose(average_precision(y, scores, sample_weight=weight), expected)


def test_unknown_labels_and_concepts_without_positives_are_left_out():
    y = [[np.nan, 0], [0, 0], [1, np.nan]]
    scores = [[np.nan, 3], [2, 2], [1, 1]]
    assert_allclose(average_precision(y, scores), [0.5, np.nan])
    assert mean_average_precision(y, scores) == 0.5
    assert np.isnan(mean_average_precision([0, 0], [1, 2]))


def test_infinite_scores_tie():
    assert average_precision([1, 0, 0, 0], [-np.inf] * 4) == 0.25


@pytest.mark.parametrize(
    ("y", "scores", "definition", "message"),
    [
        ([0, 1], [1, 2], "voc", "definition must be one of"),
        ([0, 1], [1, 2, 3], "step", r"shape \(3,\)"),
        ([-1, 1], [1, 2], "step", "-1 at row 0"),
        ([0, 1], [np.nan, 2], "step", "NaN at row 0"),
    ],
)
def test_bad_input(y, scores, definition, message):
    with pytest.raises(ValueError, match=message):
        average_precision(y, scores, definition=definition)


def test_scorer_on_two_named_classes_agrees_with_scikit_learn():
    X, y = make_blobs(60, centers=2, cluster_std=5, random_state=0)
    ours = cross_val_score(
        LogisticRegression(), X, np.array(["ant", "bee"])[y], scoring=mean_ap_scorer
    )
    assert_allclose(ours, cross_val_score(LogisticRegression(), X, y, scoring="average_precision"))


def test_scorer_on_classes_and_on_concepts_in_another_order():
    X, y = make_blobs(60, cluster_std=3, random_state=0)
    names = np.array(["ant", "bee", "cat"])[y]
    model, table = RidgeClassifier().fit(X, names), pd.get_dummies(names)
    expected = average_precision_score(table, model.decision_function(X))
    assert mean_ap_scorer(model, X, names) == pytest.approx(expected)
    assert mean_ap_scorer(model, X, table[["cat", "ant", "bee"]]) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"lacks the labels \['bee'\]"):
        mean_ap_scorer(model, X, table[["cat", "ant"]])
    with pytest.raises(ValueError, match="No label in y"):
        mean_ap_scorer(model, X, y)
