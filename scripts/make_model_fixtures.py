"""Write a small model of each kind to tests/fixtures, with inputs and what each model answers.

    python scripts/make_model_fixtures.py

They hold the promise that a released model file loads and predicts alike in later versions. Run
this when a format version is released. It refuses to touch a folder that exists, and needs the
extra `deep`.

A new class needs no new folder. Add it to `estimators`, from which the tests of the schemas fit,
save and load one of each.
"""

import datetime
import math
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import taxokern as tk
from taxokern.features import FeatureSpec
from taxokern.model import KernelForest, Model
from taxokern.model._internal import NamedClassifier
from taxokern.model.format._values import FORMAT_VERSION
from taxokern.selection import MultilabelKFold

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
N_TRAIN, N_TEST = 48, 8
CLASSES = np.array(["cat", "dog", "car", "bus"])
SPECS = [
    FeatureSpec("BoW-S", "grey", ["1x1"], words=12, dimensions=8),
    FeatureSpec("BoW-C", "opponent", ["2x1"], words=20, codebook="forest"),
    FeatureSpec("HoG", "grey", ["1x1"]),
    FeatureSpec("HoC", "rgb", ["1x1", "2x1"], product=True),
]


def make_arrays(n_rows, rng):
    codes = np.arange(n_rows) % len(CLASSES)
    table = rng.normal(size=(n_rows, 4)) + 2.5 * np.eye(4)[codes]
    table[::5, 0] += 1
    counts = rng.poisson(0.5 + 3 * np.eye(4)[codes].repeat(3, axis=1)).astype(np.uint16)
    images = rng.integers(90, size=(n_rows, 32, 32, 3), dtype=np.uint8)
    for image, code in zip(images, codes, strict=True):
        image[:: 2 + code, :, code % 3] += 160
    return {"table": table, "counts": counts, "images": images}, codes


def input_for(name, arrays):
    """What the model called `name` is given."""
    if name in ("images", "precomputed"):
        return arrays[name]
    if name in ("lmnn", "multi-metric-lmnn", "tree"):
        return arrays["table"]
    if name == "named":
        return tk.Views({"siglip-pooled": arrays["table"]})
    if name.startswith("frame"):
        return pd.DataFrame(arrays["table"], columns=list("abcd"))
    counts = sparse.csr_array(arrays["counts"])
    if name.startswith("gaps"):
        table, rows = arrays["table"].copy(), np.arange(len(arrays["table"]))
        table[::7, 1] = np.nan
        return tk.Views(
            {"table": table, "left": counts[:, :6], "right": counts[:, 6:]},
            kernels={"left": "chi2", "right": "intersection"},
            products={"both": ["left", "right"]},
            families={"both": "counts"},
            absent={"left": rows % 5 == 0},
            columns={"table": list("abcd")},
        )
    return tk.Views(
        {"table": arrays["table"], "counts": counts, "words": counts},
        kernels={"counts": "chi2", "words": "linear"},
    )


def answers(name, model, arrays):
    """All that the model says about these inputs, as plain arrays."""
    if name == "backbone":  # its weights are not in the file
        (backbone,) = model.extractors_
        return {"views": backbone.views([None]).names, "fingerprint": [backbone.fingerprint()]}
    X = input_for(name, arrays)
    methods = ["predict", "predict_proba", "decision_function"]
    methods += ["predict_node_proba"] * (name in ("taxonomy", "multi-label", "tree", "forest"))
    methods += ["predict_interval", "predict_survival_function"]
    methods += ["transform"] * (name == "lmnn")
    found = {m: np.asarray(getattr(model, m)(X)) for m in methods if hasattr(model, m)}
    if name in ("taxonomy", "multi-label", "tree", "gaps", "gaps-tree"):
        decided = model.decide(X).select_dtypes(exclude="floating")
        found["decide"] = np.array(decided.to_numpy().tolist(), dtype=str)
    if name == "taxonomy":
        found["suspects"] = np.array(model.suspects()["item"].tolist(), dtype=str)
    return found


def plain_values():
    """One of each kind of value that a file can hold."""
    return [
        *(math.inf, (1, "é"), {2}, slice(1, None), range(3), b"\xff", np.float32(0.5)),
        *(Fraction(4, 3), Decimal("1.10"), Path("photos"), np.array(["a", None], dtype=object)),
        *(datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), pd.Timestamp("2020-01-02")),
        *(pd.Timedelta("1h"), pd.Interval(0, 1), pd.Period("2020Q1")),
    ]


def splitters():
    return [
        MultilabelKFold(2),
        selection.KFold(2, shuffle=True, random_state=np.random.RandomState(0)),
        *(selection.GroupKFold(2), selection.StratifiedKFold(2), selection.StratifiedGroupKFold(2)),
        *(selection.ShuffleSplit(2), selection.GroupShuffleSplit(2)),
        *(selection.StratifiedShuffleSplit(2), selection.TimeSeriesSplit(2)),
        *(selection.LeaveOneOut(), selection.LeaveOneGroupOut()),
        selection.PredefinedSplit(np.arange(N_TRAIN) % 2),
    ]


