"""Compile and distribute the training step."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.training.devices import DeviceSetup
from ssgan_tf.training.discriminator_pass import Measurements
from ssgan_tf.training.input_pipeline import Batch, InputPipeline
from ssgan_tf.training.memory_estimate import validate_step_fits_in_memory
from ssgan_tf.training.optimizer import all_reduce_sum
from ssgan_tf.training.state import TrainingState
from ssgan_tf.training.step import ReplicaStep

# Tracing Winograd's chunks takes time in proportion to the batch, so a batch above this is checked without them first.
_LARGE_BATCH_PIXEL_COUNT = 2**19
_compile_with_xla = functools.partial(tf.function, jit_compile=True, autograph=False)


class Trainer:
    """Owns the training state on `devices`, and takes steps on `images`. Call `close` after the last step."""

    def __init__(self, definition: ModelDefinition, devices: DeviceSetup, images: ImageSet) -> None:
        self.definition = definition
        self.devices = devices
        self.pipeline = InputPipeline(definition, images)
        with devices.strategy.scope():
            self.state = TrainingState(definition, devices.compute)
        self.run_replica_step = self._compile_replica_step()
        self.step_function = tf.function(self._run_distributed_step, autograph=False)
        self.iterator: Any = None

    def trace_step(self) -> tf.Graph:
        """Start the input at the state's current step, and trace, so that `run_step` measures only computation."""
        batch_size = self.definition.config.train.batch_size
        is_large = batch_size * self.definition.data_spec.resolution**2 >= _LARGE_BATCH_PIXEL_COUNT
        if self.devices.compute.use_winograd and is_large:
            validate_step_fits_in_memory(self.trace_direct_step(), batch_size)
        self.iterator = self.pipeline.create_iterator(self.devices.strategy, int(self.state.step.numpy()))
        graph = self.step_function.get_concrete_function(self.iterator).graph
        if not self.devices.on_gpu:
            validate_step_fits_in_memory(graph, batch_size)
        return graph

    def run_step(self) -> Measurements:
        """Take the next step, and return its global means. On a GPU it returns before the step has finished."""
        if self.iterator is None:
            self.trace_step()
        return self.step_function(self.iterator)

    def close(self) -> None:
        """Destroy the input iterator. At interpreter exit, that deadlocks if its prefetch thread is calling Python."""
        self.iterator = None

    def trace_direct_step(self) -> tf.Graph:
        """Return the graph of the step on one replica with direct convolutions, for analysis."""
        compute = dataclasses.replace(self.devices.compute, use_winograd=False)
        step = ReplicaStep(self.definition, TrainingState(self.definition, compute))
        batch_specs = self.pipeline.create_dataset(0).element_spec
        return tf.function(step.run, autograph=False).get_concrete_function(batch_specs).graph

    def _compile_replica_step(self) -> Callable[[Sequence[Batch]], Measurements]:
        replica_count = self.devices.replica_count
        if self.devices.use_xla and replica_count > 1:  # XLA cannot compile the synchronized batch norm.
            return ReplicaStep(self.definition, self.state, replica_count, _compile_with_xla).run
        run = ReplicaStep(self.definition, self.state, replica_count).run
        return _compile_with_xla(run) if self.devices.use_xla else run

    def _run_distributed_step(self, iterator: Any) -> Measurements:
        def run_on_replica(batches: Sequence[Batch]) -> Measurements:
            measurements = self.run_replica_step(batches)
            return dict(zip(measurements, all_reduce_sum(list(measurements.values())), strict=True))

        strategy = self.devices.strategy
        return strategy.experimental_local_results(strategy.run(run_on_replica, (next(iterator),)))[0]
