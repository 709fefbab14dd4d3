import pytest

from taxokern import Taxonomy

TREE = Taxonomy.from_paths(["life > bird > owl", "life > bird > jay", "life > cat"])


def read(tmp_path, text, name="tree.csv", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return Taxonomy.read(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "parent,child\nlife,bird\nbird,owl\nbird,jay\nlife,cat"),
        ("t.csv", "\ufeffChild;Parent\nlife;\nbird;life\nowl;bird\njay;bird\n\ncat;life"),
        ("t.csv", "bird,life\nowl,bird\njay,bird\ncat,life"),
        ("t.csv", "id,name,parent_id\n1,life,\n2,bird,1\n3,owl,2\n4,jay,2\n5,cat,1"),
        ("t.csv", "id,path\n1,life > bird > owl\n2,life > bird > jay\n3,life > cat"),
        ("t.txt", "life bird\nbird owl\nbird jay\nlife cat"),
        ("t.txt", "# v1\n1 - life\n2 - life > bird > owl\n3 - life > bird > jay\n4 - life > cat"),
        ("t.txt", "life>bird>owl\nlife > bird > jay\nlife >cat"),
        ("t.json", '{"life": {"bird": ["owl", "jay"], "cat": null}}'),
        ("t.json", '{"name": "life", "children": [{"bird": ["owl", "jay"]}, {"name": "cat"}]}'),
        ("t.nwk", "[&R] ((owl:0.1,'jay':2e-1)bird:1,\n cat)life;"),
    ],
)
def test_formats(tmp_path, name, text):
    assert read(tmp_path, text, name) == TREE


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".json", ".nwk"])
def test_written_files_are_read_back(tmp_path, suffix):
    tax = Taxonomy.from_paths(
        ["dog > dog", 'dog > it\'s, (a) "pug"', "a > NA", "a > =1+1", "b > NA", "b > 007", "name"]
    )
    tax.write(tmp_path / f"t{suffix}")
    assert Taxonomy.read(tmp_path / f"t{suffix}") == tax


def test_ranks_with_a_gap_and_a_homonym(tmp_path):
    text = (
        "id,taxon,family,kingdom,parent,genus\n"
        "1,Morus alba,Moraceae,Plantae,Morus,Morus\n"
        "2,Morus nigra,,Plantae,Morus,Morus\n"
        "3,Morus bassanus,Sulidae,Animalia,Morus,Morus\n"
        "4,Sula sula,Sulidae,Animalia,Sula,Sula\n"
    )
    with pytest.warns(UserWarning, match="kingdom > family > genus > taxon"):
        tax = read(tmp_path, text)
    assert tax.path("Morus nigra") == ("Plantae", "Moraceae", "Morus", "Morus nigra")
    assert tax.path("Morus bassanus") == ("Animalia", "Sulidae", "Morus", "Morus bassanus")
    assert read(tmp_path, text, ranks=["kingdom", "taxon"]).parent("Sula sula") == "Animalia"
    tax.write(tmp_path / "out.csv")
    assert Taxonomy.read(tmp_path / "out.csv").rank("Sula") == "genus"


def test_ranks_are_ordered_by_nesting(tmp_path):
    text = "item,shop,aisle\npear,food,fruit\nfig,food,fruit\nrye,food,bread\nsaw,diy,tools"
    with pytest.warns(UserWarning, match="shop > aisle > item"):
        assert read(tmp_path, text).path("rye") == ("food", "bread", "rye")


def test_unnamed_newick_nodes(tmp_path):
    assert read(tmp_path, "((a,b)95,c);", "t.nwk").internal_nodes == ["root", "a .. b"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.txt", "polar bear\nbrown bear\nred fox", "WordNet"),
        ("t.txt", "cab\nmotor scooter", "WordNet"),
        ("t.json", '["cab", "canoe"]', "WordNet"),
        ("t.txt", "", "empty"),
        ("t.json", '{"a": ', "not valid JSON"),
        ("t.nwk", "((a,b),c;", "unmatched"),
    ],
)
def test_bad_files(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(tmp_path, text, name)


def test_one_species_a_genus_keeps_the_species(tmp_path):
    text = "name,genus,class,family\nSula sula,Sula,Aves,Sulidae\nPica pica,Pica,Aves,Corvidae"
    with pytest.warns(UserWarning, match="class > family > genus > name"):
        assert read(tmp_path, text).leaves == ["Sula sula", "Pica pica"]


def test_ids_after_a_word_processor(tmp_path):
    text = "1 \u2013 life > bird > owl\n2\u00a0- life\u00a0> bird > jay\n3 - life > cat"
    assert read(tmp_path, text, "t.txt") == TREE


def test_two_spellings_of_a_node_are_pointed_out(tmp_path):
    (tmp_path / "t.txt").write_text("Bird > owl\nbird > hen\n")
    with pytest.warns(UserWarning, match="'Bird' and 'bird' are two nodes"):
        Taxonomy.read(tmp_path / "t.txt")
