"""Measure the false share, the power and the cost of `FeatureSelector` at fdr=0.1.

    python benchmarks/selecting.py DATA [--parts madelon additive interacting shuffled cost]
    python benchmarks/selecting.py DATA --parts outcomes --cohort kidney

Labels are planted in real, correlated genes. The peer is stability selection (Meinshausen and
Buehlmann, 2010): lasso paths on 50 halves of the rows, cut at the size that bounds the expected
false selections by 1, and the genes that are in 60% of them.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import zscore
from sklearn.linear_model import lars_path

from taxokern import FeatureSelector, MKLClassifierCV, Views

PARTS = ["madelon", "additive", "interacting", "shuffled", "cost", "outcomes"]
TASKS = ["classes", "regression", "survival"]
MADELON = "29 49 65 106 129 154 242 282 319 337 339 379 434 443 452 454 456 473 476 494"
CLOSE = 0.7  # the correlation from which a gene counts as a planted one


def select(X, y, seed=0):
    return FeatureSelector(random_state=seed, n_jobs=1).fit(X, y).get_support()


def stable_lasso(X, y, seed, threshold=0.6, n_halves=50):
    rng, counts = np.random.default_rng(seed), np.zeros(X.shape[1])
    size = int(np.sqrt((2 * threshold - 1) * X.shape[1]))
    for _ in range(n_halves):
        rows = rng.permutation(len(X))[: len(X) // 2]
        half, target = X[rows] - X[rows].mean(axis=0), y[rows] - y[rows].mean()
        counts[lars_path(half, target, method="lasso", max_iter=size)[1]] += 1
    return counts >= threshold * n_halves


def plant(X, kind, rng):
    """Return labels from 10 genes that add up, or from 4 that do and 2 pairs that multiply."""
    genes = rng.choice(X.shape[1], 10 if kind == "additive" else 8, replace=False)
    z = X[:, genes] * rng.choice([-1, 1], len(genes))
    logit = z.sum(axis=1)
    if kind == "interacting":
        logit = z[:, :4].sum(axis=1) + 1.5 * (z[:, 4] * z[:, 5] + z[:, 6] * z[:, 7])
    return (logit - np.median(logit) + rng.logistic(size=len(X)) > 0).astype(int), genes


def planted(X, kind, seeds):
    rows = []
    for seed in seeds:
        y, genes = plant(X, kind, np.random.default_rng(seed))
        close = np.abs(X[:, genes].T @ X) / len(X) >= CLOSE
        for method in (select, stable_lasso):
            chosen = method(X, y, seed)
            false = (chosen & ~close.any(axis=0)).sum() / max(chosen.sum(), 1)
            power = chosen[genes].mean(), (close & chosen).any(axis=1).mean()
            rows.append((method.__name__, chosen.sum(), false, *power))
    columns = [kind, "selected", "false share", "power", "power with correlates"]
    print(pd.DataFrame(rows, columns=columns).groupby(kind).mean().round(3), flush=True)


def outcome(task, signal, rng):
    if task == "classes":
        return signal - np.median(signal) + rng.logistic(size=len(signal)) > 0
    if task == "regression":
        return signal + 1.5 * rng.standard_t(5, len(signal))
    time, end = rng.exponential(np.exp(-0.7 * signal)), rng.exponential(1, len(signal))
    return pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})


def other_outcomes(X, seeds):
    """Plant 5 genes or none. The covariate is the genes' first component, so many follow it."""
    component = zscore(np.linalg.svd(X, full_matrices=False)[0][:, :1])
    covariate = zscore(component + np.random.default_rng(0).normal(0, 0.3, component.shape))
    views, rows = Views({"genes": X, "covariate": covariate}), []
    for task, adjust, n_genes, seed in product(TASKS, (None, "covariate"), (5, 0), seeds):
        if task == "classes" and not adjust:
            continue
        rng = np.random.default_rng(seed)
        genes = rng.choice(X.shape[1], n_genes, replace=False)
        signal = X[:, genes] @ rng.choice([-1, 1], n_genes) + 1.5 * covariate[:, 0] * bool(adjust)
        selector = FeatureSelector(adjust=adjust, random_state=seed, n_jobs=1)
        selector.fit(views if adjust else X, outcome(task, signal, rng))
        chosen = selector.get_support()[: X.shape[1]]
        close = (np.abs(X[:, genes].T @ X) / len(X) >= CLOSE).any(axis=0)
        false = (chosen & ~close).sum() / max(chosen.sum(), 1)
        power = chosen[genes].mean() if n_genes else np.nan
        rows.append((task, bool(adjust), n_genes, chosen.sum(), false, power))
    columns = ["task", "adjusted", "planted", "selected", "false share", "power"]
    print(pd.DataFrame(rows, columns=columns).groupby(columns[:3]).mean().round(3), flush=True)


def cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def run(folder, cohort, parts, seeds):
    rna = pd.read_csv(folder / "omics" / cohort / "rna.csv.gz", index_col=0).iloc[:900]
    X = zscore(rna.loc[:, rna.std() > 0].to_numpy()[:, :1500])
    print(f"{cohort}: {X.shape}")
    if "madelon" in parts:
        table = pd.read_csv(next((folder / "tables").glob("madelon.*")))
        y = table.pop("label")
        chosen, true = {*table.columns[select(table, y)]}, {f"x{j}" for j in MADELON.split()}
        print(f"madelon: {len(chosen & true)} of 20, and {len(chosen - true)} others", flush=True)
    for kind in ("additive", "interacting"):
        if kind in parts:
            planted(X, kind, seeds)
    if "outcomes" in parts:
        other_outcomes(X[:, :500], seeds)
    y = plant(X, "interacting", np.random.default_rng(seeds[0]))[0]
    if "shuffled" in parts:
        sizes = [select(X, np.random.default_rng(s).permutation(y), s).sum().item() for s in seeds]
        print(f"shuffled: selected {sizes}", flush=True)
    if "cost" in parts:
        fit = MKLClassifierCV(n_jobs=1).fit
        fit(X[:100], y[:100]), select(X[:100, :50], y[:100])  # loads the compiled code
        one_fit, selecting = cpu_seconds(fit, X, y), cpu_seconds(select, X, y)
        print(f"CPU time: fit {one_fit:.2f} s, select {selecting:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cohort", default="breast")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:-1])
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 10], metavar=("FROM", "TO"))
    arguments = parser.parse_args()
    run(arguments.data, arguments.cohort, arguments.parts, range(*arguments.seeds))
