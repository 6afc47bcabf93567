"""Score images against a reference set, under a protocol that is stored with every score."""

import functools
import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ssgan_tf.config.schema import EvalConfig
from ssgan_tf.data.class_distribution import ClassDistribution
from ssgan_tf.data.dataset import UNLABELED, ImageSet, PreparedDataset
from ssgan_tf.errors import UserError
from ssgan_tf.evaluation.extractors import load_extractor
from ssgan_tf.io.filesystem import get_cache_subdirectory, write_atomically
from ssgan_tf.io.images import resize_images
from ssgan_tf.metrics.distances import compute_frechet_distance, compute_inception_score, compute_kernel_distance
from ssgan_tf.metrics.neighbors import compute_neighbor_metrics
from ssgan_tf.runs.directory import DISTANCE_NAMES
from ssgan_tf.runtime.seeding import create_rng, sample_indices

MIN_IMAGE_COUNT = 10
BATCH_SIZE = 32
MAX_FEATURE_CACHE_BYTES = 2 << 30
# Increment this whenever an extractor's preprocessing changes.
_FEATURES_VERSION = 1


def sample_split(data: PreparedDataset, settings: EvalConfig, max_count: int) -> tuple[str, ImageSet]:
    """Return the name of the split that `settings` selects, and a random subset of at most `max_count` images."""
    split = data.resolve_split_name(settings.split)
    images = data.splits[split]
    if len(images) < MIN_IMAGE_COUNT:
        raise UserError(
            f"Scoring needs at least {MIN_IMAGE_COUNT} images, and the {split} split of {data.source} has "
            f"{len(images)}. Add images, choose another --eval.split, or train with --eval.extractor=none."
        )
    return split, images.subset(sample_indices(len(images), max_count, settings.seed))


class Scorer:
    """Scores images against `reference`. The constructor loads the extractor, so a missing one fails early.

    `training_classes` is given for a conditional model. Its samples follow the label distribution of the reference
    images if those all have one of the model's classes, and otherwise that of the training images.
    """

    def __init__(
        self, settings: EvalConfig, reference: PreparedDataset, training_classes: ClassDistribution | None = None
    ) -> None:
        self.settings = settings
        split, self.reference = sample_split(reference, settings, settings.reference_samples)
        self.extractor = load_extractor(settings)
        self.classes = training_classes and _match_classes(self.reference, reference.class_names, training_classes)
        self._reference_protocol: dict[str, Any] = {
            "extractor": settings.extractor,
            "weights": self.extractor.digest,
            "resolution": reference.resolution,
            "split": split,
            "reference": reference.fingerprints[split][:16],
            "reference_samples": len(self.reference),
            "seed": settings.seed,
        }

    def get_protocol(self, sample_count: int) -> dict[str, Any]:
        protocol = self._reference_protocol | {"samples": sample_count}
        if self.classes:
            protocol["labels"] = _compute_digest(self.classes.counts)[:16]
        return protocol

    def get_sample_inputs(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the seeds of the samples to score, and their labels if the model is conditional."""
        first_seed = create_rng(self.settings.seed, "evaluation").integers(2**62)
        labels = self.classes.allocate_labels(self.settings.samples) if self.classes else None
        return first_seed + np.arange(self.settings.samples), labels

    @functools.cached_property
    def reference_features(self) -> np.ndarray:
        path = (
            get_cache_subdirectory("features")
            / f"{_compute_digest([_FEATURES_VERSION, self._reference_protocol])[:32]}.npy"
        )
        with suppress(FileNotFoundError):
            features = np.load(path)
            path.touch()
            return features
        features = self.extractor.extract_features(
            self.reference.iterate_batches(BATCH_SIZE), len(self.reference)
        ).values
        with write_atomically(path) as temporary_path:
            np.save(temporary_path, features)
        _evict_least_recently_used(path.parent)
        return features

    def score_images(self, batches: Iterable[np.ndarray], image_count: int) -> dict[str, Any]:
        """Return each metric by name, and `protocol`. The images are resized to the resolution of the reference."""
        real_features = self.reference_features
        resolution = self._reference_protocol["resolution"]
        fake_features, logits = self.extractor.extract_features(
            (resize_images(batch, resolution) for batch in batches), image_count
        )
        rng = create_rng(self.settings.seed, "metrics")
        scores = {
            DISTANCE_NAMES[self.extractor.name]: compute_frechet_distance(fake_features, real_features),
            "kid": compute_kernel_distance(fake_features, real_features, rng),
        }
        scores |= compute_neighbor_metrics(real_features, fake_features)
        if logits is not None:
            name = "inception_score" if self.extractor.name == "inception" else f"is_{self.extractor.name}"
            scores[name] = compute_inception_score(logits[rng.permutation(image_count)])
        return scores | {"protocol": self.get_protocol(image_count)}


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _match_classes(images: ImageSet, class_names: list[str], training_classes: ClassDistribution) -> ClassDistribution:
    """Count the labels of `images` by class name. Return `training_classes` if any has no such class."""
    if (images.known_labels == UNLABELED).any():
        return training_classes
    classes = ClassDistribution.from_labels(class_names, images.known_labels)
    counts = {name: count for name, count in zip(classes.names, classes.counts, strict=True) if count}
    if not counts.keys() <= set(training_classes.names):
        return training_classes
    return training_classes._replace(counts=[counts.pop(name, 0) for name in training_classes.names])


def _evict_least_recently_used(directory: Path) -> None:
    total_bytes = 0
    with suppress(FileNotFoundError):  # Another process is evicting too.
        for path in sorted(directory.glob("[!.]*.npy"), key=lambda path: path.stat().st_mtime_ns, reverse=True):
            total_bytes += path.stat().st_size
            if total_bytes > MAX_FEATURE_CACHE_BYTES:
                path.unlink()


def format_scores(record: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in record.items() if isinstance(value, float))


def format_protocol(protocol: dict[str, Any]) -> str:
    return (
        "{extractor} features at {resolution} px, {samples:,} images against {reference_samples:,} of the {split} "
        "split, seed {seed}"
    ).format_map(protocol)
