"""Dense SIFT, a bag of visual words and a chi2 SVM, one step at a time.

    python examples/bag_of_words.py [FOLDER] [--words 200]

FOLDER holds a folder of images for each class. Without it, the script generates three noisy
textures. `ImageFeatures` and `MKLClassifierCV` do the same in two lines, and faster.
"""

import argparse

import numpy as np
from PIL import Image, ImageOps
from sklearn.cluster import MiniBatchKMeans
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from taxokern.datasets import read_dataset
from taxokern.features import dense_sift
from taxokern.kernels import chi2_distances

rng = np.random.default_rng(0)


def make_texture(kind):
    y, x = np.mgrid[:64, :64] * rng.uniform(0.3, 0.6) + rng.uniform(0, 7, (2, 1, 1))
    patterns = {"stripes": np.sin(x), "checks": np.sin(x) * np.sin(y), "twill": np.sin(x + y)}
    return patterns[kind] + rng.normal(0, 1, x.shape)


def read_grey(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.contain(ImageOps.exif_transpose(image).convert("F"), (160, 160)))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?")
parser.add_argument("--words", type=int, default=200)
args = parser.parse_args()

if args.folder:
    data = read_dataset(args.folder)
    images, y = map(read_grey, data.X), data.y
else:
    y = np.repeat(["stripes", "checks", "twill"], 40)
    images = map(make_texture, y)
train, test = train_test_split(np.arange(len(y)), random_state=0)

# 1. Describe the patches on a grid by their gradients.
descriptors = [dense_sift(image, step=6)[1] for image in images]
print(f"{len(y)} images; the first has {len(descriptors[0])} descriptors of 128 numbers")

# 2. Cluster the training images' descriptors. Each centre is a visual word.
sample = np.vstack([descriptors[row] for row in rng.permutation(train)[:200]])
codebook = MiniBatchKMeans(args.words, max_iter=5, random_state=0).fit(sample)

# 3. Count each image's words.
counts = np.array([np.bincount(codebook.predict(d), minlength=args.words) for d in descriptors])
histograms = counts / counts.sum(axis=1, keepdims=True)
print(f"An image uses {np.mean(np.count_nonzero(counts, axis=1)):.0f} of {args.words} words")

# 4. Turn the distances between histograms into a kernel, and train an SVM on it.
distances = chi2_distances(histograms, histograms[train])
kernel = np.exp(-distances / distances[train].mean())
svm = SVC(kernel="precomputed", C=10).fit(kernel[train], y[train])
print(f"Accuracy on {len(test)} held-out images: {svm.score(kernel[test], y[test]):.1%}")
