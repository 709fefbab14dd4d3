"""Splits, methods and tables for the studies of Hwang, Grauman and Sha (2011)."""

import argparse
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from taxokern import (
    LMNN,
    AttributeFeatures,
    MultiMetricLMNN,
    Taxonomy,
    TreeOfMetrics,
    TreeOfMetricsCV,
    Views,
)

METHODS = ("lmnn", "multi-metric", "tom", "defaults", "logistic")
PAPER = {"rule": "paper", "ridge": 0.0}


class Part(NamedTuple):
    X: Any
    y: np.ndarray


class Split(NamedTuple):
    train: Part
    validation: Part
    test: Part


def command_line(description: str | None, folder: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if folder:
        parser.add_argument("folder", type=Path, help=folder)
    parser.add_argument("--splits", type=int, default=5, help="how many random splits")
    return parser


def split(X: Any, y: np.ndarray, seed: int) -> Split:
    """Return a stratified 60/20/20 split."""
    train, rest = train_test_split(np.arange(len(y)), train_size=0.6, stratify=y, random_state=seed)
    validation, test = train_test_split(rest, train_size=0.5, stratify=y[rest], random_state=seed)
    return Split(*(Part(X[rows], y[rows]) for rows in (train, validation, test)))


def awa_pca(folder: Path, seed: int) -> Split:
    with np.load(folder / "pca50.npz") as arrays:
        return split(arrays["pca"].astype(np.float64), arrays["label"], seed)


def awa_attr(folder: Path, seed: int) -> Split:
    """Return a split of predicted attributes. The training part gets out-of-fold predictions."""
    with np.load(folder / "views.npz") as arrays:
        views = Views({name: arrays[name] for name in arrays if name != "label"})
        train, *others = split(views, arrays["label"], seed)
    attributes = AttributeFeatures(folder / "attributes.csv").set_output(transform="pandas")
    train = Part(attributes.fit_transform(*train), train.y)
    return Split(train, *(Part(attributes.transform(X), y) for X, y in others))


def paper_trees(taxonomy: Taxonomy, data: Split, **options: Any) -> Iterator[tuple[str, Any]]:
    """Fit the paper's three variants, choosing the penalties on the validation part."""
    options = PAPER | options
    held_out = {"X_val": data.validation.X, "y_val": data.validation.y}
    yield "ToM", TreeOfMetrics(taxonomy, sparsity=0, disjoint=0, **options).fit(*data.train)
    sparse = TreeOfMetricsCV(taxonomy, disjoints=[0], **options)
    yield "ToM + sparsity", sparse.fit(*data.train, **held_out)
    yield "ToM + disjoint", TreeOfMetricsCV(taxonomy, **options).fit(*data.train, **held_out)


def compare(taxonomy: Taxonomy, splits: Iterable[Split], methods: Collection[str]) -> None:
    """Print Table 2, and the per-node gains of Figure 2."""
    scores: dict[str, list[tuple[float, float]]] = {}
    nodes: dict[str, list[pd.Series]] = {}
    for data in splits:
        started, truth = time.process_time(), data.test.y
        for name, predicted, per_node in _methods(taxonomy, data, methods):
            result = np.mean(predicted == truth), np.mean(taxonomy.similarity(predicted, truth))
            scores.setdefault(name, []).append(result)
            if per_node is not None:
                nodes.setdefault(name, []).append(per_node["accuracy"])
            spent = time.process_time() - started
            print(f"{spent:4.0f} s  {name}: {result[0]:.2%} / {result[1]:.2%}", file=sys.stderr)
    print_table(
        ["Method", "Accuracy", "Semantic similarity"],
        [[name, *map(interval, np.transpose(results))] for name, results in scores.items()],
    )
    euclidean = pd.DataFrame(nodes.pop("Euclidean"))
    gains = {name: pd.DataFrame(runs) - euclidean for name, runs in nodes.items()}
    rows = [[node, *(f"{100 * g[node].mean():+.1f}" for g in gains.values())] for node in euclidean]
    means = ["Mean over nodes", *(interval(gain.mean(axis=1)) for gain in gains.values())]
    if gains:
        print_table(["Gain over Euclidean at", *gains], [*rows, means])


def _nearest_neighbours(taxonomy: Taxonomy, data: Split, project: Any) -> tuple[Any, Any]:
    """Return flat 3-NN predictions, and the accuracy of the paper's vote at each node."""
    train, test = project(data.train.X), project(data.test.X)
    flat, tree = (
        TreeOfMetrics(shape, metric="euclidean", rule="paper").fit(train, data.train.y)
        for shape in (None, taxonomy)
    )
    return flat.predict(test), tree.node_accuracy(test, data.test.y)


def _methods(
    taxonomy: Taxonomy, data: Split, methods: Collection[str]
) -> Iterator[tuple[str, np.ndarray, pd.DataFrame | None]]:
    """Yield each method's name, test predictions and, if the paper has it, per-node accuracy."""
    yield "Euclidean", *_nearest_neighbours(taxonomy, data, np.asarray)
    if "lmnn" in methods:
        yield "Global LMNN", *_nearest_neighbours(taxonomy, data, LMNN().fit(*data.train).transform)
    if "multi-metric" in methods:
        yield "Multi-metric LMNN", MultiMetricLMNN().fit(*data.train).predict(data.test.X), None
    if "tom" in methods:
        for name, tree in paper_trees(taxonomy, data):
            yield name, tree.predict(data.test.X), tree.node_accuracy(*data.test)
    if "defaults" in methods:
        tree = TreeOfMetrics(taxonomy, rule="paper").fit(*data.train)
        yield "Defaults, paper's rule", tree.predict(data.test.X), None
        yield "Defaults", tree.set_params(rule="soft").predict(data.test.X), None
    if "logistic" in methods:
        yield "Logistic regression", _logistic_regression(data), None


def _logistic_regression(data: Split) -> np.ndarray:
    unit = np.asarray(data.train.X).std()
    train, validation, test = (Part(X / unit, y) for X, y in data)
    models = [LogisticRegression(C=C, tol=1e-3, max_iter=1000).fit(*train) for C in (0.01, 0.1, 1)]
    return max(models, key=lambda model: model.score(*validation)).predict(test.X)


def interval(fractions: Any) -> str:
    """Format the mean in percent, with the half-width of Student's 95% interval."""
    values = 100 * np.asarray(fractions)
    if len(values) < 2:
        return f"{values.mean():.2f}"
    return f"{values.mean():.2f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.2f}"


def print_table(header: list[str], rows: Iterable[list[Any]]) -> None:
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
