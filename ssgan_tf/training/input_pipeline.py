"""The input of each update: uint8 images, latents and named noise, as a function of the seed and the update index."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ssgan_tf.components import Components, ModelDefinition
from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.ops.augment import AUGMENT_NOISE_SIZE
from ssgan_tf.runtime.seeding import create_rng

_ROLES = ("real", "fake", "generator")
# These are the columns of one random matrix, so a change to them would alter every stored run. Any other consumer
# has a stream of its own.
_SHARED_NOISE_SIZES = {"flip": 1, "penalty": 1} | {f"augment_{role}": AUGMENT_NOISE_SIZE for role in _ROLES}
# One call into Python reads the steps that fill about this many bytes.
_CHUNK_BYTES = 4 << 20


class Batch(NamedTuple):
    """One replica's input to one discriminator update. Generated images take the labels of the real ones.

    `noise` holds float32 [N, size] values in [0, 1), by the name of their consumer.
    """

    images: tf.Tensor
    labels: tf.Tensor | None
    latents: tf.Tensor
    noise: dict[str, tf.Tensor]


def _get_component_noise_sizes(components: Components) -> dict[str, int]:
    sizes = {name: regularizer.noise_size for name, regularizer in components.regularizers.items()}
    if components.pretext_task:
        sizes |= {f"pretext_{role}": components.pretext_task.noise_size for role in _ROLES}
    return {name: size for name, size in sizes.items() if size and name not in _SHARED_NOISE_SIZES}


class InputPipeline:
    """Epochs are concatenated, so every batch is full. Row i of a global batch goes to replica i mod replica_count."""

    def __init__(self, definition: ModelDefinition, images: ImageSet) -> None:
        self.config = definition.config
        self.images = images
        self.labels = images.labels if definition.data_spec.class_count else None
        self.latent_distribution = definition.components.architecture.latent_distribution
        self.component_noise_sizes = _get_component_noise_sizes(definition.components)
        self._get_epoch_order = functools.lru_cache(2)(
            lambda epoch: create_rng(self.config.seed, "order", epoch).permutation(len(images))
        )

    def get_indices(self, update_index: int) -> np.ndarray:
        """Return the image indices of a global batch."""
        batch_size = self.config.train.batch_size
        epochs, positions = np.divmod(update_index * batch_size + np.arange(batch_size), len(self.images))
        return np.concatenate(
            [self._get_epoch_order(epoch)[positions[epochs == epoch]] for epoch in range(epochs[0], epochs[-1] + 1)]
        )

    def read_arrays(self, update_index: int, replica_index: int = 0, replica_count: int = 1) -> tuple[np.ndarray, ...]:
        """Return one replica's images, labels, latents and concatenated noise."""
        batch_size = self.config.train.batch_size
        replica_slice = slice(replica_index, None, replica_count)
        indices = self.get_indices(update_index)[replica_slice]
        labels = np.zeros(len(indices)) if self.labels is None else self.labels[indices]
        rng = create_rng(self.config.seed, "noise", update_index)
        latent_shape = (batch_size, self.config.model.latent_size)
        if self.latent_distribution == "uniform":
            latents = 2 * rng.random(latent_shape, np.float32) - 1
        else:
            latents = rng.standard_normal(latent_shape, np.float32)
        noise = [rng.random((batch_size, sum(_SHARED_NOISE_SIZES.values())), np.float32)]
        for name, size in self.component_noise_sizes.items():
            noise.append(
                create_rng(self.config.seed, "noise", name, update_index).random((batch_size, size), np.float32)
            )
        return (
            self.images.take(indices),
            labels.astype(np.int64),
            latents[replica_slice],
            np.hstack(noise)[replica_slice],
        )

    def create_batch(self, images: tf.Tensor, labels: tf.Tensor, latents: tf.Tensor, noise: tf.Tensor) -> Batch:
        sizes = _SHARED_NOISE_SIZES | self.component_noise_sizes
        named_noise = dict(zip(sizes, tf.split(noise, list(sizes.values()), axis=1), strict=True))
        return Batch(images, None if self.labels is None else labels, latents, named_noise)

    def create_dataset(
        self, first_step: int, replica_indices: Sequence[int] = (0,), replica_count: int = 1
    ) -> tf.data.Dataset:
        """Yield, for each step and then each of `replica_indices`, one Batch for each discriminator update."""
        update_count = self.config.train.discriminator_updates
        example_arrays = self.read_arrays(0, 0, replica_count)
        step_bytes = sum(array.nbytes for array in example_arrays) * update_count * len(replica_indices)
        chunk_step_count = max(1, _CHUNK_BYTES // step_bytes)

        def read_chunk(start_step: np.ndarray) -> list[np.ndarray]:
            rows = [
                self.read_arrays(step * update_count + offset, replica_index, replica_count)
                for step in range(int(start_step), int(start_step) + chunk_step_count)
                for replica_index in replica_indices
                for offset in range(update_count)
            ]
            return [np.stack(column).reshape(-1, update_count, *column[0].shape) for column in zip(*rows, strict=True)]

        @tf.autograph.experimental.do_not_convert
        def load_chunk(start_step: tf.Tensor) -> tuple[tf.Tensor, ...]:
            dtypes = [tf.as_dtype(array.dtype) for array in example_arrays]
            columns = tf.numpy_function(read_chunk, [start_step], dtypes, stateful=False)
            shapes = [(None, update_count, *array.shape) for array in example_arrays]
            return tuple(map(tf.ensure_shape, columns, shapes, strict=True))

        @tf.autograph.experimental.do_not_convert
        def split_updates(*columns: tf.Tensor) -> tuple[Batch, ...]:
            return tuple(self.create_batch(*(column[offset] for column in columns)) for offset in range(update_count))

        chunks = tf.data.Dataset.counter(first_step, chunk_step_count).map(load_chunk).prefetch(1)
        return chunks.unbatch().map(split_updates).prefetch(2)

    def create_iterator(self, strategy: tf.distribute.Strategy, first_step: int) -> Any:
        """Return an iterator that places each replica's batches on its device. A worker reads only its own rows."""

        def create_worker_dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
            local_count = context.num_replicas_in_sync // context.num_input_pipelines
            first_index = context.input_pipeline_id * local_count
            return self.create_dataset(
                first_step, range(first_index, first_index + local_count), context.num_replicas_in_sync
            )

        return iter(strategy.distribute_datasets_from_function(create_worker_dataset))
