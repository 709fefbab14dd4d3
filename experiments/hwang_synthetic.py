"""Figure 1 of Hwang, Grauman and Sha (2011): four Gaussian classes under two superclasses.

The first two features tell the superclasses apart, and the last two their subclasses.
"""

import numpy as np
from _study import PAPER, command_line, interval, paper_trees, print_table, split

from taxokern import Taxonomy, TreeOfMetrics

MEANS = {"a": (2, 2, 2, 0), "b": (2, 2, 0, 2), "c": (0, 0, 2, 0), "d": (0, 0, 0, 2)}
ROWS_PER_CLASS = 2000
TAXONOMY = Taxonomy.from_edges([("root", "A"), ("root", "B"), *zip("AABB", MEANS, strict=True)])


def models(data):
    options = PAPER | {"n_neighbors": 3}
    yield "Euclidean", TreeOfMetrics(TAXONOMY, metric="euclidean", **options).fit(*data.train)
    yield from paper_trees(TAXONOMY, data, **options)
    for metric in "full", "diagonal":
        for optimization in "sequential", "joint":
            tree = TreeOfMetrics(TAXONOMY, sparsity=0.1, disjoint=0.1, metric=metric, **options)
            tree.set_params(optimization=optimization).fit(*data.train)
            yield f"Both weights 0.1, {metric}, {optimization}", tree


parser = command_line(__doc__, folder=None)
parser.add_argument("--noise", type=int, default=0, help="how many columns of noise to add")
args = parser.parse_args()

y = np.repeat(list(MEANS), ROWS_PER_CLASS)
centres = np.pad([MEANS[label] for label in y], [(0, 0), (0, args.noise)])
accuracies, diagonals = {}, {}
for seed in range(args.splits):
    data = split(np.random.default_rng(seed).normal(centres), y, seed)
    for name, tree in models(data):
        accuracies.setdefault(name, []).append(tree.score(*data.test))
        diagonals.setdefault(name, []).append([np.diag(tree.metrics_[n]) for n in ("root", "A")])


def format_diagonal(diagonal):
    """Format the weights, so that only an exact zero appears as 0."""
    return " ".join(f"{weight:.3f}" if weight else "0" for weight in diagonal)


print_table(
    ["Method", "Accuracy", "Mean diagonal at the root", "Mean diagonal at A"],
    [
        [name, interval(accuracies[name]), *map(format_diagonal, np.mean(runs, axis=0))]
        for name, runs in diagonals.items()
    ],
)
