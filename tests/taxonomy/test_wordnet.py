import random
import re
from importlib.resources import files

import pytest

from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy.wordnet._database import load_wordnet
from taxokern.taxonomy.wordnet._paths import wordnet_paths
from taxokern.taxonomy.wordnet._senses import choose_senses

pytestmark = pytest.mark.filterwarnings("ignore:.*doubtful")

ANIMALS = """antelope grizzly+bear killer+whale beaver dalmatian persian+cat horse german+shepherd
blue+whale siamese+cat skunk mole tiger hippopotamus leopard moose spider+monkey humpback+whale
elephant gorilla ox fox sheep seal chimpanzee hamster squirrel rhinoceros rabbit bat giraffe wolf
chihuahua rat weasel otter buffalo zebra giant+panda deer bobcat pig lion mouse polar+bear collie
walrus raccoon cow dolphin"""
VEHICLES = """motor_scooter bicycle-built-for-two mountain_bike electric_locomotive steam_locomotive
container_ship liner gondola canoe speedboat warplane airliner airship balloon cab convertible racer
garbage_truck pickup trailer_truck"""


def paths_of(names, overrides=None, unmatched="error"):
    return wordnet_paths(choose_senses(names, overrides), unmatched)


def test_the_table_is_small_and_has_its_licence():
    folder = files("taxokern.taxonomy") / "wordnet"
    assert len((folder / "nouns.zip").read_bytes()) <= 4_000_000
    assert "Copyright 2006 by Princeton University" in (folder / "LICENSE").read_text()
    assert load_wordnet().root.size == 82_115  # WordNet 3.0's published count of noun synsets.


@pytest.mark.parametrize(
    ("wnid", "name"),
    [
        ("n01440764", "tench.n.01"),
        ("n03126707", "crane.n.04"),
        ("n07753592", "banana.n.02"),
        ("n15075141", "toilet_tissue.n.01"),
    ],
)
def test_imagenet_ids_resolve(wnid, name):
    assert choose_senses([wnid])[0].synset == name


def test_the_animals_give_the_papers_tree():
    tree = Taxonomy.from_wordnet(ANIMALS.split())
    assert (tree.root, len(tree.internal_nodes)) == ("placental", 28)
    assert sorted(tree.leaves) == sorted(ANIMALS.split())
    assert set(tree.children("canine")) == {"dog", "fox", "wolf"}
    assert set(tree.children("cervid")) == {"deer", "moose"}
    assert set(tree.children("dolphin group")) == {"dolphin", "killer+whale"}
    assert set(tree.children("pinniped mammal")) == {"seal", "walrus"}


def test_the_vehicles_give_the_papers_tree():
    tree = Taxonomy.from_wordnet(VEHICLES.split())
    assert (tree.root, len(tree.internal_nodes)) == ("vehicle", 15)
    assert set(tree.children("car")) == {"cab", "convertible", "racer"}
    assert set(tree.children("boat")) == {"gondola", "canoe", "speedboat"}


def test_of_two_parents_the_one_with_other_classes_wins():
    assert paths_of(["dog", "wolf"])[0][-2] == "canine"
    assert paths_of(["dog", "n01317813"])[0][-2] == "domestic animal"  # A feeder.


def test_classes_that_share_a_synset_are_siblings():
    tree = Taxonomy.from_wordnet(["sofa", "couch", "zebra"])
    assert set(tree.children(tree.parent("sofa"))) == {"sofa", "couch"}


def test_a_class_above_another_is_still_a_leaf():
    tree = Taxonomy.from_wordnet(["Dogs", "poodle", "entity", "zebra"])
    assert set(tree.leaves) == {"Dogs", "poodle", "entity", "zebra"}
    assert tree.parent("Dogs") == tree.parent("poodle") == "dog"


def test_every_missing_name_is_listed_with_the_fix():
    with pytest.raises(ValueError, match=r"(?s)car_side: perhaps .*car\.n\.01.*girafe.*senses="):
        paths_of(["dog", "car_side", "girafe"])


def test_unmatched_names_can_hang_from_the_root():
    tree = Taxonomy.from_wordnet(["dog", "wolf", "car_side"], unmatched="root")
    assert set(tree.children("entity")) == {"canine", "car_side"}
    with pytest.raises(ValueError, match="unmatched must be"):
        paths_of(["dog"], unmatched="skip")


@pytest.mark.parametrize("seed", range(3))
def test_any_words_give_one_tree_whatever_their_order(seed):
    words = [word for word in load_wordnet().sorted_spellings if re.fullmatch("[a-z]{3,5}", word)]
    names = random.Random(seed).sample(words, 150)
    paths = paths_of(names)
    assert [path[-1] for path in paths] == names
    assert paths_of(names[::-1]) == paths[::-1]
    above = {}
    for path in paths:
        for depth, node in enumerate(path):
            assert above.setdefault(node, path[:depth]) == path[:depth]
