import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from taxokern import Views
from taxokern.evaluation import evaluate
from taxokern.exceptions import InputWarning
from taxokern.model import Model
from taxokern.selection._internal import MULTICLASS, MULTILABEL, Summary


class GivenScores(ClassifierMixin, BaseEstimator):
    """Its features are its scores."""

    def __init__(self, classes, task):
        self.classes, self.task = classes, task

    def fit(self, X, y):
        self.classes_ = np.array(self.classes)
        return self

    def decision_function(self, X):
        return X["scores"]

    def _summarize(self):
        return Summary("given scores", self.task, self.classes_)


def scores_of(classes, scores, task, y, **options):
    X = Views({"scores": np.array(scores, float)})
    return evaluate(Model(GivenScores(classes, task)).fit(X, y), X, y, **options).scores


def test_unseen_labels_are_errors():
    with pytest.warns(InputWarning, match="never saw 'c'"):
        summary = scores_of(["a", "b"], [[1, -1], [1, -1], [-1, 1], [-1, 1]], MULTICLASS, [*"aaac"])
    assert (summary["accuracy"], summary["unseen_rows"]) == (0.5, 1)
    assert summary["balanced_accuracy"] == pytest.approx((2 / 3 + 0) / 2)


def test_labels_are_matched_by_name():
    scores = [[4, 1], [3, 2], [2, 3], [1, 4]]
    y = pd.DataFrame({"new": [1, 0, 0, 0], "b": [0, 0, 1, np.nan], "a": [1, 0, 1, 0]})
    with pytest.warns(InputWarning, match="never saw 'new'"):
        summary = scores_of(["a", "b"], scores, MULTILABEL, y, ap_definition="11-point")
    a = {"step": 5 / 6, "envelope": 5 / 6, "11-point": (6 + 5 * 2 / 3) / 11}
    assert summary["classes"]["a"]["ap"] == pytest.approx(a)
    assert summary["mean_ap"] == pytest.approx((a["11-point"] + 1 + 0) / 3)
    assert (summary["unseen_labels"], summary["unseen_rows"]) == (["new"], 1)
    assert summary["decisions"] == pytest.approx({"precision": 3 / 7, "recall": 3 / 4})


def test_a_label_without_positives_is_left_out():
    with pytest.warns(InputWarning, match="No row is labelled 'c'"):
        summary = scores_of(["a", "b", "c"], [[2, 1, 0], [1, 2, 0]], MULTILABEL, ["a", "b"])
    assert summary["mean_ap"] == 1
