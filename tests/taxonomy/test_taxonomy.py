import copy
import pickle

import numpy as np
import pytest

from taxokern import Taxonomy
from taxokern.model.format._values import decode, encode
from taxokern.taxonomy._labels import fit_labels
from taxokern.taxonomy._names import node_text

CRANES = ["bird > crane", "bird > owl", "machine > lifting > crane"]


def test_a_name_taken_twice():
    tax = Taxonomy.from_paths(CRANES)
    assert tax.leaves == [("bird", "crane"), "owl", ("machine", "lifting", "crane")]
    assert tax.find("Machine > crane") == ("machine", "lifting", "crane")
    assert tax.ancestors("owl") == ["root", "bird"]
    with pytest.raises(ValueError, match="could be 'bird > crane'"):
        tax.find("crane")


def test_the_only_leaf_keeps_its_name():
    tax = Taxonomy.from_paths(["dog > dog", "dog > pug", "root"])
    assert tax.nodes == ["(root)", ("dog",), "dog", "pug", "root"]
    assert [tax.find(node_text(node)) for node in tax.nodes] == tax.nodes


def test_compact_keeps_full_paths():
    tax = Taxonomy.from_paths(["a > b > c > d", "a > b > e", "a > f"]).compact(["d", "e"])
    assert str(tax) == "b\n├── d\n└── e"
    assert tax.path("d") == ("a", "b", "c", "d")
    assert tax.find("c") == "d"


def test_similarity_is_measured_on_the_compact_form():
    tax = Taxonomy.from_paths(["a", "b > x > c", "b > d"])
    assert tax.similarity("c", "d") == 2 / 3
    assert tax.similarity("c", ["a", "b", "c"]).tolist() == [1 / 3, 2 / 3, 1]


@pytest.mark.parametrize("seed", range(3))
def test_similarity_against_sets_of_ancestors(seed):
    rng = np.random.default_rng(seed)
    tax = Taxonomy.from_edges((rng.integers(i), i) for i in range(1, 40)).compact()
    paths = [{node, *tax.ancestors(node)} for node in tax.nodes]
    expected = [[len(a & b) / max(len(a), len(b)) for b in paths] for a in paths]
    nodes = np.array(tax.nodes)
    np.testing.assert_allclose(tax.similarity(nodes[:, None], nodes), expected)


def test_several_parents_follow_the_classes_that_are_present():
    pets, canines = ["dog", "cat"], ["wolf", "fox", "dog"]
    edges = [("pet", name) for name in pets] + [("canine", name) for name in canines]
    with pytest.warns(UserWarning, match="several parents: 'dog'"):
        tax = Taxonomy.from_edges([*edges, ("bird", "owl")])
    assert tax.parent("dog") == "canine"
    assert tax.compact(["dog", "cat", "owl"]).parent("dog") == "pet"


def test_a_cycle_is_shown():
    with pytest.raises(ValueError, match="a > b > c > a"):
        Taxonomy.from_edges([("a", "b"), ("b", "c"), ("c", "a")])


def test_depth_needs_no_recursion(tmp_path):
    tax = Taxonomy.from_edges((f"n{i}", f"{k}{i + 1}") for i in range(2000) for k in "nx")
    assert tax.similarity("x1", "x2000") == 1 / 2001
    tax.write(tmp_path / "deep.nwk")
    assert Taxonomy.read(tmp_path / "deep.nwk") == tax


def test_copies_are_equal():
    tax, arrays = Taxonomy.from_paths(CRANES).compact(), []
    stored = decode(encode(tax, arrays), arrays)
    for twin in (stored, copy.deepcopy(tax), pickle.loads(pickle.dumps(tax))):
        assert twin == tax
        assert twin.path("machine") == ("machine",)
    assert tax != Taxonomy.from_paths(CRANES)


def test_labels_keep_their_spelling():
    tax = Taxonomy.from_paths([*CRANES, "cat > Persian cat", "cat > caf\u00e9"])
    labels = ["Persian_cat", "cafe\u0301", "bird > crane", "cat"]
    tree, nodes = fit_labels(tax, np.array(labels))
    assert [tree.nodes[i] for i in nodes] == labels
    assert tree.internal_nodes == ["root", "cat"]


@pytest.mark.parametrize("labels", [[1, 2], [1.0, 2.0], ["1", "2"]])
@pytest.mark.parametrize("tax", [None, Taxonomy.from_paths(["a > 1", "a > 2", "3"])])
def test_labels_keep_their_type(tax, labels):
    tree, nodes = fit_labels(tax, np.array(labels))
    assert repr(tree.leaves) == repr(labels)
    assert nodes.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("labels", "message"), [(["owls"], r"'owls' \(nearest: 'owl'"), (["owl", "Owl"], "one node")]
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        fit_labels(Taxonomy.from_paths(CRANES), labels)


def test_slashes_that_look_like_steps_get_a_notice(recwarn):
    assert Taxonomy.from_paths(["T-shirt/top", "coat"]).leaves == ["T-shirt/top", "coat"]
    assert not recwarn
    with pytest.warns(UserWarning, match="flat, as '/' is part of a name"):
        assert Taxonomy.from_paths(["a", "b/c", "b/d"]).leaves == ["a", "b/c", "b/d"]
