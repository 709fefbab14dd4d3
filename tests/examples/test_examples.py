import re
import runpy
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from taxokern import load

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
NO_CODEBOOKS = 'features = [{family = "HoG"}, {family = "HoC", colours = "opponent"}]'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a script in an empty folder, which must stay so. Gives its variables and its output."""
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        variables = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        assert not list(here.iterdir())
        return variables, capsys.readouterr().out

    return run


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    for name, axis in {"=across": 0, "down": 1}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(8):
            pixels = 200 * (np.indices((32, 32))[axis] % 8 < 4) + rng.integers(0, 50, (32, 32))
            Image.fromarray(pixels.astype("uint8")).save(tmp_path / f"photos/{name}/{number}.png")
    return tmp_path / "photos"


def write_table(path, n=40):
    labels = np.resize(list("abcd"), n)
    values = np.random.default_rng(0).normal(10 * pd.get_dummies(labels).to_numpy())
    pd.DataFrame(values).add_prefix("x").assign(label=labels).to_csv(path, index_label="id")
    return path


def test_catalogue(run, tmp_path):
    (tmp_path / "quick.toml").write_text(NO_CODEBOOKS)
    variables, printed = run("catalogue.py", "--features", tmp_path / "quick.toml")
    names = pd.read_csv(variables["output"] / "names.csv").query("status != 'unknown'")
    right = [row.label in Path(row.item).parts[-3:] for row in names.itertuples()]
    assert np.mean(right) > 0.8
    assert {"ok", "coarse"} == set(names["status"])
    assert re.search(r"misfiled.png +ribbed rufa +ringed", printed)
    assert "misfiled.png" in (variables["output"] / "review.html").read_text("utf-8")


def test_catalogue_on_own_photos(run, photos, tmp_path):
    run("catalogue.py", photos, "-o", tmp_path / "out")
    assert load(tmp_path / "out/model.tk").classes_.tolist() == ["=across", "down"]
    assert set(pd.read_csv(tmp_path / "out/names.csv")["leaf"]) == {"'=across", "down"}


def test_multi_omics(run):
    variables, printed = run("multi_omics.py", "--splits", 2)
    assert re.findall(r"^(rna|protein|methylation) ", printed, re.MULTILINE)[0] == "rna"
    assert float(re.search(r"^MKL +(\S+)", printed, re.MULTILINE)[1]) > 0.8
    assert variables["result"].verdicts[0] in printed


def test_multi_omics_on_own_tables(run, tmp_path):
    tables = [write_table(tmp_path / name) for name in ("mri.csv", "pet.csv")]
    variables, printed = run("multi_omics.py", *tables, "--splits", 2)
    assert set(variables["result"].stability.index) == {"mri", "pet"}
    assert re.search(r"^average kernel +1\.0", printed, re.MULTILINE)


def test_multi_omics_names_the_option_for_another_label_column(run, tmp_path):
    table = write_table(tmp_path / "mri.csv")
    table.write_text(table.read_text().replace("label", "grade"))
    with pytest.raises(SystemExit, match=r"no column 'label'.*--label-column"):
        run("multi_omics.py", table)
    assert "average kernel" in run("multi_omics.py", table, "--label-column=grade", "--splits=2")[1]


def test_survival_paper(run):
    output = run("survival_paper.py", "--methods", "MKL,covariates alone")[0]["output"]
    scores = pd.read_csv(output / "table.csv", index_col="method")["mean"]
    assert scores["MKL"] > scores["covariates alone"] + 0.05
    assert pd.read_csv(output / "genes.csv").query("selected")["feature"].tolist() == ["GENE0"]
    assert {path.stem for path in output.glob("*.pdf")} == {"comparison", "survival", "genes"}


def test_hierarchy(run):
    _, printed = run("hierarchy.py")
    found = re.findall(r"^(.+?) +(0\.\d+) +(0\.\d+) +[12]\.\d+$", printed, re.MULTILINE)
    accuracy = {name: float(value) for name, value, _ in found}
    assert len(accuracy) == 5
    assert accuracy["tree of metrics"] > accuracy["Euclidean k-NN"] + 0.1


def test_hierarchy_on_own_embeddings(run, tmp_path):
    (edges := tmp_path / "edges.csv").write_text("parent,child\nr,ab\nab,a\nab,b\nr,c\nr,d\n")
    _, printed = run("hierarchy.py", write_table(tmp_path / "rows.csv", 80), "--taxonomy", edges)
    assert re.search(r"^tree of metrics +1\.0+ +1\.0+ +0\.0+$", printed, re.MULTILINE)
    assert re.search(r"^ab +\d+ +1\.0", printed, re.MULTILINE)


def test_bag_of_words(run):
    _, printed = run("bag_of_words.py", "--words", 30)
    assert float(re.search(r"30 held-out images: (.*)%", printed)[1]) > 85


def test_bag_of_words_on_own_photos(run, photos):
    assert "4 held-out images: 100.0%" in run("bag_of_words.py", photos, "--words", 8)[1]
