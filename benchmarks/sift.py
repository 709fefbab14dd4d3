"""Compare dense_sift with VLFeat and OpenCV: agreement, and time per descriptor on one thread.

Usage: python benchmarks/sift.py VOC_FOLDER [--images 50]

Needs VLFeat's C library (Debian: libvlfeat1). All three describe the same 16 px patches, 6 px
apart, in photos resized to 500 x 375. Patches whose descriptor is 0 are left out of the cosines.
"""

import argparse
import ctypes
import ctypes.util
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from taxokern.features import dense_sift

STEP = 6
BIN_SIZE = 4
SHAPE = (375, 500)
REPEATS = 3
OPENCV_SIGMA = 1.6  # OpenCV smooths to this scale first, taking the photo to be at 0.5


class VLFeatFilter(ctypes.Structure):
    """The first fields of VlDsiftFilter. The library does not export its inline accessors."""

    _fields_ = (
        ("size_steps_bounds", ctypes.c_int * 8),
        ("geometry", ctypes.c_int * 5),
        ("flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("n_frames", ctypes.c_int),
        ("length", ctypes.c_int),
        ("frames", ctypes.c_void_p),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


def vlfeat_sift(flat_window):
    """Return a function that computes a photo's descriptors, reusing one filter."""
    library = ctypes.CDLL(ctypes.util.find_library("vl") or sys.exit("Install VLFeat first."))
    library.vl_dsift_new_basic.restype = ctypes.POINTER(VLFeatFilter)
    handle = library.vl_dsift_new_basic(*SHAPE[::-1], STEP, BIN_SIZE)
    state = handle.contents
    state.flat_window = flat_window

    def describe(grey):
        library.vl_dsift_process(handle, np.float32(grey).ctypes)
        return np.ctypeslib.as_array(state.descriptors, (state.n_frames, state.length))

    return describe


def opencv_sift(positions):
    # OpenCV's spatial bins are 1.5 keypoint sizes wide.
    keypoints = [cv2.KeyPoint(x, y, BIN_SIZE / 1.5, 0) for x, y in positions.tolist()]
    sift = cv2.SIFT_create(sigma=OPENCV_SIGMA)
    return lambda grey: sift.compute(grey, keypoints)[1]


def ours(grey):
    return dense_sift(grey, STEP, bin_size=BIN_SIZE)[1]


def ours_as_opencv(grey):
    """Compute our descriptors with OpenCV's smoothing and its reversed order of orientations."""
    smooth = cv2.GaussianBlur(np.float32(grey), (0, 0), (OPENCV_SIGMA**2 - 0.5**2) ** 0.5)
    return ours(smooth).reshape(-1, 16, 8)[..., -np.arange(8)].reshape(-1, 128)


def mean_cosine(first, second, photos):
    cosines = []
    for grey in photos:
        a, b = first(grey), second(grey)
        lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        cosines.append((a * b).sum(axis=1)[lengths > 0] / lengths[lengths > 0])
    return np.concatenate(cosines).mean()


def seconds_per_photo(describe, photos):
    start = time.perf_counter()
    for grey in photos:
        describe(grey)
    return (time.perf_counter() - start) / len(photos)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("voc", type=Path, help="a PASCAL VOC folder")
    parser.add_argument("--images", type=int, default=50)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    paths = sorted((args.voc / "JPEGImages").glob("*.jpg"))[: args.images]
    photos = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths)
    photos = [cv2.resize(grey, SHAPE[::-1], interpolation=cv2.INTER_CUBIC) for grey in photos]
    positions = dense_sift(photos[0], STEP, bin_size=BIN_SIZE)[0]
    flat, gaussian, opencv = vlfeat_sift(True), vlfeat_sift(False), opencv_sift(positions)

    print(f"{len(photos)} photos, {len(positions)} descriptors each")
    for name, first, second in (
        ("VLFeat, flat window", ours, flat),
        ("VLFeat, Gaussian window", ours, gaussian),
        ("OpenCV, equal smoothing", ours_as_opencv, opencv),
    ):
        print(f"mean cosine with {name:24} {mean_cosine(first, second, photos):.4f}")
    timed = {"taxokern": ours, "OpenCV": opencv, "VLFeat, flat window": flat}
    rounds = [[seconds_per_photo(f, photos) for f in timed.values()] for _ in range(REPEATS)]
    best = np.min(rounds, axis=0)
    for name, seconds in zip(timed, best, strict=True):
        print(
            f"{name:20} {1e3 * seconds:5.1f} ms per photo, "
            f"{1e6 * seconds / len(positions):5.2f} us per descriptor, {seconds / best[0]:4.1f} x"
        )


if __name__ == "__main__":
    main()
