"""Survival and regression on omics cohorts, on their own folds, beside the peers.

    python benchmarks/outcomes.py OMICS_FOLDER glioma kidney labour [--no-peers]

Each cohort is a folder with a table per view and `outcomes`, which has a `fold` column. Everything
is chosen within the training folds. All methods run on one thread, and the times are a fold's mean.
The peers need scikit-survival and himalaya.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from taxokern import MKLRegressorCV, MKLSurvivalCV, Views

VIEWS = ("clinical", "cnv", "mutation", "rna", "cytof", "proteomics")


def read(folder):
    outcomes = pd.read_csv(folder / "outcomes.csv.gz", index_col=0).dropna(subset="fold")
    paths = {view: folder / f"{view}.csv.gz" for view in VIEWS}
    tables = {v: pd.read_csv(path, index_col=0) for v, path in paths.items() if path.exists()}
    return Views({v: table.reindex(outcomes.index) for v, table in tables.items()}), outcomes


class OnTable(BaseEstimator):
    """A peer on all views side by side, filled in and standardised. `make` takes inner folds."""

    def __init__(self, make):
        self.make = make

    def fit(self, X, y, groups):
        folds = None if groups is None else list(GroupKFold(5).split(y, y, groups))
        steps = SimpleImputer(keep_empty_features=True), StandardScaler(), self.make(X, folds)
        self.model_ = make_pipeline(*steps).fit(X.to_table(), y)
        return self

    def predict(self, X):
        return self.model_.predict(X.to_table())


def multiple_kernel_ridge(X, folds):
    """himalaya's default search, on a Gaussian kernel per view."""
    from himalaya.kernel_ridge import ColumnKernelizer, Kernelizer, MultipleKernelRidgeCV

    ends = np.cumsum([0, *(block.shape[1] for block in X.blocks.values())])
    kernels = [
        (name, Kernelizer("rbf", kernel_params={"gamma": 0.5 / (end - start)}), slice(start, end))
        for name, start, end in zip(X.names, ends, ends[1:], strict=False)
    ]
    search = {"alphas": np.logspace(-3, 1, 5), "progress_bar": False}
    ridge = MultipleKernelRidgeCV("precomputed", solver_params=search, cv=folds, random_state=0)
    pipeline = make_pipeline(ColumnKernelizer(kernels), ridge)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def methods(is_survival, with_peers):
    kind = MKLSurvivalCV if is_survival else MKLRegressorCV
    found = {
        "MKL": kind(missing="impute", n_jobs=1),
        'MKL, metric="none"': kind(missing="impute", metric="none", n_jobs=1),
    }
    if with_peers and is_survival:
        from sksurv.ensemble import RandomSurvivalForest

        found["survival forest"] = OnTable(lambda *_: RandomSurvivalForest(100, random_state=0))
    elif with_peers:
        found["lasso"] = OnTable(lambda _, folds: LassoCV(cv=folds, alphas=30, eps=0.01))
        found["random forest"] = OnTable(lambda *_: RandomForestRegressor(max_features=1 / 3))
        found["himalaya"] = OnTable(multiple_kernel_ridge)
    return found


def measure(X, outcomes, model):
    from sksurv.metrics import concordance_index_censored
    from sksurv.util import Surv

    is_survival, groups = "event" in outcomes, outcomes.get("patient")
    y = outcomes.iloc[:, 0].to_numpy()
    y = Surv.from_arrays(outcomes["event"] == 1, y) if is_survival else y
    predicted, covered, scores, seconds = np.zeros(len(y)), np.full(len(y), np.nan), [], []
    for fold in np.unique(outcomes["fold"]):
        test = (outcomes["fold"] == fold).to_numpy()
        start = time.perf_counter()
        model.fit(X[~test], y[~test], groups=None if groups is None else groups[~test])
        predicted[test] = np.ravel(model.predict(X[test]))
        seconds.append(time.perf_counter() - start)
        if is_survival:
            truth = y[test]["event"], y[test]["time"]
            scores.append(concordance_index_censored(*truth, predicted[test])[0])
        else:
            scores.append(r2_score(y[test], predicted[test]))
        if hasattr(model, "predict_interval"):
            low, high = model.predict_interval(X[test], 0.9).T
            covered[test] = (low <= y[test]) & (y[test] <= high)
    found = {"C" if is_survival else "R2": np.mean(scores), "deviation": np.std(scores)}
    if not is_survival:
        found |= {"pooled R2": r2_score(y, predicted), "90% cover": covered.mean()}
    return found | {"seconds": np.mean(seconds)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cohorts", nargs="+")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for cohort in options.cohorts:
        X, outcomes = read(options.folder / cohort)
        models = methods("event" in outcomes, not options.no_peers)
        measure(X[:80], outcomes[:80].assign(fold=np.arange(80) % 2), models["MKL"])  # compiles
        with threadpool_limits(1):
            table = pd.DataFrame({name: measure(X, outcomes, m) for name, m in models.items()})
        print(f"\n{cohort}: {X}\n{table.T.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
