"""Figures 3 and 4 of Binder et al. (2012): a class's top images and weights, for each p.

The figures contain the data set's photos, so check its licence before sharing them.
"""

import numpy as np
import pandas as pd
from _binder import AVERAGE, FIXED_P, command_line, extract, read, show
from matplotlib import pyplot
from PIL import Image, ImageOps

from taxokern import MKLClassifier
from taxokern.kernels._internal import ViewKernels
from taxokern.selection import MultilabelKFold, average_precision

METHODS = ("p = 1", "p = 4/3", AVERAGE)
SHOWN = 10
VERDICTS = {1: "right", 0: "wrong"}


def draw(panel, title, paths, labels, weights):
    """Draw a row of photos above the kernel weights."""
    panel.suptitle(title, parse_math=False)
    grid = panel.add_gridspec(2, SHOWN)
    for place, (path, label) in enumerate(zip(paths, labels, strict=True)):
        ax = panel.add_subplot(grid[0, place])
        with Image.open(path) as photo:
            ax.imshow(ImageOps.exif_transpose(photo).convert("RGB"))
        ax.set_title(VERDICTS.get(label, "unknown"), size=9)
        ax.set_axis_off()
    weights.plot.bar(ax=panel.add_subplot(grid[1, :]), ylabel="relative weight", fontsize=7)


def main():
    parser = command_line(__doc__)
    parser.add_argument("--concepts", nargs="+", default=["bottle", "cow"])
    parser.add_argument("--C", type=float, default=1.0, help="the SVM's C, used for every p")
    args = parser.parse_args()
    data = read(args)
    if unknown := set(args.concepts) - set(data.y):
        parser.error(
            f"No concept is called {sorted(unknown)}. Pick --concepts from {list(data.y)}."
        )
    X, Y = extract(data, args), data.y.to_numpy()
    train, test = next(MultilabelKFold(2, shuffle=True, random_state=0).split(Y, Y))
    kernels = ViewKernels(n_jobs=args.jobs)
    stack = kernels.fit_stack(X[train], Y[train])
    across = np.concatenate(list(kernels.stacks(X[test])))

    rows = {}
    for number, concept in enumerate(args.concepts, 1):
        labels = data.y[concept].to_numpy()
        known = train[~np.isnan(labels[train])]
        figure = pyplot.figure(figsize=(16, 4 * len(METHODS)), layout="constrained")
        for panel, method in zip(figure.subfigures(len(METHODS)), METHODS, strict=True):
            model = MKLClassifier(FIXED_P[method], C=args.C, views="precomputed", n_jobs=args.jobs)
            model.fit(stack, labels[train] == 1, sample_weight=np.isin(train, known))
            fitted, scores = model.decision_function(stack), model.decision_function(across)
            top = test[np.argsort(-scores)[:SHOWN]]
            weights = model.view_weights().iloc[0].set_axis(kernels.names_)
            draw(panel, f"{concept}, {method}", data.take(top).X, labels[top], weights)
            rows[concept, method] = {
                "training AP": 100
                * average_precision(labels[train], fitted, definition=data.ap_definition),
                "held-out AP": 100
                * average_precision(labels[test], scores, definition=data.ap_definition),
                "heaviest view": None if method == AVERAGE else weights.idxmax(),
                **(100 * weights.groupby(kernels.families_, sort=False).sum()),
                "labels of the best images": data.y.iloc[top]
                .sum()
                .astype(int)
                .nlargest(3)
                .to_dict(),
            }
        figure.savefig(args.output / f"concept-{number}.png")
    table = pd.DataFrame.from_dict(rows, "index").rename_axis(["concept", "method"])
    show(table, args.output / "concepts.csv")


if __name__ == "__main__":
    main()
