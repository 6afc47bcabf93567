"""Run a command, and measure its time and peak memory."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class CommandResult(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


def make_tool_command(command, *arguments):
    return [sys.executable, ROOT / "tools" / f"{command}.py", *arguments]


def measure_command(command, **environment):
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return CommandResult(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def read_train_log(run_dir):
    return [json.loads(line) for line in Path(run_dir, "train.jsonl").read_text().splitlines()]
