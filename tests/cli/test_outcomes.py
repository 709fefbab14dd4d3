import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taxokern import load

QUICK = ("-p", 2, "-C", 3, "--metric", "none")
FILES = ("genes.csv", "--labels", "outcomes.csv")
REGRESSION = ("--task", "regression", "--label-column", "size")
SURVIVAL = ("--time", "months", "--event", "status=Dead")
OUTPUTS = "-o", "m.tk", "--report", "m.html"


@pytest.fixture(autouse=True)
def cohort(run):
    rng = np.random.default_rng(0)
    genes = pd.DataFrame(rng.normal(size=(90, 4)), columns=["g0", "g1", "g2", "age"])
    sex = rng.choice(["F", "M"], 90)
    size = 2 * genes["g1"] + genes["age"] + 3 * (sex == "M") + rng.normal(0, 0.3, 90)
    outcomes = pd.DataFrame({"size": size, "mass": -genes["g2"] + rng.normal(0, 0.3, 90)})
    outcomes = outcomes.assign(
        sex=sex, months=rng.exponential(np.exp(-size)), site=genes.index // 15
    )
    outcomes["status"] = np.where(rng.random(90) < 0.8, "Dead", "Alive")
    outcomes["grade"] = np.where(outcomes["site"] % 2, "high", "low")
    for name, table in {"genes.csv": genes, "outcomes.csv": outcomes}.items():
        table.rename("s{}".format).to_csv(name, index_label="id")
    return outcomes


def csv(result):
    return pd.read_csv(io.StringIO(result.out))


def test_regression_with_covariates_from_both_files(run):
    fitted = run("fit", *FILES, *REGRESSION, "--adjust", "age,sex", *QUICK, *OUTPUTS)
    assert "with 2 covariates" in Path("m.html").read_text(encoding="utf-8")
    assert fitted.out.startswith("90 rows, 1 target\n  size: from")
    coef = load("m.tk").learner_.covariate_coef_.loc["size"]
    assert coef["age"] == pytest.approx(1, abs=0.2)
    assert coef["sex == M"] - coef["sex == F"] == pytest.approx(3, abs=0.3)
    assert "against the commonest" in fitted.out

    run("explain", "m.tk", "-o", "genes.out.csv")
    assert pd.read_csv("genes.out.csv").loc[0, ["class", "feature"]].tolist() == ["size", "g1"]
    lines = csv(run("explain", "m.tk", *FILES, "--report", "why.html"))
    ages = lines[lines["feature"] == "age"]
    np.testing.assert_allclose(ages["value"], pd.read_csv("genes.csv")["age"], rtol=1e-5)
    expected = coef["age"] * (ages["value"] - ages["value"].mean())
    np.testing.assert_allclose(ages["contribution"], expected, atol=1e-3)

    methods = run("explain", "m.tk", "--methods").out
    assert "to predict 'size'" in methods
    assert "adjusted for 'age' and 'sex'" in methods
    assert "support vector" not in methods
    assert run("predict", "m.tk", *FILES).out == run("predict", "m.tk", "genes.csv", FILES[2]).out
    assert "adjusted for 'sex', which" in run("predict", "m.tk", "genes.csv", status=1).err


def test_the_suggested_command_brings_the_covariates(run):
    pd.read_csv("outcomes.csv")[:80].to_csv("outcomes.csv", index=False)
    fitted = run("fit", *FILES, *REGRESSION, "--adjust", "sex", *QUICK, "-o", "m.tk")
    assert "missing for 10 items" in run(*fitted.out.splitlines()[-1].split()[1:]).err
    assert len(pd.read_csv("m-labels.csv")) == 90


def test_an_archive_takes_covariates_from_a_label_file(run, cohort):
    genes = pd.read_csv("genes.csv", index_col="id")
    np.savez("genes.npz", genes=genes.to_numpy(), id=genes.index.to_numpy(str))
    run("fit", "genes.npz", *FILES[1:], *REGRESSION, "--adjust", "sex", *QUICK, "-o", "m.tk")
    predicted = csv(run("predict", "m.tk", "genes.npz", *FILES[1:]))["prediction"]
    assert predicted.corr(cohort["size"]) > 0.95


def test_each_of_several_targets_is_explained(run):
    run("fit", *FILES, *REGRESSION[:3], "size,mass", *QUICK, "-o", "m.tk")
    lines = csv(run("explain", "m.tk", "genes.csv"))
    sizes = lines["contribution"].abs().groupby([lines["label"], lines["feature"]]).sum()
    assert sizes.unstack().idxmax(axis=1).to_dict() == {"size": "g1", "mass": "g2"}
    assert "the model has none" in run("predict", "m.tk", *FILES, status=1).err


