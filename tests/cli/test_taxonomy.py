import shutil
from pathlib import Path

import pytest

from taxokern import Taxonomy, load

QUICK = ["-o", "m.tk", "-p", "2", "-C", "10"]


@pytest.fixture
def pets(run, table):
    labels = table["label"].map({"007": "dog", "=cmd()": "cat", "[/bold]": "zorgle"})
    table.assign(label=labels).to_csv("pets.csv", index=False)
    return "pets.csv"


def test_print_check_and_export(run):
    Path("tree.txt").write_text("all > pet > dog\nall > pet > cat\nall > tool > saw\nall > oak\n")
    assert run("taxonomy", "tree.txt").out.endswith("4 leaves, 3 inner nodes\n")
    run("taxonomy", "tree.txt", "-o", "tree.json")
    assert Taxonomy.read("tree.json") == Taxonomy.read("tree.txt")
    assert "one of the inputs" in run("taxonomy", "tree.txt", "-o", "tree.txt", status=1).err

    Path("names.txt").write_text("dog\ncat\nsaw\n")
    compact = run("taxonomy", "tree.txt", "--names", "names.txt").out
    assert compact.endswith("3 leaves, 2 inner nodes\n")
    assert "oak" not in compact
    Path("names.txt").write_text("dog\ncatt\n")
    error = run("taxonomy", "tree.txt", "--names", "names.txt", status=1).err
    assert all(word in error for word in ("tree.txt", "catt", "'cat'"))


def test_ranks(run):
    Path("ranks.csv").write_text("genus,family\nCanis,dogs\nVulpes,dogs\nFelis,cats\nLynx,cats\n")
    run("taxonomy", "ranks.csv", "--ranks", "family, genus", "-o", "tree.txt")
    assert sorted(Taxonomy.read("tree.txt").children("dogs")) == ["Canis", "Vulpes"]


def test_folders_with_namesakes_and_splits(run, photos):
    for colour, way in (("green", "bird/crane"), ("blue", "machine/crane"), ("[red]", "bird/owl")):
        shutil.copytree(photos / "train" / colour, f"data/train/{way}")
    run("fit", "data", "--split", "train", "--taxonomy", "folders", "--method", "tom", "-o", "m.tk")
    tree = load("m.tk").learner_.taxonomy_
    assert sorted(tree.children("bird")) == ["bird > crane", "owl"]
    assert "3 leaves, 2 inner" in run("taxonomy", "folders", "data", "--split", "train").out
    assert "machine" in run("taxonomy", "m.tk").out


def test_wordnet_stops_early_and_never_replaces_an_edited_table(run, pets):
    fit = ["fit", pets, "--taxonomy", "wordnet", *QUICK]
    error = run(*fit, status=1).err
    assert "zorgle" in error
    assert not Path("m.tk").exists()
    senses = Path("m.senses.csv")
    edited = senses.read_text().replace("zorgle,", "zorgle,wolf.n.01", 1)
    senses.write_text(edited)

    run(*fit, "--senses", senses)
    tree = load("m.tk").taxonomy_
    assert tree.parent("zorgle") == tree.parent("dog") != tree.parent("cat")
    assert list(Path().glob("m.senses*")) == [senses]

    assert "used only with --senses m.senses.csv" in run(*fit, "--unmatched", "root").err
    tree = load("m.tk").taxonomy_
    assert tree.parent("zorgle") == tree.root
    assert senses.read_text() == edited
    assert "zorgle,," in Path("m.senses-2.csv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "tom", "-p", "2"], "-p applies only to --method mkl"),
        (["--method", "tom", "--scale", "l2"], "--scale applies only to --method mkl"),
        (["--method", "tom", "--landmarks", "40"], "only to --method mkl or forest"),
        (["--rule", "paper"], "--rule applies only to --method tom"),
        (["--unmatched", "root"], "--unmatched applies only"),
        (["--taxonomy", "wordnet", "--ranks", "a,b"], "--ranks applies only"),
        (["--taxonomy", "wordnett"], "wordnett is not a file"),
        (["--taxonomy", "folders"], "needs images in class folders"),
    ],
)
def test_options_that_do_not_apply(run, pets, options, message):
    assert message in run("fit", pets, "-o", "m.tk", *options, status=1).err


@pytest.mark.parametrize(
    ("option", "content"),
    [("--taxonomy", "a > green\na > blue\n"), ("--attributes", "class,cold\ngreen,0\nblue,1\n")],
)
def test_a_missing_class_stops_fit_before_an_image_is_read(run, photos, option, content):
    Path("file.txt").write_text(content)
    error = run("fit", photos / "train", option, "file.txt", "-o", "m.tk", status=1).err
    assert error.splitlines()[-1].startswith("Error: file.txt")
    assert "[red]" in error
