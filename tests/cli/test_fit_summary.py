import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taxokern import MKLClassifierCV, load

QUICK = "-p", "2", "-C", "10", "--jobs", "1"


def follow(run, out):
    """Run the command that `out` ends with, and return its words and its result."""
    program, *words = shlex.split(out.splitlines()[-1])
    assert program == "taxokern"
    return words, run(*words)


@pytest.fixture
def fitted_on(monkeypatch):
    """The unlabelled rows that each fit of MKL was given."""
    given, fit = [], MKLClassifierCV.fit

    def recording(self, X, y, *, groups=None, unlabelled=None):
        given.append(unlabelled)
        return fit(self, X, y, groups=groups, unlabelled=unlabelled)

    monkeypatch.setattr(MKLClassifierCV, "fit", recording)
    return given


def test_many_classes_and_views_fit_on_one_screen(run):
    rng, y = np.random.default_rng(0), np.arange(120) % 40
    views = {f"v{m}": rng.normal(size=(40, 2))[y] + rng.normal(size=(120, 2)) for m in range(30)}
    np.savez("data.npz", label=[f"c{code}" for code in y], **views)
    command = "fit", "data.npz", "-o", "m.tk", *QUICK, "--metric", "none"
    out = run(*command).out
    assert len(out.splitlines()) <= 32
    assert "and 23 more" in out
    assert re.search(r"Held-out accuracy: \S+% \(95% interval \S+% to \S+%\) on 120 rows", out)
    verbose = run(*command, "--verbose").out
    assert all(re.search(rf"(?m)^{name} ", verbose) for name in [*views, "c0", "c39"])


def test_fit_and_the_page_say_which_views_can_be_dropped(run):
    shared, own = np.random.default_rng(0).normal(size=(2, 300, 1))
    np.savez(
        "data.npz", label=np.where(shared + own > 0, "up", "down")[:, 0], a=shared, b=shared, c=own
    )
    out = run("fit", "data.npz", "-o", "m.tk", *QUICK, "--metric", "none").out
    assert re.search(r"(?m)^view +needed .*\nc +\S+ +\S+ to \S+ +\S+ +needed ", out)
    assert re.search(r"(?m)^a .* others (can|may) stand in", out)
    assert "drop one at a time" in out
    follow(run, out)
    page = Path("m.html").read_text("utf-8")
    assert page.index("Which views are needed") < page.index("stand in</td>")
    assert page.index("stand in</td>") < page.index("View importances")


def test_a_single_view_gets_no_importance(run, table):
    table.to_csv("t.csv", index=False)
    out = run("fit", "t.csv", "-o", "m.tk", *QUICK, "--verbose").out
    assert "The only view is t." in out
    assert not re.search(r"needed|used", out)


def test_a_wrong_label_is_counted_and_named(run, table):
    table.to_csv("clean.csv", index=False)
    out = run("fit", "clean.csv", "-o", "m.tk", *QUICK).out
    assert "Labels that look wrong: 0," in out
    assert "weakest" not in out

    table.loc[0, "label"] = "=cmd()"
    table.to_csv("noisy.csv", index=False)
    out = run("fit", "noisy.csv", "-o", "m.tk", *QUICK).out
    assert "Labels that look wrong: 1," in out
    assert "r0: labelled =cmd(), looks like 007" in out
    assert re.search(r"=cmd\(\) +21 +95.2% +007", out)


def test_many_doubtful_labels_come_with_a_caution(run):
    y = np.arange(200) % 2
    x = np.random.default_rng(0).normal(size=200) + 1.5 * y
    pd.DataFrame({"x": x, "label": y}).to_csv("t.csv", index=False)
    assert "the model's own mistakes" in run("fit", "t.csv", "-o", "m.tk", *QUICK).out


def test_a_weak_model_does_not_judge_labels(run, table):
    table.assign(label=np.repeat(["a", "b", "c"], 20)).to_csv("t.csv", index=False)
    assert "look wrong: cannot tell" in run("fit", "t.csv", "-o", "m.tk", *QUICK).out


@pytest.mark.parametrize("method", ["mkl", "tom"])
def test_one_row_per_class_gives_no_score(run, table, method):
    table.head(3).to_csv("t.csv", index=False)
    out = run("fit", "t.csv", "-o", "m.tk", "--method", method).out
    assert "No held-out score" in out
    assert "look wrong" not in out


@pytest.mark.parametrize(("method", "all_rows"), [("mkl", True), ("tom", False), ("forest", True)])
def test_each_method_counts_the_rows_that_it_held_out(run, table, method, all_rows):
    table.loc[0, "label"] = "lonely"
    table.to_csv("my table.csv", index=False)
    Path("m.html").write_text("mine")
    out = run("fit", "my table.csv", "-o", "m.tk", "--method", method).out
    n_rows = int(re.search(r"Held-out accuracy: .* on (\d+) rows", out)[1])
    assert 0 < n_rows <= 59
    assert all_rows == (n_rows == 59)
    assert "Not scored, for lack of held-out rows: 'lonely'." in out
    follow(run, out)
    assert Path("m.html").read_text() == "mine"
    assert Path("m-2.html").exists()


