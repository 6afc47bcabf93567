"""Kill a run repeatedly, and check that it ends bit-identical to an uninterrupted one.

The kills alternate: at a random time in training, during a checkpoint, during a snapshot and during an export.
Meanwhile the exports are listed as TF Serving would list them, and each version must be complete.
"""

import argparse
import itertools
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from measure import make_tool_command, measure_command, read_train_log

SETTINGS = (
    "data.resolution=8 model.max_width=8 eval.extractor=none train.keep_exports=99 "
    "train.log_every=1 train.checkpoint_every=4 train.snapshot_every=20"
)
KILL_PATTERNS = {
    "training": None,
    "checkpoint": "checkpoints/.ssgan-tmp-*",
    "snapshot": "snapshots/.ssgan-tmp-*",
    "export": "export/.ssgan-tmp-*",
}
VERSION_FILES = (
    "saved_model.pb",
    "variables/variables.index",
    "assets.extra/tf_serving_warmup_requests",
    "assets.extra/ssgan.json",
)


def make_train_command(directory, steps):
    return make_tool_command(
        "train", f"--run_dir={directory}", f"--train.steps={steps}", *(f"--{setting}" for setting in SETTINGS.split())
    )


def kill_process(directory, steps, phase, rng):
    """Train, kill the process in `phase`, and return whether it was still running."""
    stale_paths = set(directory.rglob(".ssgan-tmp-*"))
    deadline = None
    with subprocess.Popen(make_train_command(directory, steps), stdout=subprocess.PIPE, text=True) as process:
        if phase == "training":
            next(line for line in process.stdout if line.startswith("step"))
            deadline = time.monotonic() + rng.uniform(0, 0.3)
        while process.poll() is None and (deadline is None or time.monotonic() < deadline):
            for version in directory.glob("export/*r/[0-9]*"):
                assert all((version / name).stat().st_size for name in VERSION_FILES), version
            if deadline is None and set(directory.glob(KILL_PATTERNS[phase])) - stale_paths:
                deadline = time.monotonic() + rng.uniform(0, 1.5 if phase == "export" else 0.01)
            time.sleep(0.001)
        process.kill()
    assert process.returncode in (0, -9), process.returncode
    return process.returncode == -9


def read_final_state(directory, steps):
    with np.load(directory / "checkpoints" / f"{steps}.npz") as arrays:
        state = {name: arrays[name].tobytes() for name in arrays if name != "progress"}
    return state, [(record["step"], record["loss_d"], record["loss_g"]) for record in read_train_log(directory)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    options = parser.parse_args()
    rng = random.Random(0)
    kill_counts = Counter()
    steps = 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        killed = Path(temporary_directory, "killed")
        uninterrupted = Path(temporary_directory, "uninterrupted")
        for phase in itertools.cycle(KILL_PATTERNS):
            if kill_counts.total() == options.kills:
                break
            steps += 40 * (phase == "training")  # So that there is always more to train, and a new export to make.
            kill_counts[phase] += kill_process(killed, steps, phase, rng)
        for directory in (killed, uninterrupted):
            measure_command(make_train_command(directory, steps))
        assert read_final_state(killed, steps) == read_final_state(uninterrupted, steps)
        print(f"Bit-identical at step {steps} after these kills: {dict(kill_counts)}")


if __name__ == "__main__":
    main()
