"""Table 1 of Hwang, Grauman and Sha (2011): the attributes that each node of AWA-ATTR selects."""

import pandas as pd
from _study import awa_attr, command_line, interval, print_table

from taxokern import Taxonomy, TreeOfMetrics

SHOWN = 8

args = command_line(__doc__, "holds views.npz, attributes.csv and taxonomy.csv").parse_args()
taxonomy = Taxonomy.read(args.folder / "taxonomy.csv")
trees = {0.0: [], 0.1: [], 1.0: []}
accuracies = {disjoint: [] for disjoint in trees}
for seed in range(args.splits):
    data = awa_attr(args.folder, seed)
    for disjoint, fitted in trees.items():
        tree = TreeOfMetrics(taxonomy, metric="diagonal", disjoint=disjoint, rule="paper")
        fitted.append(tree.fit(*data.train))
        accuracies[disjoint].append(tree.score(*data.test))

rows = []
for disjoint, fitted in trees.items():
    counts = pd.concat(tree.feature_overlap() for tree in fitted)
    overlap = counts["shared"].sum() / counts["selected"].sum()
    selected = counts["selected"].mean()
    rows.append([disjoint, f"{selected:.1f}", f"{overlap:.0%}", interval(accuracies[disjoint])])
print_table(["disjoint", "Attributes per node", "Shared with an ancestor", "Accuracy"], rows)

rows = []
for node in taxonomy.compact().internal_nodes:
    contributions = pd.concat([tree.selected_features(node) for tree in trees[0.1]], axis=1)
    largest = contributions.sum(axis=1).nlargest(SHOWN).index
    named = ", ".join(f"{name} ({contributions.loc[name].count()})" for name in largest)
    rows.append([node, ", ".join(taxonomy.compact().children(node)), named])
print_table(["Node", "Children", "Main attributes at disjoint=0.1 (splits that select it)"], rows)
