"""Detect mode collapse: samples that are much closer to each other than the training images are."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from ssgan_tf.data.class_distribution import ClassDistribution
from ssgan_tf.inference.sampler import Sampler
from ssgan_tf.runs.directory import RunDirectory

IMAGE_COUNT = 64
_SAMPLES_PER_LABEL = 8
_MIN_DISTANCE_RATIO = 0.05
# For a run that does not record the distance between its training images. Photos have 30 to 50.
_DEFAULT_TRAINING_DISTANCE = 20.0


def compute_neighbor_distance(images: np.ndarray) -> float:
    """Return the median RMS difference, in 8-bit levels, between each image and its nearest neighbor."""
    vectors = images.reshape(len(images), -1)
    distances = squareform(pdist(vectors)) / np.sqrt(vectors.shape[1])
    return float(np.median(np.sort(distances)[:, min(1, len(images) - 1)]))


def detect_collapse(run: RunDirectory, step: int, sampler: Sampler, classes: ClassDistribution | None) -> str | None:
    """Return a warning with the remedy if the generator of `sampler` has collapsed, else None."""
    labels = None
    if classes:  # Labels repeat, so that one image per class counts as a collapse.
        labels = classes.allocate_labels(IMAGE_COUNT // _SAMPLES_PER_LABEL).repeat(_SAMPLES_PER_LABEL)
    distance = compute_neighbor_distance(np.concatenate(list(sampler.iterate_batches(np.arange(IMAGE_COUNT), labels))))
    training_distance = run.read_metadata()["data"].get("neighbor_distance", _DEFAULT_TRAINING_DISTANCE)
    if distance >= _MIN_DISTANCE_RATIO * training_distance:
        return None
    remedy = "Start a new --run_dir with"
    if any(stored_step < step for stored_step in run.snapshots.list_steps()):
        remedy = (
            f"Find a step with a varied grid in {run.samples_directory}. Export it with --snapshot=STEP, or continue "
            f"from it in a new --run_dir with --init_from={run.path} --snapshot=STEP and"
        )
    return (
        f"The generator has collapsed at step {step}: each sample is within about {distance:.1f} levels of another. "
        f"{remedy} a lower --train.generator_rate. For a small data set, add --augment.color --augment.translation."
    )
