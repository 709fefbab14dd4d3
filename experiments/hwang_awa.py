"""Table 2 and Figure 2 of Hwang, Grauman and Sha (2011), on Animals with Attributes."""

from _study import METHODS, awa_attr, awa_pca, command_line, compare

from taxokern import Taxonomy

FEATURES = {"pca": awa_pca, "attr": awa_attr}

parser = command_line(__doc__, "holds pca50.npz, views.npz, attributes.csv and taxonomy.csv")
parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
args = parser.parse_args()

taxonomy = Taxonomy.read(args.folder / "taxonomy.csv")
for name in args.features:
    print(f"## AWA-{name.upper()}\n")
    splits = (FEATURES[name](args.folder, seed) for seed in range(args.splits))
    compare(taxonomy, splits, args.methods)
