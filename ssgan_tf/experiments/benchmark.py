"""Measure a config's step time, throughput and memory on this machine, on random pixels."""

import logging
import statistics
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
import tensorflow as tf

from ssgan_tf.components import ModelDefinition, resolve_components
from ssgan_tf.config.schema import Config
from ssgan_tf.data.configured_source import infer_data_spec
from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.errors import UserError
from ssgan_tf.runtime.extensions import ExtensionArgument, load_extensions
from ssgan_tf.runtime.memory import get_peak_memory_bytes
from ssgan_tf.runtime.seeding import create_rng
from ssgan_tf.runtime.startup import translate_resource_errors
from ssgan_tf.training.devices import DeviceSetup, configure_devices
from ssgan_tf.training.trainer import Trainer

_CONVOLUTION_OPS = ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")
logger = logging.getLogger(__name__)


def benchmark(
    config: Config,
    *,
    strategy: str = "auto",
    cpu_replicas: int = 0,
    seconds: float = 10.0,
    extension: ExtensionArgument = None,
) -> dict[str, float]:
    """Time the training step, with its input pipeline, for about `seconds`. The other arguments are as for `train`."""
    if strategy == "multi_worker":
        raise UserError("benchmark times one machine. For several, read images_per_second in a run's train.jsonl.")
    components = resolve_components(config, load_extensions(extension))
    devices = configure_devices(config, strategy, cpu_replicas)
    logger.info(devices.format_summary())
    data_spec = infer_data_spec(config)
    indices = np.arange(min(4 * config.train.batch_size, 1024))
    shape = (len(indices), data_spec.resolution, data_spec.resolution, data_spec.channel_count)
    pixels = create_rng(0, "benchmark").integers(0, 256, shape, np.uint8)
    images = ImageSet(pixels, indices, indices % max(1, data_spec.class_count))
    definition = ModelDefinition(config, data_spec, components)
    with translate_resource_errors(), closing(Trainer(definition, devices, images)) as trainer:
        trainer.run_step()["loss_d"].numpy()
        step_seconds = _measure_seconds_per_call(
            lambda: trainer.run_step()["loss_d"], 20 if devices.on_gpu else 1, seconds
        )
    result = {
        "step_seconds": step_seconds,
        "images_per_second": config.train.batch_size / step_seconds,
        "peak_megabytes": get_peak_memory_bytes() / 2**20,
    }
    if devices.on_gpu:
        result["peak_gpu_megabytes"] = tf.config.experimental.get_memory_info("GPU:0")["peak"] / 2**20
    result["gflops_achieved"] = _count_convolution_flops(trainer.trace_direct_step()) / step_seconds / 1e9
    result["gflops_ceiling"] = _measure_peak_flops(devices) / 1e9
    logger.info("\n".join(f"{name:20}{value:10.4g}" for name, value in result.items()))
    return result


def _measure_seconds_per_call(function: Callable[[], tf.Tensor], call_count: int, seconds: float = 0.0) -> float:
    """Return the median of three or more rounds. A round waits for the device only at its end, as training does."""
    round_seconds: list[float] = []
    while len(round_seconds) < 3 or sum(round_seconds) < seconds:
        start_time = time.perf_counter()
        [function() for _ in range(call_count)][-1].numpy()
        round_seconds.append(time.perf_counter() - start_time)
    return statistics.median(round_seconds) / call_count


def _count_convolution_flops(graph: tf.Graph) -> int:
    flop_count = 0
    for op in graph.get_operations():
        if op.type in _CONVOLUTION_OPS and op.outputs[0].consumers():
            kernel = op.outputs[0] if op.type == "Conv2DBackpropFilter" else op.inputs[1]
            forward_output = op.outputs[0] if op.type == "Conv2D" else op.inputs[2]
            flop_count += 2 * kernel.shape.num_elements() * forward_output.shape[:3].num_elements()
    return flop_count


def _measure_peak_flops(devices: DeviceSetup) -> float:
    """Return the FLOP/s of a direct 3×3 convolution on 256 channels, times the number of GPUs."""
    images = tf.ones([256 if devices.on_gpu else 16, 32, 32, 256], devices.compute.dtype)
    kernel = tf.ones([3, 3, 256, 256], devices.compute.dtype)
    convolve = tf.function(lambda images, kernel: tf.nn.conv2d(images, kernel, 1, "SAME"), autograph=False)
    seconds = _measure_seconds_per_call(lambda: convolve(images, kernel)[0, 0, 0, 0], 3)
    return 2 * 9 * 256 * images.shape.num_elements() / seconds * (devices.replica_count if devices.on_gpu else 1)
