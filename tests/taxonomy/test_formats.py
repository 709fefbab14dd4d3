"""Taxonomy files as databases and other programs write them."""

import pandas as pd
import pytest

from taxokern import InputError, Taxonomy
from taxokern.model import load, save

pytestmark = pytest.mark.filterwarnings("ignore::taxokern.exceptions.InputWarning")
TREE = Taxonomy.from_paths(["life > bird > owl", "life > bird > jay", "life > cat"])
NODES = "1,,life\n2,1,bird\n3,2,owl\n4,2,jay\n5,1,cat"
LINEAGES = ["life;bird;owl", "life;bird;jay", "life;cat"]


def read(tmp_path, text, name="tree.txt", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return Taxonomy.read(tmp_path / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        # One row per node
        "taxonID,parentNameUsageID,scientificName\n" + NODES,
        "col:ID,col:parentID,col:scientificName\n" + NODES,
        "tax_id,parent_tax_id,name_txt\n" + NODES.replace(",,", ",1,"),
        "id,parent_id,name\n1,NA,life\n2,1.0,bird\n3,2.0,owl\n4,2.0,jay\n5,1.0,cat",
        ("uid,parent_uid,name,\n" + NODES.replace("\n", ",\n") + ",").replace(",", "\t|\t"),
        "scientificName,parentNameUsage\nlife,\nbird,life\nowl,bird\njay,bird\ncat,life",
        # Lineages
        "\n".join(LINEAGES),
        "\n".join(["Taxon", "life", *LINEAGES]),
        "\n".join(f"{x};" for x in LINEAGES),
        "\n".join(f"id{i}\t{x}" for i, x in enumerate(LINEAGES)),
        "\n".join(f"{i},{x},0.9" for i, x in enumerate(LINEAGES)),
        "\n".join(["id;lineage", *(f'{i};"{x}"' for i, x in enumerate(LINEAGES))]),
        "\n".join(["#OTU ID\tTaxon", "#q2:types\tcategorical", *(f"a\t{x}" for x in LINEAGES)]),
        "\n".join("a\t" + x.replace(";", "(100);") for x in LINEAGES),
        "\n".join(x.replace(";", "|") for x in LINEAGES),
        # Outlines
        "life\n  bird\n    owl\n    jay\n\n  cat",
        "  life\n   bird\n    owl\n    jay\n   cat",
        "life\n\tbird\n\t\towl\n\t\tjay\n\tcat",
        "- life\n  - bird\n    * owl\n    * jay\n  - cat",
        "life\n• bird\n    ◦ owl\n    ◦ jay\n• cat",
        "life\n--bird\n----owl\n----jay\n--cat",
        "* life\n** bird\n*** owl\n*** jay\n** cat",
        "1. life\n   1. bird\n      1. owl\n      2. jay\n   2. cat",
        "life,,\n,bird,\n,,owl\n,,jay\n,cat,",
        "life\n|-- bird\n|   |-- owl\n|   `-- jay\n`-- cat\n\n3 leaves, 2 inner nodes",
        # Newick
        "((owl:[&rate=1,h={1,2}]0.1,jay[&a=1]:[&b]2)bird[&c]:[&d]1,cat:1[x])life;",
        "[&R] ((owl,jay)bird,cat)life:0.0;",
    ],
)
def test_formats(tmp_path, text):
    assert read(tmp_path, text) == TREE


def test_a_drawn_tree_is_read_back(tmp_path):
    tax = Taxonomy.from_paths(["dog > dog", "dog > pug, a", "a > -1", "a > x, y", "b > x, y"])
    assert read(tmp_path, str(tax)) == tax


def test_an_outline_of_names_with_authors(tmp_path):
    tax = read(tmp_path, "Aglais Dalman, 1816\n  Aglais io (L., 1758)\n  Aglais urticae (L., 1758)")
    assert tax.compact(["Aglais io", "Aglais urticae"]).root == "Aglais Dalman, 1816"


def test_a_table_with_empty_first_cells_is_no_outline(tmp_path):
    tax = read(tmp_path, "family,genus,species\nN,Aglais,io\n,,urticae\n,,ichnusa\nP,Pieris,napi")
    assert tax.path("io") == ("N", "Aglais", "io")


def test_the_first_lineage_may_be_alone_in_its_group(tmp_path):
    for text in ["Taxon", "rock;flint", *LINEAGES], [f"a\t{x}" for x in ["rock;flint", *LINEAGES]]:
        assert read(tmp_path, "\n".join(text)).leaves == ["flint", *TREE.leaves]


def test_an_indent_between_two_levels_is_refused(tmp_path):
    with pytest.raises(InputError, match="indent of 'cat'"):
        read(tmp_path, "life\n    bird\n        owl\n  cat")


def test_indents_and_semicolons_of_other_formats(tmp_path):
    assert read(tmp_path, "life bird\n  bird owl\n  bird jay\nlife cat") == TREE
    assert read(tmp_path, "life;bird\n  bird;owl\n  bird;jay\nlife;cat") == TREE
    assert read(tmp_path, "life\n  life > bird > owl\n  life > bird > jay\n  life > cat") == TREE
    assert read(tmp_path, "Tree\ntop;mid;end\nlife;bird;owl\nlife;bird;jay\nlife;cat;") == TREE
    with pytest.raises(InputError, match="list of names"):
        read(tmp_path, "owl\n jay\ncat\ndog")


