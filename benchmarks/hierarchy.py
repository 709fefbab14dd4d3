"""Compare the default model, given a taxonomy, with logistic regression at its best C.

    python benchmarks/hierarchy.py awa DATA/awa
    python benchmarks/hierarchy.py photos DATA/imagenet-animals [--novelty]

AwA trains on 4,000 random rows and tests on 6,000 others. A folder of photos, with WordNet names,
is pooled and split 70/30 at random, with dinov2 features. `--novelty` holds 12 classes out of
training. Logistic regression's C is picked on the test rows, which favours it.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from taxokern import ImageFeatures, MKLClassifierCV, Taxonomy
from taxokern.datasets import read_dataset
from taxokern.selection import calibration_error

PEER_CS = np.logspace(-1.5, 1.5, 7)
TARGETS = (0.9, 0.95)


def awa(folder):
    data = read_dataset([folder / "views.npz"])
    sizes = {"train_size": 4000, "test_size": 6000}
    return data.X, data.y, Taxonomy.read(folder / "taxonomy.csv"), sizes


def photos(folder):
    data = read_dataset([folder / "train", folder / "test"])
    X = ImageFeatures("dinov2").fit_transform(data.X)
    return X, data.y, Taxonomy.from_wordnet(np.unique(data.y).tolist()), {"test_size": 0.3}


def linear_probe(X, y, X_test, y_test):
    """Return test probabilities, with each view centred and scaled to the same total variance."""
    train, test = [], []
    for name in X.names:
        block = X[name].astype(np.float32)
        mean, spread = block.mean(axis=0), np.sqrt(block.var(axis=0).sum())
        train.append((block - mean) / spread)
        test.append((X_test[name] - mean) / spread)
    train, test = np.hstack(train), np.hstack(test)
    peer, tried = LogisticRegression(max_iter=1000, warm_start=True), []
    for C in PEER_CS:
        tried.append(peer.set_params(C=C).fit(train, y).predict_proba(test))
    return max(tried, key=lambda p: np.mean(peer.classes_[p.argmax(axis=1)] == y_test))


def right_and_depth(tree, answers, truth):
    paths = {node: (*tree.ancestors(node), node) for node in tree.nodes}
    right = [answer in paths[label] for answer, label in zip(answers, truth, strict=True)]
    return np.mean(right), np.mean([len(paths[answer]) - 1 for answer in answers])


def flat_depth(tree, answers, truth, accuracy):
    """Return the best mean depth of "leaf or root" answers at this accuracy, tuned on test rows."""
    order = np.argsort(-answers.leaf_probability.to_numpy())
    leaves = answers.leaf.to_numpy()[order]
    errors = np.cumsum(leaves != truth[order]) / len(truth)
    depth = np.cumsum([len(tree.ancestors(leaf)) for leaf in leaves]) / len(truth)
    return depth[errors <= 1 - accuracy].max(initial=0)


def compare(X, y, X_test, y_test, taxonomy, seed, metric):
    model = MKLClassifierCV(taxonomy=taxonomy, metric=metric, random_state=seed).fit(X, y)
    tree, peer = model.taxonomy_, linear_probe(X, y, X_test, y_test)
    predictions = {
        "probe": model.classes_[peer.argmax(axis=1)],
        "ours": model.predict(X_test),
        "ours, for similarity": model.decide(X_test, choose="similar").label.to_numpy(),
    }
    figures = {"blend": model.blend_}
    for name, labels in predictions.items():
        figures[f"{name}: accuracy"] = 100 * np.mean(labels == y_test)
        figures[f"{name}: similarity"] = 100 * tree.similarity(labels, y_test).mean()
    for name, probabilities in {"probe": peer, "ours": model.predict_proba(X_test)}.items():
        error = calibration_error(y_test, probabilities, labels=model.classes_)
        figures[f"{name}: calibration error"] = error
    for target in TARGETS:
        answers = model.decide(X_test, target_accuracy=target)
        accuracy, depth = right_and_depth(tree, answers.label, y_test)
        figures[f"target {target}: accuracy"] = 100 * accuracy
        figures[f"target {target}: depth"] = depth
        figures[f"target {target}: flat depth"] = flat_depth(tree, answers, y_test, accuracy)
    return figures


def novelty(X, y, X_test, y_test, taxonomy, seed, metric):
    unseen = np.random.default_rng(seed).choice(np.unique(y), 12, replace=False)
    kept, is_new = ~np.isin(y, unseen), np.isin(y_test, unseen)
    model = MKLClassifierCV(taxonomy=taxonomy, metric=metric, random_state=seed)
    model.fit(X[kept], y[kept])
    answers, peer = model.decide(X_test), linear_probe(X[kept], y[kept], X_test, y_test)
    return {
        "probe: AUROC": roc_auc_score(is_new, -peer.max(axis=1)),
        "ours: AUROC": roc_auc_score(is_new, answers.novelty),
        "unknown, of new classes": 100 * np.mean(answers.status[is_new] == "unknown"),
        "unknown, of known classes": 100 * np.mean(answers.status[~is_new] == "unknown"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["awa", "photos"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--novelty", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--metric", default="auto")
    arguments = parser.parse_args()
    X, y, taxonomy, sizes = {"awa": awa, "photos": photos}[arguments.kind](arguments.folder)
    study, results = novelty if arguments.novelty else compare, {}
    for seed in range(1, arguments.seeds + 1):  # seed 0 was used in development
        train, test = train_test_split(np.arange(len(y)), stratify=y, random_state=seed, **sizes)
        results[seed] = study(
            X[train], y[train], X[test], y[test], taxonomy, seed, arguments.metric
        )
        table = pd.DataFrame(results)
        print(table.assign(mean=table.mean(axis=1)).round(3), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
