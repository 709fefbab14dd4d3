"""Measure images per second: ImageFeatures against OpenCV's dense SIFT with faiss.

Usage: python benchmarks/extraction.py VOC_FOLDER [--features fast|paper] [--images N] [--jobs 2]

The peer computes SIFT at one scale on a 6 px grid, once per channel, and counts 4,000 words per
colour set under three tilings, in `jobs` processes: the grey and opponent sets against `fast`, and
all five (the 15 BoW-S views) against `paper`. It searches every word in full dimension.
Ours computes all its views in `jobs` threads, without the cache. Fitting is not timed, so the
peer's words are just sampled descriptors: an exact search takes the same time for any words.
"""

import argparse
import multiprocessing
import time
from pathlib import Path

import cv2
import faiss
import numpy as np

STEP = 6
KEYPOINT_SIZE = 8 / 3  # OpenCV's spatial bins are 1.5 sizes wide, so this is the usual 16 px patch
WORDS = 4000
TILINGS = ((1, 1), (2, 2), (3, 1))
IMAGES = {"fast": 200, "paper": 60}
CHANNELS = {
    "grey": lambda r, g, b: (r + g + b) / 3,
    "R": lambda r, g, b: r,
    "G": lambda r, g, b: g,
    "B": lambda r, g, b: b,
    "r": lambda r, g, b: 255 * r / (r + g + b + 1),
    "g": lambda r, g, b: 255 * g / (r + g + b + 1),
    "b": lambda r, g, b: 255 * b / (r + g + b + 1),
    "O1": lambda r, g, b: (r - g + 255) / 2,
    "O2": lambda r, g, b: (r + g + 510 - 2 * b) / 4,
    "o1": lambda r, g, b: 127.5 * (1 + (r - g) / (r + g + b + 1)),
    "o2": lambda r, g, b: 85 * (2 + (r + g - 2 * b) / (r + g + b + 1)),
}
COLOUR_SETS = {"fast": [["grey"], ["grey", "O1", "O2"]]}
COLOUR_SETS["paper"] = [
    *COLOUR_SETS["fast"],
    ["R", "G", "B"],
    ["r", "g", "b"],
    ["grey", "o1", "o2"],
]

indexes = []


def peer_descriptors(path, colour_sets):
    """Return positions as fractions of the image, and the descriptors of each colour set."""
    blue, green, red = cv2.split(cv2.imread(str(path)).astype(np.float32))
    height, width = red.shape
    grid = [(x, y) for y in range(8, height - 8, STEP) for x in range(8, width - 8, STEP)]
    keypoints = [cv2.KeyPoint(x, y, KEYPOINT_SIZE, 0) for x, y in grid]
    sift = cv2.SIFT_create()
    parts = {
        name: sift.compute(CHANNELS[name](red, green, blue).astype(np.uint8), keypoints)[1]
        for name in set().union(*colour_sets)
    }
    joined = [np.hstack([parts[name] for name in names]) for names in colour_sets]
    return np.array(grid) / (width, height), joined


def peer_histograms(path, colour_sets):
    positions, joined = peer_descriptors(path, colour_sets)
    histograms = []
    for index, descriptors in zip(indexes, joined, strict=True):
        words = index.search(descriptors, 1)[1].ravel()
        for rows, columns in TILINGS:
            x, y = (positions * (columns, rows)).astype(int).T
            bins = (y * columns + x) * WORDS + words
            histograms.append(np.bincount(bins, minlength=rows * columns * WORDS).astype(np.uint16))
    return histograms


def start_worker(codebooks, ready):
    cv2.setNumThreads(1)
    faiss.omp_set_num_threads(1)
    for words in codebooks:
        indexes.append(faiss.IndexFlatL2(words.shape[1]))
        indexes[-1].add(words)
    ready.wait()


def time_peer(paths, colour_sets, jobs):
    samples = [peer_descriptors(path, colour_sets)[1] for path in paths[:2]]
    rng = np.random.default_rng(0)
    codebooks = [rng.choice(np.vstack(parts), WORDS) for parts in zip(*samples, strict=True)]
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(jobs + 1)
    with context.Pool(jobs, start_worker, (codebooks, ready)) as pool:
        ready.wait()
        start = time.perf_counter()
        pool.starmap(peer_histograms, [(path, colour_sets) for path in paths], chunksize=1)
        return time.perf_counter() - start


def time_ours(paths, feature_set, jobs):
    from taxokern import ImageFeatures  # here, so that the peer's processes do not load it

    features = ImageFeatures(feature_set, cache=False, n_jobs=jobs).fit(paths)
    features.transform(paths[:2])  # loads the compiled code
    start = time.perf_counter()
    views = features.transform(paths)
    return time.perf_counter() - start, views


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("voc", type=Path, help="a PASCAL VOC folder")
    parser.add_argument("--features", choices=COLOUR_SETS, default="fast")
    parser.add_argument("--images", type=int)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    names = (args.voc / "ImageSets/Main/train.txt").read_text().split()
    names = names[: args.images or IMAGES[args.features]]
    paths = [args.voc / "JPEGImages" / f"{name}.jpg" for name in names]
    colour_sets = COLOUR_SETS[args.features]

    ours, views = time_ours(paths, args.features, args.jobs)
    peer = time_peer(paths, colour_sets, args.jobs)
    words = views["sift-grey-1x1"].shape[1]
    print(f"{len(paths)} images, {args.jobs} jobs, {words} of our words for grey SIFT")
    for name, n_views, seconds in (
        ("taxokern", len(views.view_names), ours),
        ("OpenCV + faiss", len(colour_sets) * len(TILINGS), peer),
    ):
        print(f"{name:15} {n_views:2} views {len(paths) / seconds:6.2f} images/s")
    print(f"ratio {peer / ours:.1f} x")


if __name__ == "__main__":
    main()