def test_multilabel_data_get_the_mean_ap(run, table):
    table.assign(label=["a;b", "b", "c"] * 20).to_csv("t.csv", index=False)
    out = run("fit", "t.csv", "-o", "m.tk", *QUICK).out
    assert "Held-out mean AP: 100.0%" in out
    assert "Balanced" not in out
    follow(run, out)


def test_the_next_step_is_the_test_split_if_there_is_one(run, photos):
    out = run("fit", photos, "--split", "train", "-o", "m.tk", *QUICK).out
    assert "on 6 rows" in follow(run, out)[1].out


def test_the_next_step_works_with_kernels(run, table):
    values = table[["x", "y", "z"]].to_numpy()
    pd.DataFrame(values @ values.T, table["id"], table["id"]).to_csv("kernel.csv")
    table[["id", "label"]].head(45).to_csv("labels.csv", index=False)
    result = run("fit", "kernel.csv", "--precomputed", "--labels", "labels.csv", "-o", "m.tk")
    assert "--use-unlabelled" not in result.out + result.err
    follow(run, result.out)
    assert len(pd.read_csv("m-labels.csv")) == 60


def test_rows_without_a_label_are_offered_and_then_used(run, table, fitted_on):
    labels = table[["id", "label"]].head(45).copy()
    labels.loc[40:, "label"] = ""
    labels.to_csv("labels.csv", index=False)
    features = table.drop(columns="label").assign(code=np.arange(60) % 3)  # a copy of the label
    features.to_csv("t.csv", index=False)
    Path("ids.txt").write_text("\n".join(table["id"].head(55)))
    given = "t.csv", "--labels", "labels.csv", "--split", "ids.txt"
    first = run("fit", *given, "-o", "m.tk", *QUICK)
    assert "To learn from them, add --use-unlabelled." in first.err
    assert "--use-unlabelled" not in run("evaluate", "m.tk", *given).err

    _, second = follow(run, first.out)
    assert "Unlabelled: 15 rows" in second.err
    assert "without a label" not in second.err
    assert fitted_on[0] is None
    expected = table.loc[40:54, ["x", "y", "z"]].to_numpy()
    np.testing.assert_allclose(np.sort(fitted_on[1]["t"], axis=0), np.sort(expected, axis=0), 1e-6)
    follow(run, second.out)
    assert len(pd.read_csv("m-labels.csv")) == 55


def test_unlabelled_photos_get_features_unless_they_are_unreadable(run, photos, fitted_on):
    files = sorted((photos / "train").rglob("[0-3].png"))
    pd.DataFrame({"file": files, "label": [f.parent.name for f in files]}).to_csv("l.csv")
    Path("broken.png").write_text("not an image")
    given = photos / "train", "broken.png", "--labels", "l.csv", "--use-unlabelled"
    assert "Skipped 1 unreadable image" in run("fit", *given, "-o", "m.tk", *QUICK).err
    assert len(fitted_on[0]) == 6
    assert fitted_on[0].names == load("m.tk").block_names_


def test_the_flag_says_when_no_row_is_unlabelled(run, table):
    table.to_csv("t.csv", index=False)
    assert "has no effect" in run("fit", "t.csv", "-o", "m.tk", "--use-unlabelled", *QUICK).err


@pytest.mark.parametrize("metric", ["none", "diagonal", "full"])
def test_fit_and_the_page_say_what_each_view_got(run, table, metric):
    table.to_csv("t.csv", index=False)
    out = run("fit", "t.csv", "-o", "m.tk", "--metric", metric, *QUICK).out
    learner = load("m.tk").learner_
    assert learner.metric == metric
    assert learner.view_metrics_["t"] in out
    follow(run, out)
    assert learner.view_metrics_["t"] in Path("m.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("given", "expected"),
    [(["balanced"], "balanced"), (["=cmd()=5", "007=1/2"], {"=cmd()": 5, "007": 0.5})],
)
def test_class_weights_reach_the_learner(run, table, given, expected):
    table.to_csv("t.csv", index=False)
    run("fit", "t.csv", "-o", "m.tk", *QUICK, *(f"--class-weight={value}" for value in given))
    assert load("m.tk").learner_.class_weight == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--class-weight 3", "CLASS=WEIGHT"),
        ("--class-weight 007=-1", "0 or more"),
        ("--class-weight 007=2 --class-weight 007=3", "once for each"),
        ("--class-weight balanced --class-weight 007=2", "either balanced"),
        ("--class-weight 7=2", "no row is labelled '7'"),
        ("--class-weight balanced --method tom", "only to --method mkl or forest"),
        ("--use-unlabelled --method tom", "only to --method mkl"),
        ("--use-unlabelled --metric none", "learns none"),
        ("--use-unlabelled --precomputed", "needs features"),
        ("--metric full --precomputed", "needs features"),
        ("--metric none --method tom", "always learns metrics"),
    ],
)
def test_options_that_cannot_be_met_are_refused(run, table, options, message):
    table.to_csv("t.csv", index=False)
    assert message in run("fit", "t.csv", "-o", "m.tk", *options.split(), status=1).err
