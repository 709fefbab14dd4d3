import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def tables(run, table):
    table.to_csv("good.csv", index=False)
    table.drop(columns="label").iloc[::-1].to_csv("copy.csv", index=False)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 50))).add_prefix("gene")
    noise.assign(id=table["id"]).to_csv("noise.csv", index=False)
    return ["good.csv", "copy.csv", "noise.csv"]


def test_ends_in_plain_sentences(run, tables):
    lines = run("analyze", *tables).out.splitlines()
    assert lines[0] == "60 rows, 3 views"
    assert lines[5].startswith("noise")
    assert lines[5].endswith("noise")
    assert any(line.startswith("[/bold]") for line in lines)
    assert lines[-3].startswith("'copy' is redundant")
    assert lines[-2].startswith("'noise' looks like noise")
    assert lines[-1].startswith("MKL is unlikely to beat the average")


def test_json_and_report(run, tables):
    result = json.loads(run("analyze", *tables, "--json", "--report", "views.html").out)
    assert result["kernel_alignment"]["good"]["copy"] == pytest.approx(1)
    assert result["single_scores"]["007"]["good"] == pytest.approx(1)
    assert [view["repeats"] for view in result["summary"].values()] == [None, "good", None]
    assert result["summary"]["noise"]["noise"] is True
    assert len(result["split"]) == 9
    assert result["outlook"]["verdict"] == "unlikely"
    html = Path("views.html").read_text(encoding="utf-8")
    assert "looks like noise" in html
    assert "<h1>The views of good.csv, copy.csv, noise.csv</h1>" in html


def test_one_view_and_many_classes(run):
    y = np.arange(150) % 25
    values = np.random.default_rng(0).normal(size=(150, 25)) + 5 * np.eye(25)[y]
    np.savez("data.npz", only=values, label=y)
    out = run("analyze", "data.npz").out
    assert "the 20 hardest of 25; --json has all" in out
    assert "With one view" in out
    assert json.loads(run("analyze", "data.npz", "--json").out)["outlook"] is None


def test_the_report_replaces_no_input(run, tables):
    before = Path("good.csv").read_bytes()
    assert "good.csv" in run("analyze", *tables, "--report", "good.csv", status=1).err
    assert Path("good.csv").read_bytes() == before
