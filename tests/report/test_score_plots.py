"""ROC, residual and Kaplan-Meier plots, and the pages that show them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_auc_score

from taxokern import MKLSurvivalCV, Views, report
from taxokern.evaluation import evaluate
from taxokern.exceptions import InputError
from taxokern.model import Model

RNG = np.random.default_rng(0)
RISKS = RNG.normal(size=60)
Y = pd.DataFrame({"time": RNG.exponential(10 * np.exp(-RISKS)), "event": RNG.random(60) < 0.7})
X = Views({"<b>$a_$": RISKS[:, None], "noise": RNG.normal(size=(60, 2))})


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def model():
    return Model(MKLSurvivalCV([2], Cs=[1], metric="none", n_jobs=1)).fit(X, Y)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(("highlight", "name"), [(None, "AD"), (["control"], "control")])
def test_two_classes_get_one_roc_curve(ax, highlight, name):
    y = np.where(Y["time"] < 8, "AD", "control")
    report.plot_roc(y, np.c_[RISKS, -RISKS], highlight=highlight, ax=ax)
    expected, (_, curve) = roc_auc_score(y == "AD", RISKS), ax.lines
    assert auc(*curve.get_data()) == pytest.approx(expected)
    assert legend(ax) == [f"{expected:.3f}  {name}"]


def test_residuals_are_true_less_predicted(ax):
    y = pd.DataFrame({"a": [0.0, 0, 0], "b": [1, np.nan, 5]})
    report.plot_residuals(y, [[0, 2], [0, 3], [0, 3]], target="b", ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[2, -1], [3, 2]]
    with pytest.raises(InputError, match=r"one of 'a'.* as the target"):
        report.plot_residuals(y, y, ax=ax)


def test_kaplan_meier_curves_worked_on_paper(ax):
    y = pd.DataFrame({"time": [4, 6, 8, 1, 2, 3], "event": [1, 0, 0, 1, 0, 1]})
    report.plot_kaplan_meier(y, [0, 0, 0, 1, 1, 1], n_groups=2, ax=ax)
    low, _, high, _ = ax.lines
    np.testing.assert_allclose(low.get_data(), [[0, 4, 6, 8], [1, 2 / 3, 2 / 3, 2 / 3]])
    np.testing.assert_allclose(high.get_data(), [[0, 1, 2, 3], [1, 2 / 3, 2 / 3, 0]])
    assert legend(ax) == ["low risk: 3 rows, 1 event", "high risk: 3 rows, 2 events"]
    assert [text.get_text() for text in ax.texts if text.xy == (2, 0)] == ["3", "2"]


def test_risks_are_ranked_within_their_fold_and_ties_stay_together():
    folds = np.arange(60) % 2
    plain, shifted, tied = (
        report.plot_kaplan_meier(Y, risks, folds=folds, ax=Figure().subplots())
        for risks in (RISKS, RISKS + 100 * folds, 0 * RISKS)
    )
    assert legend(plain) == legend(shifted)
    assert legend(tied) == [f"all rows: 60 rows, {Y['event'].sum()} events"]


def test_a_model_gives_its_held_out_rows(model, ax):
    events = [int(text.split()[-2]) for text in legend(report.plot_kaplan_meier(model, ax=ax))]
    assert sum(events) == Y["event"].sum()
    with pytest.raises(InputError, match="for regression, but the model is for survival"):
        report.plot_residuals(model, ax=ax)


def test_the_survival_page_saves_its_plot(model, tmp_path, open_page, download):
    report.write_report(evaluate(model, X, Y), tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert page.execute_script("return document.querySelector('.drawn img').naturalWidth") > 0
    assert "at risk" in download("#survival [data-save-svg]").read_text("utf-8")
    curves = pd.read_csv(download("#survival a"))
    assert curves["events"].sum() == Y["event"].sum()
