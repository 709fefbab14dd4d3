import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from taxokern.files._output import atomic_write, write_csv, write_jsonl


def test_csv_defuses_formulas_but_not_numbers():
    cells = ["=cmd()", "+a", "-1+2", "@x", " =1", "-1", "-1.5e3", "007", "a,\nb"]
    frame, file = pd.DataFrame({"=name": cells, "score": -0.5}), io.BytesIO()
    write_csv(frame[:4], file)
    write_csv(frame[4:], file, header=False)
    header, *rows = csv.reader(io.StringIO(file.getvalue().decode()))
    assert header == ["'=name", "score"]
    assert rows == [[f"'{cell}" if i < 5 else cell, "-0.5"] for i, cell in enumerate(cells)]
    assert frame["=name"].tolist() == cells


def test_json_lines_are_exact():
    file = io.BytesIO()
    write_jsonl(pd.DataFrame({"label": ["=é", None], "score": [0.1 + 0.2, np.nan]}), file)
    assert list(map(json.loads, file.getvalue().splitlines())) == [
        {"label": "=é", "score": 0.1 + 0.2},
        {"label": None, "score": None},
    ]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")

    def interrupted():
        with atomic_write(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "model", tmp_path / "latest"
    path.touch(mode=0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert path.read_bytes() == b"new"
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "message"), [("no/model", "Check that the"), ("", "is a folder")])
def test_an_impossible_target_is_named(tmp_path, name, message):
    with pytest.raises(OSError, match=message), atomic_write(tmp_path / name):
        pass
