import pytest

from taxokern import Taxonomy

pytestmark = pytest.mark.filterwarnings("ignore:These senses are doubtful")


def test_leaves_keep_their_spelling_in_a_compact_tree():
    names = ["grizzly+bear", "Persian_cat", "dolphins", "n02084071", "dog.n.01"]
    tree = Taxonomy.from_wordnet(names)
    assert sorted(tree.leaves) == sorted(names)
    assert all(len(tree.children(node)) > 1 for node in tree.internal_nodes)
    assert tree.parent("n02084071") == tree.parent("dog.n.01")
    assert tree.similarity("grizzly+bear", "Persian_cat") > tree.similarity(
        "grizzly+bear", "dolphins"
    )


def test_a_missing_name_is_an_error_or_goes_to_the_root():
    names = ["cat", "dog", "car_side"]
    with pytest.raises(ValueError, match=r"(?s)car_side.*senses"):
        Taxonomy.from_wordnet(names)
    tree = Taxonomy.from_wordnet(names, unmatched="root")
    assert tree.parent("car_side") == tree.root != tree.parent("cat")


def test_senses_place_a_name():
    tree = Taxonomy.from_wordnet(["cat", "bus", "car_side"], senses={"car_side": "car.n.01"})
    assert tree.parent("car_side") == tree.parent("bus") != tree.root
