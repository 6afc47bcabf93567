"""Select the distribution strategy, the precision and the compiler for the available devices."""

import functools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from ssgan_tf.config.schema import Config, Precision
from ssgan_tf.errors import UserError, format_suggestion
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.runtime.signals import preserve_sigterm_handler

STRATEGIES = ("auto", "single", "mirrored", "multi_worker")
MAX_CPU_REPLICAS = 64


@dataclass(frozen=True)
class DeviceSetup:
    strategy: tf.distribute.Strategy
    compute: ComputeOptions
    on_gpu: bool
    use_xla: bool

    @property
    def replica_count(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def device_names(self) -> list[str]:
        return [name.rpartition("device:")[2] for name in self.strategy.extended.worker_devices]

    def format_summary(self) -> str:
        replicas = "1 replica" if self.replica_count == 1 else f"{self.replica_count} replicas"
        strategy_name = type(self.strategy).__name__
        summary = f"Devices: {', '.join(self.device_names)} ({strategy_name}, {replicas}), {self.compute.dtype}"
        if self.use_xla:
            summary += ", XLA"
        are_gpus_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if not tf.config.list_physical_devices("GPU") and shutil.which("nvidia-smi") and not are_gpus_hidden:
            summary += (
                "\nThere is an NVIDIA driver, but TensorFlow can use no GPU. Install the `gpu` extra for its CUDA."
            )
        return summary


def select_precision(requested_precision: Precision, gpu_capability: tuple[int, int] | None, cpu_flags: str) -> str:
    """Resolve `auto` to 16 bits only where the hardware computes in them: tensor cores, or bfloat16 instructions."""
    if requested_precision != "auto":
        return requested_precision
    if gpu_capability is None:
        return "bfloat16" if "avx512_bf16" in cpu_flags or "amx_bf16" in cpu_flags else "float32"
    if gpu_capability >= (8, 0):
        return "bfloat16"
    return "float16" if gpu_capability >= (7, 0) else "float32"


@functools.cache  # A second strategy with several replicas in one process breaks the collectives of both.
def _create_strategy(name: str, cpu_replicas: int) -> tf.distribute.Strategy:
    if name not in STRATEGIES:
        raise UserError(
            f"--strategy takes one of {', '.join(STRATEGIES)}, not {name!r}.{format_suggestion(name, STRATEGIES)}"
        )
    if not 0 <= cpu_replicas <= MAX_CPU_REPLICAS:
        raise UserError(f"--cpu_replicas must be in [0, {MAX_CPU_REPLICAS}], got {cpu_replicas}.")
    if cpu_replicas > 1 and name in ("single", "multi_worker"):
        raise UserError(f"--cpu_replicas={cpu_replicas} needs --strategy=mirrored, got {name}.")
    if name == "multi_worker":
        with preserve_sigterm_handler():  # The strategy installs a handler that only sets a flag.
            return tf.distribute.MultiWorkerMirroredStrategy()
    if cpu_replicas > 1:
        try:
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * cpu_replicas)
        except RuntimeError:
            raise UserError(
                "--cpu_replicas works only before TensorFlow's first operation. Use a new process."
            ) from None
    gpus = [] if cpu_replicas else [device.name for device in tf.config.list_logical_devices("GPU")]
    devices = gpus or [f"/device:CPU:{index}" for index in range(max(1, cpu_replicas))]
    return tf.distribute.OneDeviceStrategy(devices[0]) if name == "single" else tf.distribute.MirroredStrategy(devices)


def configure_devices(config: Config, strategy_name: str = "auto", cpu_replicas: int = 0) -> DeviceSetup:
    """Create the strategy, check that its replicas divide the batch, and select the precision."""
    strategy = _create_strategy("mirrored" if strategy_name == "auto" else strategy_name, cpu_replicas)
    replica_count = strategy.num_replicas_in_sync
    if config.train.batch_size % replica_count or config.pretext_image_count % replica_count:
        multiple = replica_count * (round(1 / config.loss.rotated_share) if config.pretext_image_count else 1)
        raise UserError(
            f"{replica_count} replicas must divide train.batch_size={config.train.batch_size} and its "
            f"{config.pretext_image_count} pretext images. Choose a multiple of {multiple}, or another replica count."
        )
    on_gpu = "GPU" in strategy.extended.worker_devices[0]
    gpus = tf.config.list_physical_devices("GPU") if on_gpu else []
    capabilities = [tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0)) for gpu in gpus]
    cpu_info = Path("/proc/cpuinfo")
    cpu_flags = cpu_info.read_text() if cpu_info.exists() else ""
    dtype = select_precision(config.train.precision, min(capabilities, default=None), cpu_flags)
    return DeviceSetup(strategy, ComputeOptions(dtype, use_winograd=not on_gpu), on_gpu, use_xla=on_gpu)
