import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from taxokern.files.tables import _workbook
from taxokern.files.tables._read import read_table
from taxokern.taxonomy import Taxonomy


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ["Survey"], [], [None, "id", "value", "note"], [None, "a", 1]:
        book.active.append(row)
    return book


@pytest.fixture
def read(book, tmp_path):
    def read():
        book.save(tmp_path / "t.XLSX")
        return read_table(tmp_path / "t.XLSX")

    return read


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        ("007", "@", "007"),
        (7, "000", "007"),
        (1, "0.0", "1.0"),
        (1.0, "General", "1"),
        (1.2345, "0.0", "1.2345"),
        (0.25, "0%", "0.25"),
        (True, "General", "TRUE"),
        ("NA", "General", "NA"),
        (None, "0.0", ""),
        (datetime.date(2024, 3, 1), "dd/mm/yyyy", "2024-03-01"),
    ],
)
def test_cells_are_what_the_user_sees_with_no_digit_lost(book, read, value, number_format, text):
    book.active["C4"].value, book.active["C4"].number_format = value, number_format
    table = read()
    assert table.columns == ["id", "value", "note"]
    assert table.cells(0) == ["a", text, ""]


def test_only_one_visible_sheet_may_have_content(book, read):
    other = book.create_sheet("Notes", 0)
    assert read().text(0) == ["a"]
    other["A1"] = "Read me"
    with pytest.raises(ValueError, match="several sheets with content: 'Notes', 'Sheet'"):
        read()
    other.sheet_state, book.active = "hidden", 1
    assert read().text(0) == ["a"]


def test_a_formula_without_a_result_is_no_missing_value(book, read):
    book.active["C4"] = "=1+1"
    with pytest.raises(ValueError, match="cell C4: the formula has no stored result"):
        read()


def test_parquet_keeps_text_and_numbers_and_puts_the_index_first(tmp_path):
    columns = {
        "text": pd.Categorical(["007", None]),
        "real": np.array([1.0, 0.1], np.float32),
        "whole": pd.array([2**60 + 1, None]),
        "tags": [["a, b", "é"], []],
        "code": [[0.5, 1.5], None],
        "photo": [b"x", b"y"],
    }
    pd.DataFrame(columns, index=["r", "s"]).to_parquet(tmp_path / "t.parquet")
    with pytest.warns(UserWarning, match="left out 'photo'"):
        table = read_table(tmp_path / "t.parquet")
    assert table.columns == ["", "text", "real", "whole", "tags", "code[0]", "code[1]"]
    assert table.cells(0)[:5] == ["r", "007", "1.0", str(2**60 + 1), '["a, b", "é"]']
    assert table.cells(1)[:5] == ["s", "", "0.1", "", "[]"]
    assert_array_equal(table.numbers([5, 6]), [[0.5, 1.5], [np.nan, np.nan]])


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_renamed_csv_file_is_refused(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    "columns", [{"parent": ["a", "a"], "child": ["b", "c"]}, {"path": ["a > b", "a > c"]}]
)
def test_taxonomies_are_read_from_both(tmp_path, columns):
    pd.DataFrame(columns).to_excel(tmp_path / "t.xlsx", index=False)
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    for name in "t.xlsx", "t.parquet":
        assert list(Taxonomy.read(tmp_path / name).leaves) == ["b", "c"]


def test_a_workbook_has_limits(book, read, monkeypatch):
    monkeypatch.setattr(_workbook, "MAX_CELLS", 1000)
    book.active["ZZ1"] = "stray"
    with pytest.raises(ValueError, match="702 columns wide, and has more than 1,000 cells"):
        read()
    monkeypatch.setattr(_workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match=r"XLSX unpacks to .*, and a workbook may have 1 kB"):
        read()
