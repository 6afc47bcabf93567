"""The eager loop around the traced step: when to log, to save and to stop."""

import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from ssgan_tf.config.schema import TrainConfig
from ssgan_tf.errors import DivergedError, StoppedError
from ssgan_tf.runtime.signals import install_signal_handlers
from ssgan_tf.training.cluster import Cluster
from ssgan_tf.training.discriminator_pass import Measurements

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    """The loop's counters. A checkpoint stores these fields, so a resume does not change any log record."""

    step: int = 0
    train_seconds: float = 0.0
    logged_step: int = 0
    logged_seconds: float = 0.0
    sums: dict[str, float] = field(default_factory=dict)

    def is_complete(self, train: TrainConfig) -> bool:
        return self.step >= train.steps or 0 < train.max_minutes * 60 <= self.train_seconds

    @contextmanager
    def measure_train_time(self) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.train_seconds += time.perf_counter() - start_time

    def accumulate_metrics(self, pending_measurements: list[Measurements]) -> None:
        """Add the measurements of the latest steps to `sums`, and clear the list. This waits for the device."""
        for step, measurements in enumerate(pending_measurements, self.step - len(pending_measurements) + 1):
            for name, tensor in measurements.items():
                value = float(tensor.numpy())
                if not math.isfinite(value):
                    raise create_divergence_error(step, name)
                self.sums[name] = self.sums.get(name, 0.0) + value
        pending_measurements.clear()

    def flush_metrics(self, batch_size: int) -> dict[str, float]:
        """Return the log record with the means over the steps since the previous one, and reset `sums`."""
        step_count = self.step - self.logged_step
        seconds = self.train_seconds - self.logged_seconds
        record = {
            "step": self.step,
            "train_seconds": self.train_seconds,
            "images_per_second": step_count * batch_size / max(seconds, 1e-9),
        }
        record |= {name: total / step_count for name, total in self.sums.items()}
        self.logged_step = self.step
        self.logged_seconds = self.train_seconds
        self.sums = {}
        return record


def create_divergence_error(step: int, name: str) -> DivergedError:
    return DivergedError(
        f"The run diverged at step {step}: {name} is not finite. Earlier checkpoints and exports are unchanged. "
        "Resume with --train.precision=float32, or continue with lower learning rates in a new run with --init_from."
    )


class TrainingCallbacks(Protocol):
    def on_step(self, progress: Progress) -> None: ...

    def on_log(self, record: dict[str, float], with_snapshot: bool) -> None: ...

    def on_save(self, progress: Progress, with_snapshot: bool) -> None: ...

    def on_evaluate(self) -> None: ...

    def is_stop_requested(self) -> bool: ...


def run_loop(
    train: TrainConfig,
    run_step: Callable[[], Measurements],
    progress: Progress,
    callbacks: TrainingCallbacks,
    cluster: Cluster,
) -> None:
    """Take steps until a limit is reached. Only steps count as training time, not saving or evaluation."""
    pending_measurements: list[Measurements] = []
    received_signals = [0]
    default_interrupt_handler = signal.getsignal(signal.SIGINT)

    def defer_signal(signal_number: int) -> None:
        received_signals.append(signal_number)
        signal.signal(signal.SIGINT, default_interrupt_handler)  # A second Ctrl-C interrupts immediately.

    with install_signal_handlers(defer_signal, signal.SIGINT, signal.SIGTERM):
        is_complete = 0
        while not is_complete:
            with progress.measure_train_time():
                pending_measurements.append(run_step())
            progress.step += 1
            callbacks.on_step(progress)
            is_complete = cluster.is_chief and (progress.is_complete(train) or callbacks.is_stop_requested())
            is_complete, signal_number = cluster.all_reduce_max(is_complete, max(received_signals))
            is_snapshot_step = bool(is_complete) or progress.step % train.snapshot_every == 0
            should_log = is_snapshot_step or progress.step % train.log_every == 0
            should_save = is_snapshot_step or signal_number or progress.step % train.checkpoint_every == 0
            if should_log or should_save:
                with progress.measure_train_time():
                    progress.accumulate_metrics(pending_measurements)
            if should_log:
                callbacks.on_log(progress.flush_metrics(train.batch_size), is_snapshot_step)
            if should_save:
                callbacks.on_save(progress, is_snapshot_step or bool(signal_number))
            if signal_number == signal.SIGINT:
                logger.info("Saved step %d. Press Ctrl-C again to skip any scoring.", progress.step)
            # SIGTERM has a deadline, so its snapshot is scored when the run resumes.
            if signal_number == signal.SIGINT or (is_snapshot_step and not signal_number):
                callbacks.on_evaluate()
            if is_complete or signal_number:  # No further step will detect a signal received while saving or scoring.
                (signal_number,) = cluster.all_reduce_max(max(received_signals))
            if signal_number:
                name = signal.Signals(signal_number).name
                raise StoppedError(
                    f"Stopped by {name} and saved at step {progress.step}. The same command resumes.", signal_number
                )
