import numpy as np
import pytest

from taxokern import Taxonomy, Views
from taxokern.model import learn_taxonomy


def clusters(taxonomy):
    return {
        frozenset(leaf for leaf in taxonomy.leaves if node in taxonomy.ancestors(leaf))
        for node in taxonomy.internal_nodes
    }


def rows_around(centres, labels, each=20, spread=1.0):
    noise = np.random.default_rng(0).normal(size=(len(centres) * each, centres.shape[1]))
    return np.repeat(centres, each, axis=0) + spread * noise, np.repeat(labels, each)


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_hierarchy_is_recovered(seed):
    rng = np.random.default_rng(seed)
    paths = [(f"{a}", f"{a}.{b}", f"{a}.{b}.{c}") for a, b, c in np.ndindex(3, 3, 4)]
    centres = sum(
        np.repeat(rng.normal(size=(n, 100)) * scale, 36 // n, axis=0)
        for n, scale in [(3, 1.5), (9, 1), (36, 0.6)]
    )
    X, y = rows_around(centres, [path[-1] for path in paths])
    views = Views({"a": X[:, :50], "b": 1000 * X[:, 50:], "noise": rng.normal(size=(len(X), 30))})
    assert clusters(learn_taxonomy(views, y)) == clusters(Taxonomy.from_paths(paths))
    order = rng.permutation(len(X))
    assert learn_taxonomy(views[order], y[order]) == learn_taxonomy(views, y)


@pytest.mark.parametrize("n_classes", [2, 3, 8])
@pytest.mark.parametrize("apart", [0, 10])
def test_equally_distant_classes_give_a_flat_tree(n_classes, apart):
    taxonomy = learn_taxonomy(*rows_around(apart * np.eye(n_classes), range(n_classes), spread=0))
    assert taxonomy.nodes == ["root", *range(n_classes)]


def test_a_chain_stays_shallow():
    taxonomy = learn_taxonomy(*rows_around(2.0 ** np.arange(20)[:, None], range(20)))
    assert max(len(taxonomy.ancestors(leaf)) for leaf in range(20)) == 6


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".json", ".nwk"])
def test_names_are_unique_and_survive_a_file(tmp_path, suffix):
    labels = ["cat", "dog", "Cat and dog", "root", "-1", "hen's egg", "ü, ö"]
    centres = np.array([[0], [1], [50], [51], [100], [101], [102.0]])
    taxonomy = learn_taxonomy(*rows_around(centres, labels, spread=0.1))
    assert {"(root)", "(cat and dog)"} <= set(taxonomy.internal_nodes)
    assert sorted(taxonomy.leaves) == sorted(labels)
    taxonomy.write(tmp_path / f"tree{suffix}")
    assert Taxonomy.read(tmp_path / f"tree{suffix}") == taxonomy


def test_bad_labels():
    with pytest.raises(ValueError, match="one label per row"):
        learn_taxonomy(np.eye(4), np.eye(4))
    with pytest.raises(ValueError, match="4 rows, but y has 3"):
        learn_taxonomy(np.eye(4), [0, 1, 1])
