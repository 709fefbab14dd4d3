"""Check `view_needs` against models that were really fitted without each view and family.

    python benchmarks/needed.py DATA [--sets demo mfeat rosmap] [--rows 400] [--seeds 0 1]
    python benchmarks/needed.py DATA --sets awa --rows 4000

A model is fitted on a stratified sample of at most `--rows` rows, and at most half of them. Each
real refit chooses its metrics, p and C again. All are scored on the other rows. "Cost" is the CPU
time of measuring `view_needs`, over that of the whole fit.
"""

import argparse
import time
from importlib.resources import files
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import entropy
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from taxokern import MKLClassifierCV, Views
from taxokern.features import ImageFeatures
from taxokern.mkl.engine._needed import NeedsLearner


def demo(_):
    sample = np.load(files("taxokern.workflows") / "demo_data" / "fashion-mnist.npz")
    images = np.concatenate([sample["train"], sample["test"]], axis=1)
    y = np.repeat(sample["classes"], images.shape[1])
    return ImageFeatures().fit_transform(list(np.concatenate(images))), y


def mfeat(data):
    tables = {path.stem[6:]: pd.read_csv(path) for path in sorted(data.glob("mfeat/*.csv"))}
    blocks = {name: table.iloc[:, :-1].to_numpy(float) for name, table in tables.items()}
    return Views(blocks), tables["fac"].iloc[:, -1].to_numpy()


def rosmap(data):
    def read(name):
        return pd.read_csv(data / "omics" / "rosmap" / f"{name}.csv.gz", index_col=0)

    y = read("outcomes").diagnosis
    blocks = {name: read(name).loc[y.index].to_numpy() for name in ("mrna", "methylation", "mirna")}
    return Views(blocks), y.to_numpy(str)


def awa(data):
    arrays = np.load(data / "awa" / "views.npz")
    rows = np.random.default_rng(0).permutation(len(arrays["label"]))[:10_000]
    blocks = {name: arrays[name][rows] for name in arrays if arrays[name].ndim == 2}
    return Views({name: b.astype(np.float32) for name, b in blocks.items()}), arrays["label"][rows]


def fit_and_cost(model, X, y):
    """Fit, and return the fraction of the CPU time that went into `view_needs`."""
    spent = []

    def timed(method):
        def call(*arguments):
            start = time.process_time()
            result = method(*arguments)
            spent.append(time.process_time() - start)
            return result

        return call

    methods = {name: timed(getattr(NeedsLearner, name)) for name in ("hold_out", "finish")}
    with patch.multiple(NeedsLearner, **methods):
        start = time.process_time()
        model.fit(X, y)
        return sum(spent) / (time.process_time() - start)


def check(X, y, n_rows, seed):
    size = min(n_rows, len(y) // 2)
    train, test = train_test_split(
        np.arange(len(y)), train_size=size, stratify=y, random_state=seed
    )
    blind = entropy(np.unique(y[test], return_counts=True)[1])

    def loss(model, X):
        return log_loss(y[test], model.predict_proba(X[test])) / blind

    model = MKLClassifierCV(n_jobs=1).fit(X[train], y[train])  # this also loads the compiled code
    cost, table = fit_and_cost(model, X[train], y[train]), model.view_needs()
    real, whole = [], loss(model, X)
    for name, kind in table["kind"].items():
        owners = model.view_names_ if kind == "view" else model.view_families_
        rest = X.select([v for v, of in zip(model.view_names_, owners, strict=True) if of != name])
        refit = MKLClassifierCV(n_jobs=1)._fit_to_predict(rest[train], y[train], None)
        real.append(loss(refit, rest) - whole)
    table["real"] = real
    table["within"] = table["real"].between(table["low"], table["high"])
    print(f"{size} training rows, {len(test)} other rows, p = {model.p_[0]:.3g}, cost {cost:.0%}")
    print(table.round(3).to_string(), flush=True)
    return table


def main():
    sets = {read.__name__: read for read in (demo, mfeat, rosmap, awa)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=sets, default=list(sets)[:3])
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments, tables = parser.parse_args(), []
    for name in arguments.sets:
        X, y = sets[name](arguments.data)
        for seed in arguments.seeds:
            print(f"\n{name}, seed {seed}: ", end="")
            tables.append(check(X, y, arguments.rows, seed))
    found = pd.concat(tables)
    errors = found[["needed", "used"]].sub(found["real"], axis=0).abs().mean()
    print(f"\nWithin the interval: {found['within'].sum()} of {len(found)}")
    print(f"Mean error: needed {errors['needed']:.3f}, used {errors['used']:.3f}")


if __name__ == "__main__":
    main()
