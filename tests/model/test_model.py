import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from taxokern import ImageFeatures, MKLClassifier, MKLClassifierCV, Views
from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.model import Model, _predictions, load, save
from taxokern.model._predictions import predict_in_batches, predict_stream
from taxokern.selection._internal import Policy

RNG = np.random.default_rng(0)
Y = np.array(["dark", "light"] * 6)
IMAGES = [RNG.integers(100, size=(24, 24, 3), dtype=np.uint8) + 150 * (i % 2) for i in range(12)]


def quick_cv():
    return MKLClassifierCV(ps=[2], Cs=[10], missing="impute")


@pytest.fixture(scope="module")
def image_model():
    return Model(quick_cv(), features=ImageFeatures(on_error="absent")).fit(IMAGES, Y)


def test_an_empty_list_of_unlabelled_rows_is_like_none():
    X = Views({"a": np.arange(24.0).reshape(12, 2)})
    expected = quick_cv().fit(X, Y).predict_proba(X)
    for model in quick_cv(), Model(quick_cv()):
        assert_array_equal(model.fit(X, Y, unlabelled=[]).predict_proba(X), expected)


def test_unlabelled_rows_must_suit_the_learner_and_the_input():
    X = Views({"a": RNG.normal(size=(12, 2))})
    with pytest.raises(InputError, match="MKLClassifier cannot learn from unlabelled rows"):
        Model(MKLClassifier()).fit(X, Y, unlabelled=X)
    with pytest.raises(InputError, match="both images, or both Views"):
        Model(quick_cv()).fit(X, Y, unlabelled=IMAGES)


def test_images_and_their_views_give_the_same_answer(image_model):
    assert_array_equal(image_model.predict(IMAGES), Y)
    assert image_model.classes_.tolist() == ["dark", "light"]
    views = image_model.views(IMAGES)
    assert_array_equal(image_model.predict_proba(views), image_model.predict_proba(IMAGES))
    assert not hasattr(image_model.learner, "classes_")


def test_fit_leaves_out_unreadable_images_with_their_labels(tmp_path):
    model = Model(quick_cv(), features=ImageFeatures(on_error="absent"))
    with pytest.warns(UserWarning, match=r"gone\.png"):
        model.fit([tmp_path / "gone.png", *IMAGES], ["lost", *Y], groups=np.arange(13) // 2)
    assert model.classes_.tolist() == ["dark", "light"]
    assert model.score(IMAGES, Y) == 1


def test_tables_and_images_are_not_confused(image_model):
    table = Views({"train": RNG.random((12, 2))})
    table_model = Model(MKLClassifier()).fit(table, Y)
    assert not hasattr(table_model, "predict_proba")
    with pytest.raises(ValueError, match="fitted on images, not on tables"):
        image_model.predict(table)
    with pytest.raises(ValueError, match="fitted on tables of features"):
        table_model.predict(IMAGES)
    with pytest.raises(ValueError, match=r"Model\(features=ImageFeatures\(\)\) on images"):
        Model().fit(IMAGES, Y)


def test_batches_change_nothing_and_errors_keep_their_row(image_model, tmp_path, monkeypatch):
    monkeypatch.setattr(_predictions, "_BATCH_IMAGES", 2)
    gone = [tmp_path / f"{i}.png" for i in range(3)]
    with pytest.warns(UserWarning, match=r"\d\.png"):
        result = predict_in_batches(image_model, [*IMAGES[:3], *gone, *IMAGES[3:5]])
    assert list(result.errors) == [3, 4, 5]
    assert result.rows.tolist() == [0, 1, 2, 6, 7]
    assert_allclose(result.probabilities, image_model.predict_proba(IMAGES[:5]), atol=1e-5)
    assert_array_equal(result.classes[result.chosen.argmax(axis=1)], Y[:5])


@pytest.mark.parametrize("y", [Y, np.arange(12) % 3, np.eye(3)[np.arange(12) % 3]])
def test_one_pass_agrees_with_predict_and_predict_proba(y):
    X = Views({"a": np.eye(6)[np.arange(12) % 6] + RNG.normal(size=(12, 6)) / 4})
    model = Model(quick_cv()).fit(X, y)
    result = predict_in_batches(model, X)
    assert_allclose(result.probabilities, model.predict_proba(X))
    scores = model.decision_function(X)
    assert_allclose(result.scores if scores.ndim == 2 else result.scores[:, 1], scores)
    if y.ndim == 2:
        assert_array_equal(result.chosen, model.decide(X))
    else:
        assert_array_equal(model.classes_[result.chosen.argmax(axis=1)], model.predict(X))
        pd.testing.assert_frame_equal(result.answers, model.decide(X))


def stamped(fingerprint):
    return Views({"a": np.eye(2)[np.arange(12) % 2]}, fingerprint=fingerprint)


def test_views_made_with_other_codebooks_are_refused(image_model, tmp_path):
    other = ImageFeatures(random_state=1).fit_transform(IMAGES[:6])
    with pytest.raises(InputError, match="other codebooks"):
        image_model.predict(other)

    save(Model(quick_cv()).fit(stamped("one"), Y), tmp_path / "model.tk")
    model = load(tmp_path / "model.tk")
    for fingerprint in "one", None:
        assert_array_equal(model.predict(stamped(fingerprint)), Y)
    for fingerprint in "two", "one+two":
        with pytest.raises(InputError, match="other codebooks, or in another precision"):
            model.predict(stamped(fingerprint))


def test_codebooks_noted_in_the_metadata_still_guard_a_model():
    model = Model(quick_cv(), metadata={"codebooks": ["one", "two"]}).fit(stamped(None), Y)
    assert_array_equal(model.predict(stamped("one+two")), Y)
    with pytest.raises(InputError, match="other codebooks"):
        model.predict(stamped("one"))


@pytest.mark.parametrize("note", ["made in June", 4000])
def test_a_users_own_note_on_codebooks_is_not_a_fingerprint(note):
    model = Model(quick_cv(), metadata={"codebooks": note}).fit(stamped(None), Y)
    assert_array_equal(model.predict(stamped("one")), Y)


def test_a_bad_row_is_counted_in_the_whole_stream(monkeypatch):
    monkeypatch.setattr(_predictions, "_BATCH_ROWS", 5)
    good, bad = stamped(None), stamped(None)
    bad["a"][7, 0] = np.inf
    datasets = [Dataset(X=X, y=None, items=list("abcdefghijkl")) for X in (good, bad)]
    with pytest.raises(InputError, match="in row 19,") as caught:
        list(predict_stream(Model(quick_cv()).fit(good, Y), datasets, Policy()))
    assert (caught.value.row, caught.value.view) == (19, "a")
