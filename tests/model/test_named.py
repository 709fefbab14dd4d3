"""Classes from names, in a made-up space where each class has an axis of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from taxokern import MKLClassifierCV, Taxonomy, Views, load, save
from taxokern.evaluation import evaluate
from taxokern.exceptions import InputError, InputWarning, ReliabilityWarning
from taxokern.model import Model, _name_scores, _named
from taxokern.model._internal import NamedClassifier

CLASSES = ["bus", "car", "cat", "dog", "owl"]
NAMES = {name: name for name in CLASSES}
TREE = Taxonomy.from_paths(
    ["animal > pet > cat", "animal > pet > dog", "animal > owl", "vehicle > car", "vehicle > bus"]
)
WIDTH = 12

pytestmark = pytest.mark.filterwarnings("ignore::taxokern.exceptions.ReliabilityWarning")


@pytest.fixture(autouse=True)
def _made_up_texts(monkeypatch):
    """As with SigLIP, a text has a cosine of only about 0.1 with the photos of its class."""

    def embed(texts, n_jobs):
        axes = [next(k for k, name in enumerate(CLASSES) if name in text) for text in texts]
        return 0.1 * np.eye(WIDTH)[axes]

    monkeypatch.setattr(_name_scores, "embed_texts", embed)


def photos(labels, each, seed=0, noise=0.15):
    y = np.repeat(labels, each)
    rows = np.eye(WIDTH)[[CLASSES.index(label) for label in y]]
    rows += np.random.default_rng(seed).normal(scale=noise, size=rows.shape)
    return Views({"siglip-pooled": rows}, scales={"siglip-pooled": "l2"}), y


def named(names=NAMES, taxonomy=None, **parameters):
    learner = MKLClassifierCV([2], Cs=[1], metric="none", **parameters)
    return Model(NamedClassifier(names, learner, n_jobs=1), taxonomy=taxonomy)


def test_without_labels_the_probabilities_are_a_softmax_of_cosines():
    X, y = photos(CLASSES, 4)
    model, rows = named(taxonomy=TREE).fit(X, None), X["siglip-pooled"]
    cosines = 0.1 * rows[:, :5] / np.linalg.norm(rows, axis=1, keepdims=True)
    assert_allclose(model.predict_proba(X), softmax(_name_scores._SCALE * cosines, 1), atol=1e-5)
    with pytest.warns(ReliabilityWarning, match="not calibrated"):
        answers = model.decide(X)
    assert answers["label"].tolist() == y.tolist()
    assert set(answers["status"]) == {"unchecked"}
    torn = Views({"siglip-pooled": np.eye(WIDTH)[[2]] + np.eye(WIDTH)[[3]]})
    assert model.decide(torn, min_confidence=0.9)["label"].tolist() == ["pet"]
    assert model.decide(torn, prior=[1, 1, 1, 3, 1])["probability"][0] == pytest.approx(0.75, 0.01)


def test_held_out_rows_trust_right_names_and_outweigh_wrong_ones():
    (X, y), (new, truth) = photos(CLASSES, 12, noise=0.4), photos(CLASSES, 20, seed=1)
    right = named().fit(X, y)
    wrong = named(dict(zip(CLASSES, np.roll(CLASSES, 1), strict=True))).fit(X, y)
    assert wrong.learner_.name_weight_ < right.learner_.name_weight_ / 4
    assert wrong.score(new, truth) > 0.95


def test_one_label_a_class_leaves_the_names_their_say():
    (X, y), (new, truth) = photos(CLASSES, 1, noise=0.6), photos(CLASSES, 20, seed=1)
    alone = MKLClassifierCV([2], Cs=[1], metric="none").fit(X, y).score(new, truth)
    assert named().fit(X, y).score(new, truth) > max(alone, 0.9)


@pytest.mark.parametrize("labelled", [["car", "cat"], ["bus", "car", "cat"]])
@pytest.mark.parametrize("each", [1, 15])
def test_classes_with_only_a_name_or_only_photos_are_predicted(labelled, each, tmp_path):
    names = {name: name for name in CLASSES if name != "car"}
    model = named(names, TREE).fit(*photos(labelled, each))
    new, truth = photos(CLASSES, 20, seed=1)
    scores = evaluate(model, new, truth, prior="uniform").scores
    assert min(found["accuracy"] for found in scores["classes"].values()) >= 0.7
    answers = model.decide(new).query("label == 'owl'")
    assert set(answers["status"]) == {"unchecked"}
    assert set(answers["training_rows"]) == {0}
    save(model, tmp_path / "model.tk")
    assert_array_equal(load(tmp_path / "model.tk").predict_proba(new), model.predict_proba(new))


def test_without_any_weight_on_the_names_it_is_mkl(monkeypatch):
    monkeypatch.setattr(_named, "_WEIGHTS", np.array([1e-9]))
    (X, y), (new, _) = photos(CLASSES, 10, noise=0.4), photos(CLASSES, 4, seed=1)
    expected = MKLClassifierCV([2], Cs=[1], metric="none").fit(X, y).predict_proba(new)
    assert_allclose(named().fit(X, y).predict_proba(new), expected, atol=1e-4)


def test_the_held_out_accuracy_is_that_of_new_photos_and_shuffled_labels_score_chance():
    (X, y), (new, truth) = (photos(CLASSES[:4], 40, seed, noise=0.45) for seed in (0, 1))
    model = named().fit(X, y)
    _, low, high = model.learner_._performance.score
    assert low < model.score(new, truth) < high
    shuffled = named().fit(X, np.random.default_rng(0).permutation(y))
    assert shuffled.learner_._performance.score[0] < 0.35


def test_background_groups_weights_and_other_spellings():
    X, y = photos(["cat", "dog", "car", "bus"], 8)
    y = np.array([{"car": "vehicle", "bus": "junk", "cat": "Cat"}.get(name, name) for name in y])
    with pytest.warns(InputWarning, match="Ignored the names 'pet'"):
        model = named(NAMES | {"pet": "cat"}, TREE, background="junk", class_weight="balanced").fit(
            X, y, groups=np.arange(len(y)) // 2
        )
    assert model.classes_.tolist() == ["Cat", "bus", "car", "dog", "owl"]
    assert model.learner_.learner_.classes_.tolist() == ["Cat", "dog"]
    assert_array_equal(model.predict(X[:16]), y[:16])


def test_a_doubtful_label_is_found_in_its_own_row():
    X, y = photos(CLASSES[:3], 10)
    y[25] = "bus"
    first = named().fit(X, y).suspects().iloc[0]
    assert (first["row"], first["label"], first["predicted"]) == (25, "bus", "cat")


def test_one_labelled_class_or_other_features_are_not_passed_over():
    X, y = photos(["cat"], 3)
    with pytest.warns(InputWarning, match="labels are not used"):
        assert_array_equal(named().fit(X, y).predict(X), y)
    with pytest.raises(InputError, match="'cat' has no name"):
        named({"dog": "dog"}).fit(X, y)
    with pytest.raises(InputError, match="the view 'siglip-pooled', but the data have 'other'"):
        named().fit(Views({"other": X["siglip-pooled"]}), None)
