"""Time a program from `export_step.py` on JAX's default device (docs/performance.md). It needs only JAX and NumPy."""

import argparse
import json
import statistics
import time
from pathlib import Path

import jax
import numpy as np
from jax._src.lib import xla_client

CALLS_PER_ROUND = 50


def load_step(program_path, arrays):
    """Return a function that runs the program once, keeps its variables on the device and returns its output."""
    jax.config.update("jax_enable_x64", True)  # The step counters are int64.
    device = jax.devices()[0]
    executable = device.client.compile_and_load(
        program_path.read_text(), xla_client.DeviceList((device,)), xla_client.CompileOptions()
    )
    manifest = json.loads(program_path.with_suffix(".json").read_text())
    parameters = [jax.device_put(arrays[name], device) for name in manifest["parameters"]]
    updates = [(int(output), manifest["parameters"].index(name)) for output, name in manifest["updates"].items()]

    def run_step():
        outputs = executable.execute(parameters)
        for output_index, parameter_index in updates:
            parameters[parameter_index] = outputs[output_index]
        return outputs[0]

    return run_step


def measure_milliseconds(run_step):
    """Return the time of a call in each of five rounds, after one round of warm-up."""
    milliseconds = []
    for _ in range(6):
        start_time = time.perf_counter()
        for _ in range(CALLS_PER_ROUND):
            output = run_step()
        assert np.isfinite(output).all()  # This waits for the device.
        milliseconds.append((time.perf_counter() - start_time) * 1000 / CALLS_PER_ROUND)
    return milliseconds[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program_path", type=Path, help="bfloat16.mlir or float32.mlir")
    options = parser.parse_args()
    arrays = np.load(options.program_path.with_name("arrays.npz"))
    run_step = load_step(options.program_path, arrays)
    error = np.abs(np.asarray(run_step()) / arrays["expected"] - 1).max()
    milliseconds = measure_milliseconds(run_step)
    print(
        f"{options.program_path.stem} on {jax.devices()[0].device_kind}: {statistics.median(milliseconds):.2f} ms "
        f"({min(milliseconds):.2f} to {max(milliseconds):.2f}); first step within {error:.2%} of TensorFlow's"
    )


if __name__ == "__main__":
    main()
