"""Check `compare`: its baselines against other libraries', and its permutation test on noise.

    python benchmarks/baselines.py peers omics/glioma     # survival, if it has `months`
    python benchmarks/baselines.py false-alarms

A cohort is a folder with a table for each view, and `outcomes.csv.gz` with a `fold` column.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from taxokern import Views
from taxokern.evaluation import compare

VIEWS = ("rna", "cnv", "mutation", "clinical", "cytof", "proteomics")
QUICK = {"ps": [2], "Cs": [1], "metric": "none", "n_jobs": 1}


def peers(folder):
    outcomes = pd.read_csv(folder / "outcomes.csv.gz", index_col="id").dropna(subset="fold")
    paths = {view: path for view in VIEWS if (path := folder / f"{view}.csv.gz").exists()}
    X = Views({v: pd.read_csv(p, index_col="id").reindex(outcomes.index) for v, p in paths.items()})
    if "months" in outcomes:
        from sklearn.model_selection import GridSearchCV
        from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
        from sksurv.linear_model import CoxnetSurvivalAnalysis

        y, task = outcomes[["months", "event"]].set_axis(["time", "event"], axis=1), "survival"
        penalties = {"alphas": [[0.2], [0.1], [0.05], [0.03]]}
        lasso = GridSearchCV(CoxnetSurvivalAnalysis(l1_ratio=1), penalties, cv=3)
        forest = RandomSurvivalForest(min_samples_leaf=5, random_state=0)
        boosting = GradientBoostingSurvivalAnalysis(subsample=0.5, max_features=0.1, random_state=0)
    else:
        y, task = outcomes["days_to_labor"], "regression"
        lasso = LassoCV(cv=3, eps=0.01, tol=1e-3)
        forest = RandomForestRegressor(max_features=0.1, random_state=0)
        boosting = GradientBoostingRegressor(subsample=0.5, max_features=0.1, random_state=0)
    lasso = make_pipeline(StandardScaler(), lasso)
    result = compare(
        X,
        y,
        task=task,
        groups=outcomes.get("patient"),
        folds=outcomes["fold"],
        methods=["lasso", "random forest", "boosting"],
        estimators={"peer's lasso": lasso, "peer's forest": forest, "peer's boosting": boosting},
        missing="impute",
        **QUICK,
    )
    print(result.summary[["mean", "sd"]].drop(["MKL", "average kernel"]).round(3))


def null_study(design, rng):
    """Return `compare`'s arguments for features that add nothing. Groups are alike within."""
    groups = np.repeat(np.arange(24), [2, 3, 4] * 8)
    table = rng.normal(size=(24, 4))[groups] + 0.3 * rng.normal(size=(72, 4))
    y, study = rng.normal(size=24)[groups], {"groups": groups, "task": "regression"}
    if design == "one label per group":
        y, study = rng.permutation(np.arange(24) % 2)[groups], {"groups": groups}
    elif design == "outcomes differ within groups":
        y += 0.5 * rng.normal(size=72)
    else:
        age = rng.normal(size=(72, 1))
        X = Views({"a": age + rng.normal(size=(72, 4)), "age": age})
        y = age[:, 0] + rng.normal(size=72)
        return {"X": X, "y": y, "task": "regression", "adjust": "age"}
    return study | {"X": Views({"a": table}), "y": y}


def false_alarms(n_studies):
    rng, settings = np.random.default_rng(0), {"folds": 2, "cv": 2, "permutations": 9} | QUICK
    for design in "one label per group", "outcomes differ within groups", "a covariate behind both":
        studies = (null_study(design, rng) for _ in range(n_studies))
        p_values = [compare(**s, methods=[], **settings).permutation_p_value for s in studies]
        alarms = np.sum(np.round(p_values, 9) <= 0.1)
        print(f"{design}: {alarms} of {n_studies} at 10%; mean p-value {np.mean(p_values):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["peers", "false-alarms"])
    parser.add_argument("cohort", type=Path, nargs="?")
    parser.add_argument("--studies", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    peers(arguments.cohort) if arguments.check == "peers" else false_alarms(arguments.studies)