def test_survival_with_gene_sets(run, cohort, tmp_path):
    (tmp_path / "sets.gmt").write_text("good\t\tg0\tg1\nidle\t\tg0\tg2\n")
    options = ("--sets", "genes=sets.gmt", "--adjust", "age,sex", *QUICK)
    fitted = run("fit", *FILES, *SURVIVAL, *options, "-o", "m.tk")
    n_events = (cohort["status"] == "Dead").sum()
    assert fitted.out.startswith(f"90 rows, {n_events} events, {90 - n_events} censored")
    assert "genes:good" in fitted.out.split("most used sets")[1].splitlines()[1]
    methods = run("explain", "m.tk", "--methods").out
    assert f"of which {n_events} ended in an event" in methods
    assert "Regression models and life-tables" in methods
    nearest = csv(run("similar", "m.tk", *FILES, "-n", 1))
    assert nearest["label"].str.endswith("(event)").tolist() == list(cohort["status"] == "Dead")
    run("explain", "m.tk", "--report", "model.html")


@pytest.mark.parametrize("task", [REGRESSION, SURVIVAL])
def test_select_beyond_covariates(run, task):
    table = csv(run("select", *FILES, *task, "--adjust", "age,sex"))
    assert table.set_index("feature")["selected"].to_dict() == {
        "g1": True,
        "g0": False,
        "g2": False,
    }


def test_photos_with_a_measurement(run, photos):
    paths = sorted((photos / "train").rglob("*.png"))
    redness = [9.5 * (path.parent.name == "[red]") + int(path.stem) / 10 for path in paths]
    pd.DataFrame({"file": paths, "redness": redness}).to_csv("red.csv", index=False)
    Path("quick.toml").write_text('features = [{family = "HoC", colours = "opponent"}]')
    options = ("--labels", "red.csv", "--task", "regression", "--features", "quick.toml", *QUICK)
    run("fit", photos / "train", *options, "-o", "m.tk")
    nearest = csv(run("explain", "m.tk", photos / "test/[red]/0.png", "--report", "why.html"))
    assert float(nearest["label"][0].removeprefix("redness = ")) > 6
    assert nearest["outcome"].min() >= 9.5


def test_check_lists_duplicates_and_says_why_no_more(run):
    genes = pd.read_csv("genes.csv", index_col="id")
    genes.loc["s7"] = genes.loc["s3"]
    genes.to_csv("genes.csv")
    checked = run("check", *FILES, *SURVIVAL)
    assert csv(checked)[["item", "other"]].to_numpy().tolist() == [["s7", "s3"]]
    assert "Only duplicates are listed" in checked.err
    assert "Duplicates whose labels differ: 1 pair" in checked.err


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--groups", "The 6 groups of 'site' nearly determine the label"),
        ("--adjust", "The covariate 'site' nearly determines the label"),
    ],
)
def test_a_site_that_gives_the_label_away(run, option, message):
    arguments = (*FILES, "--label-column", "grade", option, "site")
    assert run("fit", *arguments, *QUICK, "-o", "m.tk").err.count(message) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--label-column", "size"), "add --task regression"),
        ((*REGRESSION, "--taxonomy", "learn"), "--taxonomy applies only to classes"),
        ((*REGRESSION, "--method", "tom"), "--method tom applies only to classes"),
        ((*SURVIVAL, "--names", "genes.csv"), "--names applies only to classes, not to survival"),
        ((*SURVIVAL, "--class-weight", "balanced"), "--class-weight applies only to classes"),
        (("--adjust", "age", "--method", "forest"), "--adjust applies only to --method mkl"),
        (("--time", "months", "--event", "status"), "--event status=Dead"),
    ],
)
def test_options_that_do_not_suit_the_task(run, options, message):
    assert message in run("fit", *FILES, *options, "-o", "m.tk", status=1).err


def test_whole_numbers_that_are_measurements(run, cohort):
    days = cohort.assign(days=-np.minimum(np.arange(90), 30), age=20 + np.arange(90) % 30 * 2)
    days.rename("s{}".format).to_csv("outcomes.csv", index_label="id")
    assert "--task regression" in run("select", *FILES, "--label-column", "days", status=1).err
    assert (
        "30 different numbers from 20 to 78" in run("select", *FILES, "--label-column", "age").err
    )
