"""The VEHICLE-20 study of Hwang, Grauman and Sha (2011), on any ImageNet-style folder.

Class folders are named by WordNet id or by noun. Images in train and test subfolders are pooled.
The visual words and 50 principal components are fitted once, on all images, without labels.
"""

import numpy as np
from _study import METHODS, command_line, compare, split
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from taxokern import ImageFeatures, Taxonomy
from taxokern.datasets import read_dataset

parser = command_line(__doc__, "holds a folder of images for each class")
parser.add_argument("--features", default="fast", help="as in ImageFeatures")
parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
args = parser.parse_args()

parts = [args.folder / name for name in ("train", "val", "test") if (args.folder / name).is_dir()]
images = read_dataset(parts or args.folder)
taxonomy = Taxonomy.from_wordnet(np.unique(images.y).tolist())
views = ImageFeatures(args.features).fit_transform(images.X)
rooted = [normalize(block.astype(np.float32), "l1") ** 0.5 for block in views.blocks.values()]
dense = [block if isinstance(block, np.ndarray) else block.toarray() for block in rooted]
X = PCA(50, random_state=0).fit_transform(np.hstack(dense))

print(f"## {len(X)} images, {len(taxonomy.leaves)} classes\n")
compare(taxonomy, (split(X, images.y, seed) for seed in range(args.splits)), args.methods)
