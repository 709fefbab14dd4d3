"""Images a second: ImageFeatures("fast") against OpenCV's dense SIFT with faiss.

Usage: python benchmarks/extraction.py VOC_FOLDER [--images 300] [--jobs 2]

The peer computes grey and opponent SIFT at one scale on a 6 px grid, and counts 4,000 words of
each under three tilings, in `jobs` processes. Ours computes all its views in `jobs` threads.
Both fit their codebooks first, which is timed apart.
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
SAMPLED_DESCRIPTORS = 160_000
ITERATIONS = 8

indexes = []


def peer_descriptors(path):
    """Positions as fractions of the image, and the grey and the opponent descriptors."""
    blue, green, red = cv2.split(cv2.imread(str(path)).astype(np.float32))
    channels = (
        (red + green + blue) / 3,
        (red - green + 255) / 2,
        (red + green + 510 - 2 * blue) / 4,
    )
    height, width = red.shape
    grid = [(x, y) for y in range(8, height - 8, STEP) for x in range(8, width - 8, STEP)]
    keypoints = [cv2.KeyPoint(x, y, KEYPOINT_SIZE, 0) for x, y in grid]
    sift = cv2.SIFT_create()
    parts = [sift.compute(channel.astype(np.uint8), keypoints)[1] for channel in channels]
    return np.array(grid) / (width, height), (parts[0], np.hstack(parts))


def peer_sample(path, count):
    positions, colour_sets = peer_descriptors(path)
    kept = np.random.default_rng(0).permutation(len(positions))[:count]
    return [descriptors[kept] for descriptors in colour_sets]


def peer_histograms(path):
    positions, colour_sets = peer_descriptors(path)
    histograms = []
    for index, descriptors in zip(indexes, colour_sets, strict=True):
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


def started_pool(jobs, codebooks=()):
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(jobs + 1)
    pool = context.Pool(jobs, start_worker, (codebooks, ready))
    ready.wait()
    return pool


def time_peer(paths, jobs):
    faiss.omp_set_num_threads(jobs)
    with started_pool(jobs) as pool:
        start = time.perf_counter()
        per_image = SAMPLED_DESCRIPTORS // len(paths)
        samples = pool.starmap(peer_sample, [(path, per_image) for path in paths])
        codebooks = []
        for parts in zip(*samples, strict=True):
            kmeans = faiss.Kmeans(parts[0].shape[1], WORDS, niter=ITERATIONS, seed=0)
            kmeans.train(np.vstack(parts))
            codebooks.append(kmeans.centroids)
        fitting = time.perf_counter() - start
    with started_pool(jobs, codebooks) as pool:
        start = time.perf_counter()
        pool.map(peer_histograms, paths, chunksize=4)
        return fitting, time.perf_counter() - start


def time_ours(paths, jobs):
    from taxokern import ImageFeatures  # here, so that the peer's processes do not load it

    features = ImageFeatures("fast", n_jobs=jobs)
    features.fit_transform(paths[:2])  # loads the compiled code
    start = time.perf_counter()
    features.fit(paths)
    fitted = time.perf_counter()
    features.transform(paths)
    return fitted - start, time.perf_counter() - fitted


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("voc", type=Path, help="a PASCAL VOC folder")
    parser.add_argument("--images", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    names = (args.voc / "ImageSets/Main/train.txt").read_text().split()[: args.images]
    paths = [args.voc / "JPEGImages" / f"{name}.jpg" for name in names]

    ours, peer = time_ours(paths, args.jobs), time_peer(paths, args.jobs)
    print(f"{len(paths)} images, {args.jobs} jobs")
    for name, (fitting, extraction) in (("taxokern", ours), ("OpenCV + faiss", peer)):
        print(f"{name:15} codebooks {fitting:6.1f} s, {len(paths) / extraction:6.1f} images/s")
    print(f"ratio           codebooks {peer[0] / ours[0]:6.1f} x, {peer[1] / ours[1]:6.1f} x")


if __name__ == "__main__":
    main()
