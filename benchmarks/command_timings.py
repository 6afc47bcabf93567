"""Time each command and its Python function on a small input and on one ten times the size (docs/performance.md)."""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import ROOT, make_tool_command, measure_command

sys.path.insert(0, str(ROOT))


def write_source(path, count):
    """Write copies of the embedded images with their own noise, so that nothing is cached."""
    rng = np.random.default_rng()
    with np.load(ROOT / "ssgan_tf/data/builtin/fashion.npz") as builtin:
        indices = rng.integers(len(builtin["labels"]), size=count)
        images = builtin["images"][indices]
        np.savez(
            path, images=images ^ rng.integers(2, size=images.shape, dtype=np.uint8), labels=builtin["labels"][indices]
        )
    return path


def create_jobs(run, directory, count):
    """Return, for each name, the command's arguments, and the same work as a call that takes the package."""
    first, second = (write_source(directory / f"{name}{count}.npz", count) for name in ("first", "second"))
    run_flag = f"--run_dir={run}"
    output_path = directory / "out.npz"
    seeds = f"--seeds=0-{count - 1}"
    sweep_path = directory / "grid.toml"
    sweep_path.write_text(f"seeds = [0, 1]\ntrain.steps = {count // 100}\n")
    batch_size = count // 200
    steps_per_task = count // 500
    return {
        "prepare": (
            ["prepare", f"--data.source={first}"],
            lambda api: api.prepare(api.load_config("quickstart", {"data.source": str(second)})),
        ),
        "sample to .npz": (
            ["sample", run_flag, seeds, f"--out={output_path}"],
            lambda api: api.load(run).save_samples(output_path, range(count)),
        ),
        "sample to a directory": (
            ["sample", run_flag, seeds, f"--out={directory}/first/"],
            lambda api: api.load(run).save_samples(f"{directory}/second/", range(count)),
        ),
        "features": (
            ["features", run_flag, f"--images={first}", f"--out={output_path}"],
            lambda api: api.load(run).save_features(output_path, second),
        ),
        "evaluate (pixels)": (
            ["evaluate", run_flag, f"--reference={first}", f"--eval.samples={count}"],
            lambda api: api.evaluate(run, {"eval.samples": count}, reference=second),
        ),
        "probe": (["probe", run_flag, f"--data.source={first}"], lambda api: api.probe(run, second)),
        f"sweep (two runs of {count // 100} steps)": (
            ["sweep", f"--sweep={sweep_path}", f"--run_dir=first_sweep{count}"],
            lambda api: api.sweep(sweep_path, f"second_sweep{count}"),
        ),
        f"forgetting ({steps_per_task} steps a task)": (
            ["forgetting", f"--data.source={first}", f"--run_dir=first{count}", f"--steps_per_task={steps_per_task}"],
            lambda api: api.forgetting(
                api.load_config("forgetting", {"data.source": str(second)}),
                f"second{count}",
                steps_per_task=steps_per_task,
            ),
        ),
        f"benchmark (batch {batch_size})": (
            ["benchmark", f"--train.batch_size={batch_size}"],
            lambda api: api.benchmark(api.load_config("quickstart", {"train.batch_size": batch_size})),
        ),
    }


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        function(*arguments)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--only", nargs="+", help="commands to time, in place of all")
    options = parser.parse_args()
    import ssgan_tf

    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        directory = Path(name)
        run = Path(name, "run")
        for flag in ("--help", "--train.stepz=1"):
            seconds = measure_seconds(
                lambda flag: subprocess.run(make_tool_command("train", flag), capture_output=True), flag
            )
            print(f"train {flag}: {seconds:.2f} s")
        start_time = time.time()
        train = measure_command(
            make_tool_command("train", f"--run_dir={run}", "--train.steps=1"), SSGAN_CACHE=f"{name}/cache"
        )
        first_step = (run / "train.jsonl").stat().st_mtime - start_time
        print(f"first step on disk: {first_step:.1f} s; to the end: {train.seconds:.1f} s")
        for arguments in (["export", f"--run_dir={run}"], ["report", run]):
            print(f"{arguments[0]}: {measure_command(make_tool_command(*arguments)).seconds:.1f} s", flush=True)
        ssgan_tf.load(run).sample([0])
        for count in options.counts:
            for job, (arguments, call) in create_jobs(run, directory, count).items():
                if not options.only or arguments[0] in options.only:
                    command = measure_command(make_tool_command(*arguments))
                    print(
                        f"{job}, {count:,} images: {command.seconds:.1f} s; "
                        f"from Python {measure_seconds(call, ssgan_tf):.1f} s",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
