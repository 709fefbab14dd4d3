from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from taxokern.evaluation._summary import ranking, summarize
from taxokern.model._predictions import Predictions
from taxokern.selection._decider import Policy


def predictions(classes, scores, multilabel):
    scores = np.array(scores, float)
    rows = np.arange(len(scores))
    return Predictions(np.array(classes), multilabel, rows, scores, scores > 0, None, {})


def model_of(classes):
    return SimpleNamespace(classes_=classes, learner_=None, taxonomy_=None)


def test_unseen_labels_are_errors():
    result = predictions(["a", "b"], [[1, -1], [1, -1], [-1, 1], [-1, 1]], multilabel=False)
    with pytest.warns(UserWarning, match="never saw 'c'"):
        summary = summarize(model_of(["a", "b"]), result, np.array(list("aaac")), "step", Policy())
    assert (summary["accuracy"], summary["unseen_rows"]) == (0.5, 1)
    assert summary["balanced_accuracy"] == pytest.approx((2 / 3 + 0) / 2)


def test_concepts_are_matched_by_name():
    result = predictions(["a", "b"], [[4, 1], [3, 2], [2, 3], [1, 4]], multilabel=True)
    y = pd.DataFrame({"new": [1, 0, 0, 0], "b": [0, 0, 1, np.nan], "a": [1, 0, 1, 0]})
    summary = ranking(result, ["a", "b"], y, "11-point")
    a = {"step": 5 / 6, "envelope": 5 / 6, "11-point": (6 + 5 * 2 / 3) / 11}
    assert summary["classes"]["a"]["ap"] == pytest.approx(a)
    assert summary["mean_ap"] == pytest.approx((a["11-point"] + 1 + 0) / 3)
    assert (summary["unseen_labels"], summary["unseen_rows"]) == (["new"], 1)
    assert summary["decisions"] == pytest.approx({"precision": 3 / 7, "recall": 3 / 4})


def test_a_concept_without_positives_is_left_out():
    classes = ["a", "b", "c"]
    result = predictions(classes, [[2, 1, 0], [1, 2, 0]], multilabel=True)
    with pytest.warns(UserWarning, match="No row is labelled 'c'"):
        summary = summarize(model_of(classes), result, np.array(["a", "b"]), "step", Policy())
    assert summary["mean_ap"] == 1
