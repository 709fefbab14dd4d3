import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RepeatedStratifiedKFold

from taxokern import ImageFeatures, MKLClassifier, MKLClassifierCV, Views, load, save
from taxokern.model import KernelForest, Model
from taxokern.selection._suspects import Suspects

QUICK = {"ps": [2], "Cs": [1.0], "n_jobs": 1}
FLIPPED = [3, 40, 77]


def blobs(n_classes=3):
    X, truth = make_blobs(90, centers=10 * np.eye(n_classes), random_state=0)
    codes, names = truth.copy(), np.array(["ant", "bee", "cat"])
    codes[FLIPPED] = (codes[FLIPPED] + 1) % n_classes
    return X, names[codes], names[truth]


def test_classes_worked_on_paper():
    probabilities = [[0.2, 0.7, 0.1], [0.1, 0.8, 0.1], [0.9, 0.1, 0], [0.7, 0.1, 0.2]]
    found = Suspects.of_multiclass(
        np.array(["a", "b", "c"]), np.array([0, 1, 3, 3]), np.array([0, 1, 1, 2]), probabilities
    )
    assert found.frame(9).round(6).to_numpy().tolist() == [
        [3, "c", 0.1, "a", 0.8],
        [0, "a", 0.2, "b", 0.7],
    ]


def test_concepts_worked_on_paper():
    truth = np.array([[1, 0], [np.nan, 1], [0, 0]])
    probabilities = np.array([[0.3, 0.9], [0.99, 0.6], [0.5, 0.1]])
    found = Suspects.of_multilabel(np.array(["cat", "dog"]), np.arange(3), truth, probabilities)
    assert found.frame(9).round(6).to_numpy().tolist() == [
        [0, "not dog", 0.1, "dog", 0.9],
        [0, "cat", 0.3, "not cat", 0.7],
    ]


def test_all_are_kept_and_the_worst_come_first():
    wrong = np.linspace(0.6, 1, 3000)
    rows, probabilities = np.arange(len(wrong)), np.column_stack([1 - wrong, wrong])
    found = Suspects.of_multiclass(np.arange(2), rows, 0 * rows, probabilities)
    assert found.rows.tolist() == rows[::-1].tolist()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "cv", [3, RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)]
)
def test_flipped_labels_are_the_suspects(n_classes, cv):
    X, y, truth = blobs(n_classes)
    found = MKLClassifierCV(cv=cv, **QUICK).fit(X, y).suspects().sort_values("row")
    assert found["row"].tolist() == FLIPPED
    assert found["label"].tolist() == y[FLIPPED].tolist()
    assert found["predicted"].tolist() == truth[FLIPPED].tolist()


def test_a_missing_and_a_wrong_tag_are_the_suspects():
    X, y, truth = blobs()
    Y = pd.get_dummies(truth).astype(float)
    Y.loc[3, truth[3]], Y.loc[40, y[40]] = 0, 1
    Y.loc[77] = np.nan
    found = MKLClassifierCV(**QUICK).fit(X, Y).suspects().sort_values("row")
    assert found[["row", "label"]].to_numpy().tolist() == [[3, f"not {truth[3]}"], [40, y[40]]]


def test_rows_that_could_not_be_judged_are_no_suspects():
    X, y, _ = blobs()
    y[[0, 1, 2]] = ["one", "bg", "bg"]
    weights = (np.arange(len(y)) != FLIPPED[0]).astype(float)
    model = MKLClassifierCV(background="bg", **QUICK).fit(X, y, sample_weight=weights)
    assert sorted(model.suspects()["row"]) == FLIPPED[1:]


def test_the_forest_lists_rows_that_its_metrics_never_saw():
    X, y, truth = blobs()
    y[::9] = np.where(truth[::9] == "ant", "bee", "ant")
    rows = set(KernelForest(**QUICK).fit(X, y).suspects()["row"])
    assert len(rows) >= 3
    assert rows <= set(np.flatnonzero(y != truth))


def test_a_saved_model_names_its_suspects(tmp_path):
    X, y, _ = blobs()
    ids = [f"id{row}" for row in range(len(y))]
    model = Model(MKLClassifierCV(**QUICK)).fit(Views({"a": X}), y, items=ids)
    save(model, tmp_path / "model")
    found = load(tmp_path / "model").suspects(2)
    pd.testing.assert_frame_equal(found, model.suspects()[:2])
    assert found["item"].tolist() == [f"id{row}" for row in found["row"]]


def test_images_are_found_from_another_folder_and_after_an_unreadable_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, paths = np.random.default_rng(0), [f"{row}.png" for row in range(25)]
    for row, path in enumerate(paths):
        pixels = rng.integers(0, 60, (32, 32, 3)) + 190 * np.eye(3, dtype=int)[row % 2]
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    (tmp_path / paths[0]).write_text("no image")
    y = np.arange(25) % 2
    y[7] = 0
    features = ImageFeatures(on_error="absent", cache=False, n_jobs=1)
    with pytest.warns(UserWarning, match="0.png"):
        model = Model(MKLClassifierCV(**QUICK), features=features).fit(paths, y)
    assert model.suspects(1)[["row", "item"]].to_numpy().tolist() == [[7, "7.png"]]
    monkeypatch.chdir(tmp_path.parent)
    assert model.suspects(1)["item"].tolist() == [str(tmp_path / "7.png")]


def test_misuse():
    X, y, _ = blobs()
    assert not hasattr(Model(MKLClassifier()), "suspects")
    with pytest.raises(NotFittedError):
        Model().suspects()
    with pytest.raises(ValueError, match="top"):
        MKLClassifierCV(**QUICK).fit(X, y).suspects(-1)


def test_a_class_weight_does_not_make_the_other_labels_look_wrong():
    y = (np.arange(400) % 4 == 0).astype(int)
    X = np.random.default_rng(0).normal(size=(400, 3)) + 0.7 * y[:, None]
    plain, weighted = (
        MKLClassifierCV(**QUICK, metric="none", class_weight=weights).fit(X, y)
        for weights in (None, {1: 10})
    )
    assert weighted.predict(X).mean() > 2 * plain.predict(X).mean()
    assert weighted._performance.n_contradicted < 1.3 * plain._performance.n_contradicted
    assert (weighted.suspects(10)["label"] == 1).all()
