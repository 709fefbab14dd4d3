from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.base import clone

import taxokern
from taxokern import MKLClassifier, MKLClassifierCV, Taxonomy, Views
from taxokern.metric import TreeOfMetricsCV
from taxokern.model import KernelForest, Model
from taxokern.workflows._internal import describe_methods

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
TREE = Taxonomy.from_edges([("all", 0), ("all", "pair"), ("pair", 1), ("pair", 2)])
QUICK = MKLClassifierCV([4 / 3], Cs=[10], metric="none", n_jobs=1)
Y = np.arange(60) % 3


def block(n_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(60, n_columns)) + Y[:, None]


def describe(learner, X, y=Y, **fit_params):
    return describe_methods(Model(learner).fit(X, y, **fit_params))


def test_names_what_auto_chose_and_the_folds_that_were_made():
    units = np.c_[block(3), 1e4 * np.random.default_rng(1).normal(size=60)]
    X = Views({"units": units, "counts": np.abs(block(9))}, kernels={"counts": "chi2"})
    text = describe(clone(QUICK).set_params(scale={"counts": "l1"}), X, groups=np.arange(60) // 30)
    assert "60 rows in 3 classes" in text
    assert "2 views: 'units' (4 columns) and 'counts' (9 columns)" in text
    assert "'units' had standardised columns, no learned metric and a Gaussian kernel" in text
    assert "'counts' had rows scaled to unit l1 norm, no learned metric and a chi2 kernel" in text
    assert "with 2 folds, which kept each of 2 groups whole, gave held-out scores" in text
    assert "at the preset p = 4/3 and C = 10." in text
    assert "one temperature" in text
    assert "Kloft, Brefeld" in text
    assert "Hwang" not in text


def test_versions_are_those_of_the_fit(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn, "__version__", "0.0.7")
        model = Model(QUICK).fit(Views({"a": block(2)}), Y > 0)
    taxokern.save(model, tmp_path / "model.tk")
    text = describe_methods(taxokern.load(tmp_path / "model.tk"))
    assert text == describe_methods(model)
    assert f"taxokern {taxokern.__version__}, with scikit-learn 0.0.7" in text
    assert "with 3 folds gave held-out scores at the preset C = 10." in text
    assert "Platt's sigmoid." in text


def test_many_like_views_share_a_sentence():
    blocks = {f"set {i}": block(2 + i, i) for i in range(10)}
    X = Views(blocks | {"odd": block(2)}, families=dict.fromkeys(blocks, "sets"))
    kernels = dict.fromkeys(blocks, "gaussian") | {"odd": "linear"}
    text = describe(MKLClassifier(p=2, kernel=kernels, scale="none", landmarks=20), X)
    assert "10 of the family 'sets' (2 to 11 columns each) and 'odd' (2 columns)" in text
    assert "'odd' had unscaled values, no learned metric and a linear kernel." in text
    assert "The other 10 views had unscaled values" in text
    assert "20 landmark rows" in text
    assert "cross-validation" not in text


def test_a_learned_metric_and_a_taxonomy():
    learner = clone(QUICK).set_params(metric="diagonal", taxonomy=TREE)
    text = describe(learner, Views({"a": block(5)}))
    assert "a learned diagonal metric (column weights from" in text
    assert "had 2 inner nodes" in text
    assert "each class and each inner node" in text


def test_the_tree_and_the_forest():
    X = Views({"wide": block(140)[:, :130], "narrow": block(3)})
    tree = TreeOfMetricsCV(TREE, sparsities=[0.1], disjoints=[0], n_triplets=50, tol=0.1)
    text = describe(tree, X)
    assert "principal components" in text
    assert "validation set of 15 rows chose the sparsity penalty 0.1" in text
    text = describe(clone(tree).set_params(metric="diagonal"), X)
    assert "Every view had standardised columns." in text
    assert "a mean variance of 1" in text
    text = describe(KernelForest(TREE, ps=[2], Cs=[1]), X.select(["narrow"]))
    assert "2 Gaussian kernels under the full metrics" in text
    assert "1 view: 'narrow' (3 columns)" in text


@pytest.mark.parametrize(
    ("name", "fact"),
    [("images", "48 images in 4 classes"), ("taxonomy", "'words' had standardised columns")],
)
def test_a_model_of_the_first_release_claims_only_what_it_holds(name, fact):
    text = describe_methods(taxokern.load(FIXTURES / f"{name}.tk"))
    assert fact in text
    assert "does not record its version" in text
    assert "with up to 3 folds" in text


def test_says_that_c_was_chosen_if_there_was_a_choice():
    text = describe(clone(QUICK).set_params(Cs=[1, 10]), Views({"a": block(3)}))
    assert "with 3 folds chose C = " in text
