"""Time the default `MKLClassifierCV` beside `LogisticRegressionCV`, and against the full grid.

    python benchmarks/whole_fit.py DATA/awa/views.npz [--rows 4000] [--seeds 0 1 2] [--full-grid]

All run on one thread, and are scored on 10,000 other rows. Logistic regression is timed on the
columns as they are stored and on standardised ones, on which it converges sooner.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from taxokern import MKLClassifierCV, Views


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--full-grid", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    arrays = np.load(options.path)
    X = Views({name: arrays[name].astype(np.float32) for name in arrays if arrays[name].ndim == 2})
    y, table = arrays["label"], X.to_table()
    models = {
        "logistic": (LogisticRegressionCV(cv=3), table),
        "logistic, standardised": (
            make_pipeline(StandardScaler(), LogisticRegressionCV(cv=3)),
            table,
        ),
        "MKL": (MKLClassifierCV(n_jobs=1), X),
    }
    if options.full_grid:
        models["MKL, full grid"] = MKLClassifierCV(full_grid=True, n_jobs=1), X
    for metric in "auto", "diagonal":  # compiles
        MKLClassifierCV(metric=metric).fit(X[:600], np.arange(600) % 3)

    lines = []
    for seed in options.seeds:
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [options.rows])
        for name, (model, rows) in models.items():
            with threadpool_limits(1):
                start = time.perf_counter()
                model.fit(rows[train], y[train])
                seconds = time.perf_counter() - start
            accuracy = 100 * model.score(rows[test[:10_000]], y[test[:10_000]])
            lines.append({"model": name, "seconds": seconds, "accuracy": accuracy})
            print(f"seed {seed}, {name}: {seconds:.1f} s, {accuracy:.2f}%", flush=True)
    print(pd.DataFrame(lines).groupby("model").mean().round(2))


if __name__ == "__main__":
    main()
