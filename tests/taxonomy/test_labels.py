"""Where labels land in a taxonomy, and what the learners and scores make of that."""

import io
import sys

import numpy as np
import pytest

from taxokern import InputError, MKLClassifierCV, Taxonomy, TreeOfMetrics, Views
from taxokern.evaluation import compare, evaluate
from taxokern.model import KernelForest, Model, load, save
from taxokern.selection._internal import encode_targets
from taxokern.taxonomy._internal import fit_labels, warn_of_matches, warn_of_merges

TREE = Taxonomy.from_paths(
    [
        "Nymphalidae > Aglais > Aglais io",
        "Nymphalidae > Aglais > Aglais urticae",
        "Nymphalidae > Danaus > Danaus plexippus",
        "Pieridae > Pieris > Pieris napi",
        "Pieridae > Pieris > Pieris rapae",
    ]
)
SPECIES = ["Aglais io", "Pieris napi", "Pieris rapae"]


def data(labels, n=12):
    """Rows of a group lie near those of its first species."""
    y = np.repeat(labels, n)
    centres = [SPECIES.index(x) if x in SPECIES else 0 for x in y]
    X = 8 * np.eye(4)[centres] + np.random.default_rng(0).normal(size=(len(y), 4))
    return Views({"a": X}), y


@pytest.mark.parametrize("group", ["Aglais", "Nymphalidae"])
def test_a_group_with_one_species_in_the_data_is_an_inner_node(group):
    tree, nodes = fit_labels(TREE, [group, *SPECIES])
    assert tree.nodes[nodes[0]] == group
    assert tree.children(group) == ["Aglais io"]
    assert tree.similarity(group, "Aglais io") == 2 / 3
    assert tree.compact() == tree == tree.compact([group, *SPECIES])
    assert tree.compact(SPECIES) == TREE.compact(SPECIES)


def test_a_genus_is_unknown_for_its_species_and_a_negative_for_others():
    targets = encode_targets(["Aglais", "Nymphalidae", *SPECIES])
    problems = targets.task.make_problems(targets, None, None, TREE, None)
    assert problems.names == [*SPECIES, "Nymphalidae", "Aglais", "Pieris"]
    expected = [[np.nan, 0, 0, 1, 1, 0], [np.nan, 0, 0, 1, np.nan, 0], [1, 0, 0, 1, 1, 0]]
    np.testing.assert_array_equal(problems.matrix[:3], expected)


def test_a_genus_without_species_in_the_data_is_a_class():
    assert TREE.compact(["Aglais", "Pieris napi"]).leaves == ["Aglais", "Pieris napi"]


def test_a_genus_of_one_species_is_that_species_unless_the_name_is_open():
    labels = ["Danaus", "Danaus plexippus", "Pieris napi"]
    tree, nodes = fit_labels(TREE, labels)
    assert nodes.tolist() == [1, 1, 2]
    with pytest.warns(UserWarning, match="'Danaus', 'Danaus plexippus' are one class"):
        warn_of_merges(tree, labels, nodes)
    assert TREE.compact(["Danaus sp.", *labels[1:]]).internal_nodes == ["root", "Danaus"]


@pytest.mark.parametrize("kind", [MKLClassifierCV, TreeOfMetrics, KernelForest])
@pytest.mark.parametrize("group", ["Aglais", "Aglais sp."])
def test_learners_keep_the_genus_apart(kind, group, tmp_path):
    X, y = data([group, *SPECIES])
    learner = kind() if kind is TreeOfMetrics else kind(ps=[2], Cs=[1])
    save(Model(learner, taxonomy=TREE).fit(X, y), tmp_path / "m.tk")
    model = load(tmp_path / "m.tk")
    assert model.classes_.tolist() == SPECIES
    assert model.learner_.taxonomy_.compact().children("Aglais") == ["Aglais io"]
    assert model.decide(X)["training_rows"].eq(12).all()
    scores = evaluate(model, X, y).scores
    assert scores["accuracy"] == 1
    assert scores["semantic_similarity"] == pytest.approx((3 + 2 / 3) / 4)
    assert scores["accuracy_by_class_size"]["5-19"]["rows"] == 36
    assert list(scores["nodes"]) == ["root", "Pieris"]


def test_a_node_with_one_child_leaves_the_other_metrics_alone():
    X, y = data(["Pieridae", *SPECIES])
    wider = Taxonomy.from_paths([*map(TREE.path, TREE.leaves), "Pieridae > Colias"])
    with_node, without = TreeOfMetrics(wider).fit(X, y), TreeOfMetrics(TREE).fit(X, y)
    assert list(with_node.metrics_) == ["root", "Pieridae", "Pieris"]
    assert with_node.selected_features("Pieridae").empty
    assert with_node.node_views(X).names == without.node_views(X).names
    np.testing.assert_allclose(with_node.metrics_["Pieris"], without.metrics_["Pieris"], atol=0.05)


def test_evaluate_places_labels_that_training_lacked():
    model = Model(TreeOfMetrics(), taxonomy=TREE).fit(*data(SPECIES))
    with pytest.warns(UserWarning, match="Found labels"):
        scores = evaluate(model, *data(["Aglais cf. io", "Aglais io L.", "aglais_io"])).scores
    assert (scores["accuracy"], scores["unseen_rows"]) == (1, 0)
    assert scores["semantic_similarity"] == pytest.approx((2 + 2 / 3) / 3)
    assert scores["accuracy_by_class_size"]["5-19"]["rows"] == 24


