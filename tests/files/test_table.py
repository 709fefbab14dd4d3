import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taxokern.files.tables import _delimited
from taxokern.files.tables._read import read_table

CLEAN = "size,mass,label\n1.5,-20,café\n2.25,3000.5,007\n"


@pytest.fixture
def table(tmp_path):
    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("é", "e\u0301").replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"').replace("3000.5", '"3000,5"'),
        "Survey of 2024\n\n" + CLEAN,
        "Body,,Kind\n" + CLEAN,
        "Survey of 2024,,\n,,\n" + CLEAN,
        "sep=;\nSurvey, March\n" + CLEAN.replace(",", ";").replace(".", ","),
    ],
)
def test_ways_of_saving_give_the_clean_result(table, content):
    read = table(content)
    assert read.columns == ["size", "mass", "label"]
    assert_array_equal(read.numbers([0, 1]), [[1.5, -20], [2.25, 3000.5]])
    assert read.text(2) == ["café", "007"]


@pytest.mark.parametrize("foot", ["Total,3", "Grand total:,3 kg", "3,SUM", "Total,3\nMean,1.5"])
def test_totals_under_a_table_are_left_out(table, foot):
    with pytest.warns(UserWarning, match=r"line \d: left out the row .* as a summary"):
        assert table(f"id,size\na,1\nb,2\n{foot}\n").text(0) == ["a", "b"]


@pytest.mark.parametrize("foot", ["average,3,", "total,3,cat", "Total protein,3,"])
def test_rows_that_only_resemble_totals_stay(table, foot):
    assert len(table(f"grade,size,pet\naverage,1,\npoor,2,\n{foot}\n")) == 3


def test_missing_numbers_are_nan_but_text_stays_text(table):
    read = table("a,b\nNA,NA\n,None\nTRUE,1.0\n")
    assert_array_equal(read.numbers([0]), [[np.nan], [np.nan], [1]])
    assert read.text(1) == ["NA", "None", "1.0"]


def test_semicolons_in_every_row_do_not_split_a_comma_table(table):
    assert table("file,label\na,x;y;z\nb,y;z;w\n").text(1) == ["x;y;z", "y;z;w"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "line 2: the text is not UTF-8.*Save it again"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "UTF-16"),
        ("\n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n\n1,2,3\n4,5\n", "line 4 has 3 cells, but the header has 2"),
        ("a,b\n1,2\n1\n", "line 3 has 1 cells"),
        ('a,b\n1,2\n1,"x\n2,y\n', "line 3: a quote"),
        ("a,b\n1,x\n3 kg,y\n", "line 3, column 'a': '3 kg' is not a plain number"),
        ("a,b\n1_2,x\n", "'1_2' is not a plain number"),
        ("a;b\n1.234,5;x\n", "'1.234,5' is not a plain number"),
        ('a,b\n"1,234",x\n7,y\n', "'1,234' may mark decimals or thousands"),
        ("a;b\n1.234;x\n7;y\n", "'1.234' may mark decimals or thousands"),
        ("a;b\n1,5;x\n2.5;y\n", "line 3.*may mark decimals or thousands"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(table, content, message):
    with pytest.raises(ValueError, match=message):
        table(content).numbers([0])


@pytest.mark.parametrize("seed", range(20))
def test_what_the_csv_module_writes_is_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(6, rng.integers(1, 5))) * 10.0 ** rng.integers(-8, 8)
    words = ["x" + "".join(rng.choice(list(',;|\t"\n é'), 4)) + "y" for _ in numbers]
    with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=",;\t"[seed % 3])
        writer.writerow(["word", *(f"c{j}" for j in range(numbers.shape[1]))])
        writer.writerows([word, *row] for word, row in zip(words, numbers.tolist(), strict=True))
    read = read_table(tmp_path / "t.csv")
    assert read.text(0) == words
    assert_array_equal(read.numbers(range(1, len(read.columns))), numbers)


@pytest.mark.parametrize("cell", ["1.5", "", '"a"', '""', '"a,b"', '"a""b"', '"a\nb"', " é "])
@pytest.mark.parametrize("between", ["", "\n", ",,,\n"])
def test_a_wide_table_is_split_as_any_other(table, monkeypatch, cell, between):
    content = f'id,x,y,z\n"r1",1,2,3\n{between}r2,4,{cell},6\nr3,7,8,'
    usual = table(content)
    monkeypatch.setattr(_delimited, "_WIDE_COLUMNS", 2)
    monkeypatch.setattr(_delimited, "_PART_CELLS", 9)
    wide = table(content)
    assert wide.lines == usual.lines
    assert [wide.text(j) for j in range(4)] == [usual.text(j) for j in range(4)]
