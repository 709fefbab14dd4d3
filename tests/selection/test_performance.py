import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, average_precision_score, recall_score
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold, cross_val_predict

from taxokern import MKLClassifier, MKLClassifierCV, TreeOfMetricsCV, load, save
from taxokern.selection._internal import Performance, summary_of


def blobs(n_rows, n_classes, distance):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    return rng.normal(size=(n_rows, n_classes)) + distance * np.eye(n_classes)[y], y


def performance(X, y, groups=None, **parameters):
    model = MKLClassifierCV([2], Cs=[1], n_jobs=1, **parameters).fit(X, y, groups=groups)
    return summary_of(model).performance


def of_predictions(codes, predicted, groups=None):
    rows = np.arange(len(codes))
    sure = np.eye(max(codes.max(), predicted.max()) + 1)[predicted]
    return Performance.of_multiclass(rows, rows if groups is None else groups, codes, sure)


def test_the_scores_are_those_of_refitting_in_each_fold():
    X, y = blobs(300, 3, 1.5)
    X, y = X[(y > 0) | (np.arange(300) < 90)], y[(y > 0) | (np.arange(300) < 90)]
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    found, refitted = performance(X, y, cv=cv), cross_val_predict(MKLClassifier(), X, y, cv=cv)
    recalls = recall_score(y, refitted, average=None)
    assert found.score[0] == pytest.approx(accuracy_score(y, refitted), abs=0.02)
    assert found.balanced[0] == pytest.approx(recalls.mean(), abs=0.03)
    assert found.class_rows.tolist() == [30, 100, 100]


@pytest.mark.parametrize("n_right", [0, 17, 40])
def test_the_interval_is_wilsons(n_right):
    codes = np.arange(40) % 2
    found = of_predictions(codes, np.where(np.arange(40) < n_right, codes, 1 - codes))
    expected = n_right / 40, *binomtest(n_right, 40).proportion_ci(method="wilson")
    assert found.score == pytest.approx(expected, abs=1e-4)


def test_the_intervals_cover_the_truth_with_rare_classes_and_with_groups():
    rng, recalls, sizes = np.random.default_rng(0), np.array([0.95, 0.7, 0.4]), [150, 20, 6]
    codes, groups, covered = np.repeat([0, 1, 2], sizes), np.arange(176) // 8, []
    for _ in range(200):
        right = rng.random(176) < recalls[codes]
        _, low, high = of_predictions(codes, np.where(right, codes, (codes + 1) % 3)).balanced
        together = np.where((rng.random(22) < 0.7)[groups], codes, (codes + 1) % 3)
        _, group_low, group_high = of_predictions(codes, together, groups).score
        covered.append([low <= recalls.mean() <= high, group_low <= 0.7 <= group_high])
    assert np.mean(covered, axis=0).min() >= 0.92


def test_holding_rows_out_again_does_not_narrow_the_interval():
    X, y = blobs(90, 3, 1.5)
    once = performance(X, y)
    again = performance(X, y, cv=RepeatedStratifiedKFold(n_splits=3, n_repeats=4, random_state=0))
    assert again.n_rows == 90
    assert np.ptp(again.score) == pytest.approx(np.ptp(once.score), rel=0.1)


def test_each_class_names_the_one_it_is_most_often_taken_for():
    found = of_predictions(np.array([0, 0, 0, 1, 2]), np.array([2, 1, 2, 1, 0]))
    assert found.mistaken_for.tolist() == [2, -1, 0]


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("n_wrong", [0, 9, 30])
def test_planted_wrong_labels_are_counted(n_classes, n_wrong):
    X, y = blobs(300, n_classes, 7)
    y[:n_wrong] = (y[:n_wrong] + 1) % n_classes
    assert 0.7 * n_wrong <= performance(X, y).n_contradicted <= n_wrong


def test_shuffled_labels_score_at_chance_and_cannot_be_judged():
    found = performance(*blobs(300, 3, 0))
    assert found.score[1] < 1 / 3 < found.score[2]
    assert found.n_sure <= 3


@pytest.mark.parametrize("n_wrong", [0, 12])
def test_multilabel_data_count_rows_with_a_wrong_label(n_wrong):
    rng = np.random.default_rng(0)
    Y = (rng.random((300, 3)) < 0.4).astype(int)
    X = rng.normal(size=Y.shape) + 8 * Y
    Y[:n_wrong, 1] ^= 1
    assert 0.7 * n_wrong <= performance(X, Y).n_contradicted <= n_wrong


def test_mean_ap_leaves_out_untested_labels():
    rng, rows = np.random.default_rng(0), np.arange(50)
    truth, probabilities = (rng.random((50, 3)) < 0.3).astype(float), rng.random((50, 3))
    truth[:, 2] = np.nan
    found = Performance.of_multilabel(rows, rows, truth, probabilities)
    expected = average_precision_score(truth[:, :2], probabilities[:, :2])
    assert found.score[1] < found.score[0] == pytest.approx(expected)
    assert np.isnan(found.class_scores[2])


@pytest.mark.parametrize("learner", [MKLClassifierCV([2]), TreeOfMetricsCV(rule="paper")])
def test_the_scores_are_stored_with_the_model(learner, tmp_path):
    save(learner.fit(*blobs(60, 3, 8)), tmp_path / "model.tk")
    found = summary_of(load(tmp_path / "model.tk")).performance
    assert found.score == summary_of(learner).performance.score
    assert found.class_scores.tolist() == [1, 1, 1]
