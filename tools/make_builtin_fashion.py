"""Write ssgan_tf/data/builtin/fashion.npz from Fashion-MNIST's four idx files (Debian: dataset-fashion-mnist).

python tools/make_builtin_fashion.py /usr/share/datasets/fashion-mnist
"""

import gzip
import sys
from pathlib import Path

import numpy as np

CLASS_NAMES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]
TARGET = Path(__file__).resolve().parents[1] / "ssgan_tf" / "data" / "builtin" / "fashion.npz"


def read_split(directory: Path, stem: str, count_per_class: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first images of each class, in the files' own mixed order."""
    with gzip.open(directory / f"{stem}-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28, 1)
    with gzip.open(directory / f"{stem}-labels-idx1-ubyte.gz") as file:
        labels = np.frombuffer(file.read(), np.uint8, offset=8)
    indices = np.sort(np.concatenate([np.flatnonzero(labels == label)[:count_per_class] for label in range(10)]))
    return images[indices], labels[indices]


if __name__ == "__main__":
    images, labels = read_split(Path(sys.argv[1]), "train", 800)
    test_images, test_labels = read_split(Path(sys.argv[1]), "t10k", 200)
    np.savez_compressed(
        TARGET, images=images, labels=labels, test_images=test_images, test_labels=test_labels, class_names=CLASS_NAMES
    )
