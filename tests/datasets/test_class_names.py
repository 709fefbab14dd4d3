import pytest

from taxokern.datasets._internal import read_class_names
from taxokern.exceptions import InputError, InputWarning

DESCRIBED = {"Vanessa": "red admiral, a butterfly", "Aglais": "Aglais"}
PLAIN = {"tench, a fish": "tench, a fish", "sum": "sum"}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("n.csv", 'label,description\nVanessa,"red admiral, a butterfly"\nAglais,\n', DESCRIBED),
        ("n.txt", "Description\tLabel\nred admiral, a butterfly\tVanessa\n\tAglais\n", DESCRIBED),
        (
            "n.csv",
            "\ufefflabel;description\r\nVanessa;red admiral, a butterfly\r\nAglais;NA",
            DESCRIBED,
        ),
        ("n.txt", "tench, a fish\n\n sum \nsum\n", PLAIN),
        ("n.csv", '"tench, a fish"\nsum\n', PLAIN),
        ("n.csv", 'name\n"tench, a fish"\nsum\n', PLAIN),
    ],
)
def test_lists_and_tables(name, text, expected, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert read_class_names(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "is empty"),
        ("Vanessa,red admiral\nAglais,peacock\n", "2 columns, and none is headed label"),
        ("label,description\na,b\n,c\n", "line 3, column 'label': give a label"),
        ("label,description\na,b\na,c\n", "line 3: 'a' is described both as 'b' and as 'c'"),
    ],
)
def test_unclear_files_are_refused(text, message, tmp_path):
    (tmp_path / "n.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_class_names(tmp_path / "n.csv")


def test_a_column_that_is_not_used_is_named(tmp_path):
    (tmp_path / "n.csv").write_text("label,common name\nAglais,peacock\n")
    with pytest.warns(InputWarning, match="ignored 'common name'"):
        assert read_class_names(tmp_path / "n.csv") == {"Aglais": "Aglais"}


def test_remarks_in_a_list_are_no_classes(tmp_path):
    (tmp_path / "n.txt").write_text("# Butterflies\npeacock\n#1 moth\n")
    with pytest.warns(InputWarning, match="skipped '# Butterflies'"):
        assert list(read_class_names(tmp_path / "n.txt")) == ["peacock", "#1 moth"]
