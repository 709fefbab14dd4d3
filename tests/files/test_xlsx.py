import datetime
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from taxokern import InputError
from taxokern.files import _xlsx


def written(*parts):
    _xlsx.write_xlsx(parts, file := io.BytesIO())
    return file


def test_text_stays_the_same_text():
    texts = ["=1+1", "007", "1e5", "#N/A", "-3", "@a", "TRUE", "SEPT2", " a\n\tb ", "<é&>", "'a"]
    texts += ["tile_x0041_x0042_.png"]
    file = written(pd.DataFrame({"=name": texts}))
    cells = [cell for (cell,) in load_workbook(file).active.rows]
    assert [cell.value for cell in cells] == ["=name", *texts]
    assert {cell.data_type for cell in cells} == {"s"}
    xml = zipfile.ZipFile(file).read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in xml
    assert b"_x004" not in xml  # which Excel would read as a letter


def test_other_values_keep_their_types():
    frame = pd.DataFrame(
        {
            "real": [0.25, np.nan, -np.inf],
            "whole": pd.array([3, None, 0], "Int64"),
            "flag": [True, False, True],
            "date": np.array(["2024-06-01T14:03:22", "NaT", "1890-01-02"], "datetime64[s]"),
        }
    )
    assert list(load_workbook(written(frame)).active.values)[1:] == [
        (0.25, 3, True, datetime.datetime(2024, 6, 1, 14, 3, 22)),
        (None, None, False, None),
        ("-inf", 0, True, "1890-01-02 00:00:00"),
    ]


def test_what_a_cell_cannot_hold_is_located():
    texts = pd.Series(["fine", "a\x07b\r", "caf\udce9\uffff", "🦋" * 20_000], dtype=object)
    with pytest.warns(UserWarning, match="jsonl") as caught:
        sheet = load_workbook(written(pd.DataFrame({"text": texts}))).active
    assert [text for (text,) in sheet.values][2:] == [
        r"a\x07b\r",
        r"caf\udce9\uffff",
        "🦋" * 16_383,
    ]
    spelled, cut = (str(warning.message) for warning in caught)
    assert spelled.startswith("In 2 cells, first Sheet1!A3, characters")
    assert cut.startswith("In 1 cell, first Sheet1!A5, the text is cut")


def test_rows_run_on_over_further_sheets(monkeypatch):
    monkeypatch.setattr(_xlsx, "_MAX_ROWS", 4)
    frame = pd.DataFrame({"n": range(6)})
    with pytest.warns(UserWarning, match="over 2 sheets"):
        sheets = pd.read_excel(written(frame[:2], frame[2:]), sheet_name=None)
    assert [sheet["n"].tolist() for sheet in sheets.values()] == [[0, 1, 2], [3, 4, 5]]


def test_an_empty_table_keeps_its_header_and_a_too_wide_one_is_refused():
    assert list(load_workbook(written(pd.DataFrame(columns=["a"]))).active.values) == [("a",)]
    with pytest.raises(InputError, match="16,385 columns"):
        written(pd.DataFrame(np.zeros((1, 2**14 + 1))))
