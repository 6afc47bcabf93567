"""Measure the speed and memory of preparation and of the input pipeline. The argument is the path of any photo."""

import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import ROOT, make_tool_command, measure_command
from PIL import Image

sys.path.insert(0, str(ROOT))


def measure_minimum_seconds(function):
    times = []
    for _ in range(7):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_jpeg_decoding(photo):
    """Enlarge `photo` to 12 megapixels and add sensor-like noise, because decoding time depends on the file size."""
    from ssgan_tf.data.decode import decode_image

    large = np.asarray(Image.open(photo).convert("RGB").resize((4032, 3024)), np.float32)
    for deviation in (2, 6):
        noisy = large + np.random.default_rng(0).normal(0, deviation, (3024, 4032, 1))
        file = io.BytesIO()
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=90)
        ssgan_seconds = measure_minimum_seconds(lambda file=file: decode_image(file, 128))
        pillow_seconds = measure_minimum_seconds(
            lambda file=file: Image.open(file).convert("RGB").resize((128, 128), box=(504, 0, 3528, 3024))
        )
        print(
            f"{len(file.getvalue()) / 1e6:.1f} MB JPEG: {ssgan_seconds * 1e3:.0f} ms, full decode "
            f"{pillow_seconds * 1e3:.0f} ms, {pillow_seconds / ssgan_seconds:.1f} times"
        )


def measure_input_pipeline(source):
    """Print the images per second and the anonymous memory, which excludes the mapped file."""
    import ssgan_tf
    from ssgan_tf.runtime.startup import start_tensorflow

    start_tensorflow()
    from ssgan_tf.components import ModelDefinition, resolve_components
    from ssgan_tf.data.configured_source import open_configured_source, read_data_spec
    from ssgan_tf.training.input_pipeline import InputPipeline

    config = ssgan_tf.load_config("cifar10_sngan", {"data.source": source})
    data = open_configured_source(config)
    definition = ModelDefinition(config, read_data_spec(config, data), resolve_components(config))
    batches = iter(InputPipeline(definition, data.train).create_dataset(0))
    next(batches)
    start = time.perf_counter()
    for _ in range(4000):
        next(batches)
    anonymous_kilobytes = next(
        line.split()[1] for line in Path("/proc/self/status").read_text().splitlines() if "RssAnon" in line
    )
    images_per_second = 4000 * 128 / (time.perf_counter() - start)
    print(f"the input pipeline yields {images_per_second:,.0f} images/s in {int(anonymous_kilobytes) / 1024:.0f} MB")


def measure_preparation():
    for count in (50_000, 500_000):
        with tempfile.TemporaryDirectory() as temporary_directory:
            source = Path(temporary_directory, "images.npy")
            np.lib.format.open_memmap(source, "w+", np.uint8, (count, 32, 32, 3)).flush()
            prepared = measure_command(
                make_tool_command("prepare", "--config=cifar10_sngan", f"--data.source={source}"),
                SSGAN_CACHE=temporary_directory,
            )
            pipeline_report = measure_command(
                [sys.executable, __file__, "--input_pipeline", source], SSGAN_CACHE=temporary_directory
            ).output.strip()
            unmapped = prepared.peak_megabytes - count * 3072 / 2**20
            print(f"{count:,} images: prepared in {prepared.seconds:.1f} s and {unmapped:.0f} MB of unmapped memory")
            print(pipeline_report)


if __name__ == "__main__":
    if sys.argv[1] == "--input_pipeline":
        measure_input_pipeline(sys.argv[2])
    else:
        measure_preparation()
        measure_jpeg_decoding(sys.argv[1])
