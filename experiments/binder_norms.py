"""Tables 2, 4 and 7 of Binder et al. (2012): every p, and p per class, over repeated 50/50 splits.

The tables go into a subfolder named after the set of kernels, where binder_tables.py reads them.
All sets get the same splits, and a shorter run gets the first splits of a longer one.
"""

from collections import defaultdict

from _binder import FIXED_P, PER_CLASS, TEST_SIZE, command_line, extract, read, regroup

from taxokern.evaluation import compare
from taxokern.report import plot_comparison


def sift_alone(X):
    return X.select([view for view in X.view_names if X.families.get(view) == "BoW-S"])


def sift_folded(X):
    """Multiply the tilings of each SIFT codebook into one kernel, which leaves 22 of the 32."""
    views = defaultdict(list)
    for view in X.view_names:
        views[view.rpartition("-")[0] if X.families.get(view) == "BoW-S" else view].append(view)
    return regroup(X, views)


KERNEL_SETS = {"all": lambda X: X, "sift-alone": sift_alone, "sift-folded": sift_folded}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--kernels", choices=KERNEL_SETS, default="all", help="the set of kernels")
    parser.add_argument("--splits", type=int, default=20, help="how many random splits")
    args = parser.parse_args()
    data = read(args)
    result = compare(
        KERNEL_SETS[args.kernels](extract(data, args)),
        data.y,
        methods=[*FIXED_P, PER_CLASS],
        full_grid=True,
        n_splits=args.splits,
        test_size=TEST_SIZE,
        ap_definition=data.ap_definition,
        n_jobs=args.jobs,
    )
    folder = args.output / args.kernels
    folder.mkdir(exist_ok=True)
    for name, table in result.tables().items():
        table.to_csv(folder / f"{name}.csv", index=False)
    plot_comparison(result, gain=True).figure.savefig(folder / "gains.png")
    print(result, *result.verdicts, sep="\n")


if __name__ == "__main__":
    main()
