"""Time a cifar10_sngan step through the real training command, and then mimicry's (docs/performance.md)."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from measure import ROOT, make_tool_command, measure_command, read_train_log

TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "16000000000"}


def measure_ssgan(options, precision):
    settings = {
        "config": "cifar10_sngan",
        "strategy": "mirrored",
        "data.source": "builtin:fashion",
        "data.channels": 3,
        "data.resolution": options.resolution,
        "eval.extractor": "none",
        "train.batch_size": options.batch_size,
        "train.precision": precision,
        "train.steps": 1 + options.steps,
        "train.log_every": 1,
        "train.average_half_life": 0.05,
    }
    if options.resolution > 32:  # The published networks at these sizes, which are mimicry's too.
        settings |= {"model.generator_width": 64, "model.discriminator_width": 64}
    with tempfile.TemporaryDirectory() as directory:
        result = measure_command(
            make_tool_command(
                "train", f"--run_dir={directory}", *(f"--{key}={value}" for key, value in settings.items())
            )
        )
        seconds = [options.batch_size / record["images_per_second"] for record in read_train_log(directory)[1:]]
    return {"step_seconds": statistics.median(seconds), "peak_megabytes": result.peak_megabytes}


def measure_mimicry(options, *flags, **environment):
    sizes = [f"--{name}={getattr(options, name)}" for name in ("resolution", "batch_size", "steps")]
    command = [options.peer_python, ROOT / "benchmarks" / "mimicry_step.py", *sizes, *flags]
    return json.loads(measure_command(command, **environment).output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="the Python of an environment with torch and torch-mimicry")
    parser.add_argument("--resolution", type=int, default=32)
    parser.add_argument("--batch_size", type=int, default=64)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--shipped", action="store_true", help="time mimicry as shipped too")
    options = parser.parse_args()

    variants = {
        "ours, float32": lambda: measure_ssgan(options, "float32"),
        "mimicry, tuned, float32": lambda: measure_mimicry(options, "--channels_last", **TUNED_ALLOCATOR),
    }
    if options.shipped:
        variants["mimicry, as shipped"] = lambda: measure_mimicry(options)
    if any(flag in Path("/proc/cpuinfo").read_text() for flag in ("avx512_bf16", "amx_bf16")):
        variants["ours, bfloat16"] = lambda: measure_ssgan(options, "bfloat16")
        variants["mimicry, tuned, bfloat16"] = lambda: measure_mimicry(
            options, "--channels_last", "--bfloat16", **TUNED_ALLOCATOR
        )
    best_seconds = {}
    for name, measure_variant in variants.items():
        result = measure_variant()
        implementation = name.partition(",")[0]
        best_seconds[implementation] = min(best_seconds.get(implementation, float("inf")), result["step_seconds"])
        print(f"{name:28}{result['step_seconds']:7.2f} s a step{result['peak_megabytes']:7.0f} MB", flush=True)
    print(f"best against best: {best_seconds['mimicry'] / best_seconds['ours']:.2f} times as fast")


if __name__ == "__main__":
    main()
