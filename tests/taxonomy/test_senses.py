import pytest

from taxokern.taxonomy.wordnet._senses import choose_senses, read_senses, write_senses


def synsets(names, overrides=None):
    return [sense.synset for sense in choose_senses(names, overrides)]


@pytest.mark.parametrize(
    ("name", "synset"),
    [
        ("grizzly+bear", "grizzly.n.01"),
        ("Persian_cat", "persian_cat.n.01"),
        ("PolarBear", "ice_bear.n.01"),
        ("zebras", "zebra.n.01"),
        ("geese", "goose.n.01"),
        ("grey wolves", "timber_wolf.n.01"),
        ("butterflies", "butterfly.n.01"),
        ("skis", "ski.n.01"),
        ("glasses", "spectacles.n.01"),
        ("n02084071", "dog.n.01"),
        ("n02085620-Chihuahua", "chihuahua.n.03"),
        ("dog.n.01", "dog.n.01"),
        ("diningtable", "dining_table.n.01"),
        ("wine glass", "wineglass.n.01"),
        ("cafe\N{COMBINING ACUTE ACCENT}", "cafe.n.01"),
        ("001.Black_footed_Albatross", "black-footed_albatross.n.01"),
        ("kite, hawk", None),
        ("hog, pig, grunter", "hog.n.03"),
        ("car_side", None),
        ("pottedplant", None),
        ("dog.n.00", None),
        ("n99999999", None),
        ("", None),
    ],
)
def test_spellings(name, synset):
    (sense,) = choose_senses([name])
    assert (sense.name, sense.synset) == (name, synset)


def test_the_other_classes_decide():
    assert synsets(["dolphins", "whale", "walrus"])[0] == "dolphin.n.02"
    assert synsets(["dolphins", "perch", "tuna", "snapper"])[0] == "dolphinfish.n.02"
    assert synsets(["crane", "heron", "stork"])[0] == "crane.n.05"
    assert synsets(["crane", "winch", "hoist"])[0] == "crane.n.04"


def test_overlap_does_not_beat_a_common_picturable_sense():
    names = ["chair", "rocket", "man", "woman", "boy", "tulip", "poppy", "orchid", "bus"]
    assert synsets(names)[:2] == ["chair.n.01", "rocket.n.01"]


def test_a_close_call_is_doubtful_until_it_is_set():
    crane, zebra = choose_senses(["crane", "zebra"])[0], choose_senses(["zebra"])[0]
    alone = choose_senses(["crane"])[0]
    assert alone.doubtful
    assert not zebra.doubtful
    assert "crane.n.04 (lifting device)" in crane.suggestions
    assert not choose_senses(["crane"], {"crane": "crane.n.04"})[0].doubtful


def test_a_slip_gets_a_suggestion_and_no_guess():
    (sense,) = choose_senses(["jiraffe"])
    assert (sense.synset, sense.suggestions[0]) == (None, "giraffe.n.01 (ruminant)")


@pytest.mark.parametrize("text", ["car.n.01", "n02958343", "automobile", "car.n.01 (vehicle)"])
def test_overrides(text):
    assert synsets(["car_side"], {"Car side": text}) == ["car.n.01"]


def test_bad_input():
    with pytest.raises(ValueError, match=r"'dog.n.99' given for 'pet'.*dog\.n\.01"):
        choose_senses(["pet"], {"pet": "dog.n.99"})
    with pytest.warns(UserWarning, match="'dgo', but no class"):
        choose_senses(["dog"], {"dgo": "dog.n.01"})
    with pytest.raises(TypeError, match="list of class names"):
        choose_senses("dog")


def test_the_table_reads_back(tmp_path):
    names = ["crane", "=cmd()", "007", "NA", "car_side", "hog, pig"]
    senses = choose_senses(names, {"=cmd()": "dog.n.01", "007": "spy.n.01"})
    write_senses(tmp_path / "senses.csv", senses)
    assert "\n'=cmd()," in (tmp_path / "senses.csv").read_text()
    assert read_senses(tmp_path / "senses.csv") == {s.name: s.synset for s in senses if s.synset}


def test_a_table_saved_by_a_spreadsheet(tmp_path):
    (tmp_path / "senses.csv").write_bytes(b"\xef\xbb\xbfSynset;Name\r\nmouse.n.04;mouse\r\n;\r\n")
    assert read_senses(tmp_path / "senses.csv") == {"mouse": "mouse.n.04"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\nc,d", "needs the columns"), ("name,synset\na,dog.n.01\na,cat.n.01", "line 3.*both")],
)
def test_bad_tables(tmp_path, text, message):
    (tmp_path / "senses.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_senses(tmp_path / "senses.csv")
