"""Cut the demo's sample out of Fashion-MNIST.

    apt-get install dataset-fashion-mnist
    python scripts/make_demo_data.py /usr/share/datasets/fashion-mnist

The sample is the first images of each class in the published training and test sets.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

CLASSES = [
    "t-shirt", "trouser", "pullover", "dress", "coat",
    "sandal", "shirt", "sneaker", "bag", "ankle-boot",
]  # fmt: skip
TARGET = Path(__file__).parents[1] / "src/taxokern/workflows/demo_data/fashion-mnist.npz"


def first_images(folder, prefix, per_class):
    """The first images of each class, shaped (classes, per_class, 28, 28)."""
    with gzip.open(folder / f"{prefix}-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28)
    with gzip.open(folder / f"{prefix}-labels-idx1-ubyte.gz") as file:
        labels = np.frombuffer(file.read(), np.uint8, offset=8)
    return np.stack([images[labels == code][:per_class] for code in range(len(CLASSES))])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="folder with the four idx .gz files")
    folder = parser.parse_args().folder
    np.savez_compressed(
        TARGET,
        classes=CLASSES,
        train=first_images(folder, "train", 100),
        test=first_images(folder, "t10k", 100),
    )
    print(f"{TARGET}: {TARGET.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