@pytest.mark.parametrize(
    ("header", "synonym"),
    [
        ("acceptedNameUsageID,taxonomicStatus", "6,,Strix old L.,3,synonym"),
        ("acceptedNameUsage,taxonomicStatus", "6,2,Strix old L.,owl,invalid"),
        ("remarks,status", "6,3,Strix old L.,,synonym"),
    ],
)
def test_a_synonym_finds_its_accepted_name(tmp_path, header, synonym):
    rows = [f"{row},,accepted" for row in NODES.split("\n")]
    text = "\n".join([f"taxonID,parentNameUsageID,scientificName,{header}", *rows, synonym])
    save(read(tmp_path, text), tmp_path / "t.tk")
    tax = load(tmp_path / "t.tk")
    assert tax == TREE
    assert tax.find("Strix old") == tax.compact(["owl", "cat"]).find("Strix old L.") == "owl"
    with pytest.raises(InputError, match="are one node"):
        tax.compact(["owl", "Strix old"])


def test_faults_in_ids(tmp_path):
    with pytest.raises(InputError, match="'cat', 'dog' have the same id"):
        read(tmp_path, f"id,parent_id,name\n{NODES}\n5,1,dog")
    with pytest.warns(UserWarning, match="parents '9' have no row"):
        assert read(tmp_path, f"id,parent_id,name\n{NODES}\n6,9,dog").parent("dog") == "9"


def test_lineages_with_rank_prefixes(tmp_path):
    rows = {
        "a": "k__Bacteria; p__Firmicutes; c__; g__Bacillus; s__subtilis",
        "b": "k__Bacteria; p__Firmicutes; c__; g__; s__",
        "c": "k__Archaea; __; __",
        "d": "Unassigned",
    }
    frame = pd.DataFrame(rows.items(), columns=["Feature ID", "Taxon"])
    frame.to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for name in "t.tsv", "t.xlsx":
        with pytest.warns(UserWarning, match="below the header 'Taxon', from column 2"):
            tax = Taxonomy.read(tmp_path / name)
        assert tax.leaves == ["s__subtilis", "k__Archaea", "Unassigned"]
    assert tax.parent("Bacillus") == tax.find(rows["b"]) == "p__Firmicutes"
    assert (tax.rank("Bacillus subtilis"), tax.rank("Archaea")) == ("species", "kingdom")
    with_ids = Taxonomy.read(tmp_path / "t.tsv", ranks=["Taxon", "Feature ID"])
    assert with_ids.path("b") == ("k__Bacteria", "p__Firmicutes", "b")


@pytest.mark.parametrize(
    "columns",
    ["name family genus species", "family genus species", "genus species", "genus epithet"],
)
def test_binomials_where_a_column_holds_the_epithet(tmp_path, columns):
    names = ["Canis rufus", "Canis lupus", "Lynx rufus", "Lynx lynx"]
    frame = pd.DataFrame(map(str.split, names), columns=["genus", "species"])
    frame = frame.assign(name=names, family=frame["genus"] + "idae", epithet=frame["species"])
    tax = read(tmp_path, frame[columns.split()].to_csv(index=False)).compact(names)
    assert tax.leaves == names
    assert list(map(tax.parent, names)) == ["Canis", "Canis", "Lynx", "Lynx"]


def test_a_full_name_in_another_genus_than_its_row(tmp_path):
    text = "scientific_name,family,genus,species\nInachis io,N,Aglais,io\nPieris napi,P,Pieris,napi"
    assert read(tmp_path, text).parent("Inachis io") == "Aglais"


def test_open_tree_labels(tmp_path):
    text = "((Canis_rufus_ott1,'Morus (genus in kingdom Plantae) ott2')mrcaott1ott2,Pica_ott3);"
    tax = read(tmp_path, text, "t.tre")
    assert list(map(tax.find, ["Canis rufus", "Morus", "Pica_ott3"])) == tax.leaves


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "category_id,category_name,parent_category_id\n1,A,\n2,B,1\n3,C,1\n4,D,2\n"),
        ("t.tsv", "tsn\tcomplete_name\tparent_tsn\n1\tA\t\n2\tB\t1\n3\tC\t1\n4\tD\t2\n"),
        (
            "t.json",
            '[{"id": 1, "name": "A", "parent_id": null}, {"id": 2, "name": "B", "parent_id": 1},'
            '{"id": 3, "name": "C", "parent_id": 1}, {"id": 4, "name": "D", "parent_id": 2}]',
        ),
        ("t.yaml", "A:\n  B:\n    - D\n  C:\n"),
    ],
)
def test_other_spellings_of_parents(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    taxonomy = Taxonomy.read(tmp_path / name)
    assert [list(taxonomy.path(leaf)) for leaf in taxonomy.leaves] == [["A", "B", "D"], ["A", "C"]]


def test_a_binomial_below_its_epithet_is_found_by_its_bare_name():
    taxonomy = Taxonomy.from_paths(["Aglais > io > Aglais io (L., 1758)", "Pieris > napi"])
    assert taxonomy.find("Aglais io") == "Aglais io (L., 1758)"