def test_evaluate_keeps_a_homonym_apart():
    tree = Taxonomy.from_paths(["a > Aglais io L.", "b > Aglais io Smith", *SPECIES[1:]])
    model = Model(TreeOfMetrics(), taxonomy=tree).fit(*data(["Aglais io L.", *SPECIES[1:]]))
    with pytest.warns(UserWarning, match="never saw 'Aglais io Smith'"):
        assert evaluate(model, *data(["Aglais io Smith"])).scores["accuracy"] == 0


def test_compare_leaves_the_genus_out():
    with pytest.warns(UserWarning, match="Left out the rows labelled 'Aglais'"):
        result = compare(*data(["Aglais", *SPECIES]), taxonomy=TREE, methods=["tree"], n_splits=1)
    assert result.class_tests["class"].unique().tolist() == SPECIES


@pytest.mark.parametrize(
    ("full", "bare"),
    [
        ("Aglais io (Linnaeus, 1758)", "Aglais io"),
        ("Aglais_io_(Linnaeus,1758)", "Aglais io"),
        ("Quercus robur L.", "Quercus robur"),
        ("Picea abies (L.) H.Karst.", "Picea abies"),
        ("Pinus contorta Douglas ex Loudon", "Pinus contorta"),
        ("Melitaea didyma (Esper, [1778])", "Melitaea didyma"),
        ("Pyrgus serratulae ([Denis & Schiffermüller], 1775)", "Pyrgus serratulae"),
        ("Polygonia c-album de Nicéville, 1886", "Polygonia c-album"),
        ("Poa annua L. var. aquatica Asch.", "Poa annua var. aquatica"),
        ("Aglais Dalman, 1816", "Aglais"),
        ("Quercus L.", "Quercus"),
        ("Canis_latrans_ott11", "Canis latrans"),
        ("g__Bacillus", "Bacillus"),
    ],
)
def test_a_name_matches_its_bare_form_in_either_direction(full, bare):
    for node, label in (full, bare), (bare, full):
        tree = Taxonomy.from_paths([["top", node], ["top", "other"]])
        assert tree.find(label) == node
        assert tree.compact([label, "other"]).leaves == [label, "other"]
        with pytest.warns(UserWarning, match="Found labels by another name"):
            warn_of_matches(tree, [label])


@pytest.mark.parametrize(
    ("label", "node"),
    [
        ("Ford Focus", "Ford"),
        ("Stage II", "Stage"),
        ("Carcinoma, NOS", "Carcinoma"),
        ("Influenza virus A", "Influenza virus"),
        ("Escherichia coli K-12", "Escherichia coli"),
        ("Quercus robur L. subsp. robur", "Quercus robur"),
        ("Pinus spinosa", "Pinus"),
        ("Lysandra", "Lysandra sp. A."),
    ],
)
def test_other_words_are_not_authors(label, node):
    with pytest.raises(InputError, match="Not in the taxonomy"):
        Taxonomy.from_paths([[node], ["other"]]).find(label)


@pytest.mark.parametrize(
    "rest", ["sp.", "sp", "spp.", "sp. 1", "sp.A", "indet.", "cf. io", "aff. io", "nr. io"]
)
def test_open_names_mean_the_genus(rest):
    assert TREE.find(f"Aglais {rest}") == "Aglais"
    with pytest.warns(UserWarning, match=f"species open.*'Aglais {rest}' as 'Aglais'"):
        warn_of_matches(TREE, [f"Aglais {rest}"])


def test_an_exact_match_wins(recwarn):
    names = ["Morus alba", "Morus alba L.", "Morus sp."]
    tree = Taxonomy.from_paths([["Morus", name] for name in names])
    assert list(map(tree.find, names)) == names
    warn_of_matches(tree, names)
    assert not recwarn
    with pytest.raises(InputError, match="could be"):
        tree.find("Morus alba Smith")


def test_labels_are_not_merged_in_silence():
    with pytest.raises(InputError, match="are one node"):
        fit_labels(TREE, ["Aglais io", "Aglais io L."])
    X, y = data(["Aglais", "Aglais sp. 1", "Pieris napi"])
    with pytest.warns(UserWarning, match="'Aglais', 'Aglais sp. 1' are one class, 'Aglais'"):
        assert TreeOfMetrics(TREE).fit(X, y).classes_.tolist() == ["Aglais", "Pieris napi"]


def test_a_node_with_several_parents_is_found_by_its_bare_name():
    edges = [("pet", "Canis lupus L."), ("pet", "cat"), ("bird", "owl")]
    with pytest.warns(UserWarning, match="several parents"):
        tree = Taxonomy.from_edges([*edges, *(("wild", x) for x in ("Canis lupus L.", "a", "b"))])
    assert tree.compact(["Canis lupus", "cat", "owl"]).parent("Canis lupus") == "pet"


def test_ascii_where_the_output_lacks_box_characters(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    tree = Taxonomy.from_paths(["a > b", "a > c", "d"])
    assert str(tree) == "root\n|-- a\n|   |-- b\n|   `-- c\n`-- d"
