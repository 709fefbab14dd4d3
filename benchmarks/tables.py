"""Compare the default model with its peers on tables, in three folds.

    python benchmarks/tables.py DATA/tables [--methods auto none ...] [--tables madelon ...]
    python benchmarks/tables.py planted --methods auto none boosting

Each *.csv.gz has a column `label`, and its text becomes dummies. `planted` are two made-up tables:
one informative column among 5,000, and an XOR of two columns among 20 others. Every method is tuned
within the training folds. Times are CPU seconds on one thread.
"""

import argparse
import contextlib
import io
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from taxokern import MKLClassifierCV


def mkl(metric):
    return lambda X, y, new: MKLClassifierCV(metric=metric, n_jobs=1).fit(X, y).predict_proba(new)


def logistic(X, y, new):
    search = LogisticRegressionCV(Cs=np.logspace(-4, 3, 8), cv=3, scoring="neg_log_loss")
    return make_pipeline(StandardScaler(), search).fit(X, y).predict_proba(new)


def forest(X, y, new):
    """The number of candidate columns is chosen on the out-of-bag rows."""
    sizes = [min(int(factor * np.sqrt(X.shape[1])), X.shape[1]) for factor in (1, 3)]
    forests = [
        RandomForestClassifier(200, max_features=size, oob_score=True, random_state=0).fit(X, y)
        for size in sizes
    ]
    return min(forests, key=lambda f: log_loss(y, f.oob_decision_function_)).predict_proba(new)


def boosting(X, y, new):
    """The depth and the number of trees are chosen on a quarter of the rows."""
    inner, held_out, inner_y, truth = train_test_split(X, y, stratify=y, random_state=0)
    model = HistGradientBoostingClassifier(max_iter=150, max_bins=63, min_samples_leaf=5)
    losses = {}
    for depth in (2, 6):
        stages = (
            model.set_params(max_depth=depth).fit(inner, inner_y).staged_predict_proba(held_out)
        )
        losses |= {(depth, n): log_loss(truth, p) for n, p in enumerate(stages, 1)}
    depth, n_trees = min(losses, key=losses.get)
    return model.set_params(max_depth=depth, max_iter=n_trees).fit(X, y).predict_proba(new)


def xrfm(X, y, new):
    """Its default settings. It picks its iteration on a quarter of the rows."""
    from xrfm import xRFM

    scaler = StandardScaler().fit(X)
    X, new = (scaler.transform(rows).astype(np.float32) for rows in (X, new))
    inner, held_out, inner_y, truth = train_test_split(X, y, stratify=y, random_state=0)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model = xRFM(device="cpu", n_threads=1, random_state=0)
        if X.shape[1] > 1000:  # a full metric of that width takes minutes
            model.rfm_params["model"]["diag"] = True
        model.fit(inner, inner_y, held_out, truth)
        return model.predict_proba(new)


METHODS = {"auto": mkl("auto"), "none": mkl("none")} | {
    method.__name__: method for method in (logistic, forest, boosting, xrfm)
}


def planted():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(450, 5000)), np.arange(450) % 2
    X[:, 1234] += 2 * y
    yield "one-in-5000", X, y
    X = rng.normal(size=(600, 22))
    yield "xor", X, (X[:, 3] * X[:, 17] > 0).astype(int)


def read(folder):
    for path in sorted(folder.glob("*.csv.gz")):
        table = pd.read_csv(path)
        y = np.unique(table.pop("label"), return_inverse=True)[1]
        yield path.name.removesuffix(".csv.gz"), pd.get_dummies(table).to_numpy(float), y


def score(method, X, y):
    folds = []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=1).split(X, y):
        start = time.process_time()
        found = np.asarray(method(X[train], y[train], X[test]), float)
        found /= found.sum(axis=1, keepdims=True)
        accuracy = 100 * np.mean(found.argmax(axis=1) == y[test])
        folds.append((accuracy, log_loss(y[test], found), time.process_time() - start))
    return pd.Series(np.mean(folds, axis=0), ["accuracy", "log loss", "seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tables", nargs="+")
    arguments, results = parser.parse_args(), {}
    for name, X, y in planted() if arguments.folder.name == "planted" else read(arguments.folder):
        for method in arguments.methods if name in (arguments.tables or [name]) else ():
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                results[name, method] = score(METHODS[method], X, y)
            print(name, method, *results[name, method].round(3), flush=True)
    table = pd.DataFrame(results).T.unstack()
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
