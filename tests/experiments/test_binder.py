import importlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from taxokern import Views
from taxokern.evaluation import compare

pytestmark = pytest.mark.slow

AVERAGE = "average kernel"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return lambda name: importlib.import_module(f"binder_{name}")


def by_split_and_class(columns, n_splits, classes):
    index = pd.MultiIndex.from_product([range(n_splits), classes], names=["split", "class"])
    return pd.DataFrame(columns, index, dtype=float)


def test_a_toy_view_knows_the_labels_of_its_own_block_only(script):
    toy = script("toy")
    blocks = [toy.Block(8000, 0.4, 0.3), toy.Block(12000, 0.2, 0.4)]
    X, y = toy.draw(blocks, np.random.default_rng(0))
    assert X.shape == (20000, 12)
    assert y.mean() == pytest.approx(0.25, abs=0.01)
    first = np.arange(len(y)) < 8000
    for name, own, (_, shift, deviation) in zip(X.names, (first, ~first), blocks, strict=True):
        mixed = shift / 4, np.sqrt(0.25 + 3 / 16 * shift**2)
        for rows, expected in [
            (own & y, (shift, deviation)),
            (own & ~y, (0, deviation)),
            (~own & y, mixed),
            (~own & ~y, mixed),
        ]:
            assert (X[name][rows].mean(), X[name][rows].std()) == pytest.approx(expected, abs=0.015)


def test_toy_kernels_together_beat_each_alone(script):
    toy = script("toy")
    ap = toy.repeat([toy.Block(100, 1.0, 0.1)] * 2, np.random.default_rng(0), n_jobs=1)
    singles = ap["kernel 1"], ap["kernel 2"]
    assert ap["best single view"] in singles
    assert min(ap[method] for method in toy.FIXED_P) > max(singles) > 0.4


def test_the_toy_t_test_is_paired(script):
    average = np.array([0.2, 0.5, 0.8])
    scores = {AVERAGE: average, "best single view": average**2, "p = 2": [0.21, 0.52, 0.83]}
    row = script("toy").summarise(pd.DataFrame(scores)).loc["p = 2"]
    # Gains of 1, 2 and 3 points: t = sqrt(12), and with 2 degrees p = 1 - t / sqrt(t^2 + 2).
    assert row[["AP", "gain", "± (95%)"]].tolist() == pytest.approx([52, 2, 4.3027 / 3**0.5], 1e-4)
    assert row[f"t-test against {AVERAGE}"] == "0.074"


def test_the_interval_of_a_gain_allows_for_overlapping_splits(script):
    scores = by_split_and_class(
        {AVERAGE: [50] * 6, "p = 2": [49, 49, 52, 50, 51, 57]}, 3, ["a", "b"]
    )
    row = script("tables").gains(scores, scores[AVERAGE]).loc["p = 2"]
    reach = stats.t.ppf(0.975, 2) * np.sqrt((1 / 3 + 1) * np.var([-1, 1, 4], ddof=1))
    assert row[["gain", "low", "high"]].tolist() == pytest.approx(4 / 3 + reach * np.r_[0, -1, 1])
    assert row["splits won"] == "2 of 3"


def test_only_steady_differences_are_marked(script):
    tables = script("tables")
    scores = by_split_and_class(dict.fromkeys(tables.FIXED_P, 50), 6, ["down", "mixed", "up"])
    scores["p = 2"] += np.column_stack([[-1] * 6, [2, 2, 2, 2, 2, -4], [1] * 6]).ravel()
    assert tables.class_table(scores)["p = 2"].tolist() == ["49.0 -", "51.0", "51.0 +"]


def test_a_choice_follows_the_cv_scores_of_its_candidates(script):
    tables, methods = script("tables"), ["p = 1", "p = 1.125", "p = 4/3", "p = 2", AVERAGE]
    own = by_split_and_class({}, 1, ["a", "b"])
    own[methods] = [[9, 5, 3, 2, 1], [1, 2, 4, 3, 8]]
    cv_scores, scores = (own + own.mean()) / 2, 0 * own + [10, 20, 30, 40, 50]
    pd.testing.assert_frame_equal(tables.unblended(cv_scores), own, check_dtype=False)
    chosen = tables.selections(cv_scores, scores)
    assert chosen["every p"].tolist() == [10, 50]
    assert chosen["without either"].tolist() == [20, 30]
    assert chosen["one p for all classes"].tolist() == [10, 10]
    assert chosen["each class's best p, in hindsight"].tolist() == [50, 50]


def test_saved_tables_give_back_p_per_class(script, tmp_path, monkeypatch):
    tables, rng = script("tables"), np.random.default_rng(0)
    Y = rng.random((80, 2)) < 0.4
    X = Views({"signal": Y + rng.normal(size=Y.shape), "noise": rng.normal(size=(80, 3))})
    methods = [*tables.FIXED_P, "p per class"]
    result = compare(X, Y, methods=methods, n_splits=2, test_size=0.5, Cs=[1], n_jobs=1)
    (tmp_path / "all").mkdir()
    for name, table in result.tables().items():
        table.to_csv(tmp_path / "all" / f"{name}.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["binder_tables.py", str(tmp_path)])
    tables.main()
    rebuilt = pd.read_csv(tmp_path / "candidates.csv", index_col=0).loc["every p", "mean AP":"high"]
    expected = result.summary.loc["p per class", ["mean", "gain", "gain_low", "gain_high"]]
    assert rebuilt.tolist() == pytest.approx(100 * expected.to_numpy(float))
    families = pd.read_csv(tmp_path / "families.csv", index_col=0)
    assert families.loc[AVERAGE].to_dict() == {"exactly 0": 0, "signal": 50, "noise": 50}


def test_the_other_sets_of_kernels(script):
    norms, sift = script("norms"), ["sift-grey-1x1", "sift-grey-2x2", "sift-rgb-1x1"]
    blocks = dict.fromkeys([*sift, "hog-4x4", "hog-8x8"], np.ones((3, 2)))
    hog, hints = {"hog": ["hog-4x4", "hog-8x8"]}, dict.fromkeys(blocks, "chi2")
    X = Views(blocks, kernels=hints, products=hog, families=dict.fromkeys(sift, "BoW-S"))
    assert norms.sift_alone(X).view_names == sift
    folded = norms.sift_folded(X)
    assert folded.products == {"sift-grey": sift[:2], "sift-rgb": sift[2:]} | hog
    assert folded.kernels == hints


def test_averaging_independent_noise_divides_the_deviation_by_its_root(script):
    rng = np.random.default_rng(0)
    noise = rng.normal(scale=0.5**0.5, size=(100, 100, 4))
    found = script("codebooks").deviations(noise + noise.swapaxes(0, 1), rng.random((100, 2)) < 0.5)
    assert found == pytest.approx({"best single view": 2, AVERAGE: 1}, rel=0.03)