def estimators():
    tree = tk.Taxonomy.from_paths(["pet > cat", "pet > dog", "vehicle > car", "vehicle > bus"])
    traits = {"fur": [1, 1, 0, 0], "loud": [0, 1, 0, 1], "large": [0, 0, 0, 1]}
    grid = {"ps": [4 / 3, math.inf], "Cs": [1]}
    features = tk.ImageFeatures(SPECS, cache=False)
    metadata = {"values": plain_values(), "splitters": splitters()}
    # A node with two parents, and a leaf without training rows.
    graph = tk.Taxonomy.from_edges(
        (parent, child)
        for parent, children in [
            ("all", "pet hunter car"),
            ("pet", "cat dog"),
            ("hunter", "cat owl"),
        ]
        for child in children.split()
    )
    attributes = tk.AttributeFeatures(pd.DataFrame(traits, CLASSES), missing="impute")
    annotated = tk.MKLClassifier(views={"left": ["a", "b"], "right": slice(2, 4)})
    annotated.note = "set by the user"
    return {
        "exact": tk.MKLClassifier(p=1),
        "landmarks": tk.MKLClassifierCV(**grid, landmarks=16),
        "extra-rows": Model(tk.MKLClassifierCV(**grid, landmarks=16)),
        "metrics": tk.MKLClassifierCV(**grid, metric={"table": "full", "words": "diagonal"}),
        "multi-label": tk.MKLClassifierCV(**grid),
        "precomputed": tk.MKLClassifierCV(**grid, views="precomputed"),
        "taxonomy": Model(tk.MKLClassifierCV(**grid), taxonomy=tree, metadata=metadata),
        "images": Model(tk.MKLClassifierCV(**grid), features=features),
        "attributes": make_pipeline(
            tk.AttributeFeatures(pd.DataFrame(traits, CLASSES)), tk.MKLClassifier()
        ),
        "tree": tk.TreeOfMetrics(tree),
        "tree-cv": tk.TreeOfMetricsCV(tree, sparsities=[0.03], disjoints=[0.1], metric="diagonal"),
        "lmnn": tk.LMNN(n_components=2),
        "multi-metric-lmnn": tk.MultiMetricLMNN(),
        "forest": KernelForest(tree, **grid),
        "named": NamedClassifier({"cat": "cat", "owl": "owl"}, tk.MKLClassifierCV(**grid)),
        "frame": annotated,
        "frame-selected": make_pipeline(tk.FeatureSelector(fdr=0.5), tk.MKLClassifier()),
        "frame-attributes": make_pipeline(
            clone(attributes).set_output(transform="pandas"),
            tk.MKLClassifierCV(**grid, views={"fur": ["fur"]}, cv=selection.ShuffleSplit(2)),
        ),
        "frame-lmnn": make_pipeline(tk.LMNN().set_output(transform="pandas"), tk.MultiMetricLMNN()),
        "frame-tree": tk.TreeOfMetrics(tree, rule="paper", metric="diagonal"),
        "frame-forest": KernelForest(**grid, landmarks=8),
        "gaps": Model(
            tk.MKLClassifierCV(**grid, missing="impute", background="bus", class_weight="balanced"),
            taxonomy=graph,
        ),
        "gaps-regression": tk.MKLRegressorCV(**grid, missing="impute", adjust="a"),
        "survival": tk.MKLSurvivalCV(**grid, metric="none"),
        "gaps-tree": Model(
            tk.TreeOfMetricsCV(sparsities=[0], disjoints=[0]), attributes=attributes, taxonomy=tree
        ),
    }


def fit_models():
    """Return the fitted `estimators` by name, and new inputs for them."""
    rng = np.random.default_rng(0)
    (train, codes), (test, _) = make_arrays(N_TRAIN, rng), make_arrays(N_TEST, rng)
    for arrays in train, test:
        products = arrays["table"] @ train["table"].T
        arrays["precomputed"] = np.dstack([products, (1 + products / 8) ** 2])
    indicators = pd.DataFrame({"pet": codes < 2, "loud": codes % 2}, dtype=float)
    indicators.iloc[:3, 1] = np.nan

    outcomes = {
        "multi-label": indicators,
        "gaps-regression": train["table"] @ np.arange(4.0),
        "survival": pd.DataFrame({"time": codes + rng.random(N_TRAIN), "event": codes < 3}),
    }

    models, made_up_texts = {}, np.array([[1, 0, 0, 0], [0, 0, 0, -1]]) / 20
    for name, estimator in estimators().items():
        y = outcomes.get(name, CLASSES[codes])
        with patch("taxokern.model._name_scores.embed_texts", return_value=made_up_texts):
            models[name] = estimator.fit(input_for(name, train), y)
    return models, test


def main(folder=FIXTURES / f"format-{FORMAT_VERSION}"):
    if folder.exists():
        raise SystemExit(f"{folder} exists, and the files of a released format must never change.")
    models, test = fit_models()
    models["backbone"] = tk.ImageFeatures("dinov2", cache=False).fit(test["images"])

    folder.mkdir()
    expected = {}
    for name, model in models.items():
        tk.save(model, folder / f"{name}.tk")
        expected |= {f"{name}.{key}": value for key, value in answers(name, model, test).items()}
    np.savez_compressed(folder / "inputs.npz", **test)
    np.savez_compressed(folder / "answers.npz", **expected)
    print(f"Wrote {sum(path.stat().st_size for path in folder.iterdir()):,} bytes to {folder}.")


if __name__ == "__main__":
    main()
