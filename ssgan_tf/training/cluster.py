"""Collective operations for multi-worker training. With one worker, no communication occurs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from ssgan_tf.errors import SsganError
from ssgan_tf.training.rendezvous import create_lost_contact_error

# TensorFlow raises InternalError both for a failed peer and for local faults such as a failed kernel launch.
_PEER_FAILURE_PHRASES = ("collective ops is aborted", "coordination service", "coordination_service", "grpc")


class Cluster:
    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        self.is_single_worker = not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        self.is_chief = self.is_single_worker or strategy.extended.should_checkpoint

        @tf.function(autograph=False)
        def all_gather(values: tf.Tensor) -> tf.Tensor:
            return strategy.gather(strategy.run(lambda: tf.identity(values[None])), axis=0)

        self._all_gather = all_gather

    def all_reduce_max(self, *values: int) -> list[int]:
        """Return the maximum of each value over the workers."""
        if self.is_single_worker:
            return list(values)
        return self._all_gather(tf.constant(np.array(values, np.int64))).numpy().max(0).tolist()

    def broadcast_from_chief(self, variables: Mapping[str, tf.Variable]) -> None:
        """Assign the chief's values on every worker, so that only the chief needs the run directory."""
        if self.is_single_worker:
            return
        for variable in variables.values():
            with self.strategy.scope():  # The strategy initializes a new variable with the chief's value.
                chief_variable = tf.Variable(np.asarray(variable.numpy()))
            variable.assign(chief_variable.numpy())

    @contextmanager
    def translate_collective_errors(self) -> Iterator[None]:
        """Report the failure of a collective as one message."""
        try:
            yield
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
            if self.is_single_worker:
                raise
            raise create_lost_contact_error(type(error).__name__) from None
        except tf.errors.InternalError as error:
            if self.is_single_worker:
                raise
            if any(phrase in error.message.lower() for phrase in _PEER_FAILURE_PHRASES):
                raise create_lost_contact_error(type(error).__name__) from None
            raise SsganError(f"TensorFlow raised InternalError on this worker: {error.message}") from None
