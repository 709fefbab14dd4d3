"""Compare flat, global-metric and tree models on how bad their mistakes are.

    python examples/hierarchy.py [embeddings.csv --taxonomy edges.csv|wordnet]

The table, or .npz, has a column `label`. With "wordnet", the labels are WordNet ids or nouns.
Without a table, the script generates embeddings in which each branch has its own features.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from taxokern import LMNN, MKLClassifierCV, Taxonomy, TreeOfMetrics
from taxokern.datasets import read_dataset
from taxokern.selection import mistake_height, semantic_similarity

BRANCHES = {
    "animal": ["bird", "fish", "mammal"],
    "bird": ["crow", "gull", "owl"],
    "fish": ["cod", "eel", "pike"],
    "mammal": ["cat", "dog", "fox"],
}


def generate(n=450):
    tree = Taxonomy.from_edges((up, down) for up, below in BRANCHES.items() for down in below)
    rng, y = np.random.default_rng(0), np.resize(tree.leaves, n)
    signal = [[node in tree.path(leaf) for node in tree.nodes[1:]] for leaf in y]
    return np.hstack([rng.normal(2.2 * np.array(signal)), rng.normal(0, 2, (n, 8))]), y, tree


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("embeddings", nargs="?")
parser.add_argument("--taxonomy", default="wordnet")
args = parser.parse_args()

if args.embeddings:
    data = read_dataset(args.embeddings)
    X, y = data.X.to_table(), data.y
    from_wordnet = args.taxonomy == "wordnet"
    tree = Taxonomy.from_wordnet(np.unique(y)) if from_wordnet else Taxonomy.read(args.taxonomy)
else:
    X, y, tree = generate()
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)

models = {
    "Euclidean k-NN": KNeighborsClassifier(),
    "logistic regression": LogisticRegression(max_iter=1000),
    "LMNN": make_pipeline(LMNN(), KNeighborsClassifier()),
    "tree of metrics": TreeOfMetrics(tree),
    "MKL with the taxonomy": MKLClassifierCV(taxonomy=tree),
}
scores = {}
for name, model in models.items():
    predicted = model.fit(X_train, y_train).predict(X_test)
    scores[name] = {
        "accuracy": np.mean(predicted == y_test),
        "similarity": semantic_similarity(y_test, predicted, taxonomy=tree),
        "mistake height": mistake_height(y_test, predicted, taxonomy=tree),
    }
print(pd.DataFrame(scores).T.round(3).to_string(), end="\n\nThe tree of metrics, by node:\n")
print(models["tree of metrics"].node_accuracy(X_test, y_test).round(3).to_string())
