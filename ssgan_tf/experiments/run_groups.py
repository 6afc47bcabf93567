"""Group runs that differ only in their seed, and collect their scores by protocol."""

import functools
import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import PathLike
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.jsonl import LogRecord

logger = logging.getLogger(__name__)


class RunResults:
    """What a report reads from one run."""

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self.config = run.read_config()
        self.metadata = run.read_metadata()
        self.status = self.metadata["status"]
        train_records = run.train_log.read_records()
        self.minutes_by_step = {record["step"]: record["train_seconds"] / 60 for record in train_records}
        self.last_step = max([0, *self.minutes_by_step, *run.snapshots.list_steps()])

    @functools.cached_property
    def records(self) -> list[LogRecord]:
        """The scores and the probe results by step, with each probe accuracy as a top-level key."""
        probe_records = [record | record["accuracy"] for record in self.run.probe_log.read_records()]
        return sorted(self.run.eval_log.read_records() + probe_records, key=lambda record: record["step"])

    def get_group_settings(self) -> dict[str, Any]:
        """Return what the runs of a group share. A limit that was lowered after training counts as it was reached."""
        train = self.config.train
        max_minutes = train.max_minutes
        minutes = self.minutes_by_step.get(self.last_step, 0.0)
        if max_minutes and minutes > 1.1 * max_minutes + 3 * minutes / max(1, self.last_step):
            max_minutes = float(f"{minutes:.2g}")
        settings = {key: value for key, value in self.config.get_immutable_settings().items() if key != "seed"}
        return (
            {"name": self.config.name}
            | settings
            | {
                "train.steps": max(train.steps, self.last_step),
                "train.max_minutes": max_minutes,
                "precision": self.metadata["precision"],
                "data": self.metadata["data"]["fingerprint"][:8],
                "init_from": str(self.metadata["init_from"]),
            }
        )


class ScoredRun(NamedTuple):
    """A run and its records under one protocol."""

    results: RunResults
    records: list[LogRecord]


type RunGroups = dict[str, list[RunResults]]
type ScoreTable = dict[str, list[ScoredRun]]


def find_runs(paths: Iterable[PathLike]) -> list[RunResults]:
    """Return the runs at `paths` and in their immediate subdirectories."""
    runs: dict[Path, RunDirectory] = {}
    for directory in map(RunDirectory, paths):
        candidates = [directory, *map(RunDirectory, sorted(directory.path.glob("*/")))]
        found_runs = {run.path.resolve(): run for run in candidates if run.exists()}
        if not found_runs:
            raise UserError(f"{directory.path} is not a run directory, and contains none.")
        runs |= found_runs
    if not runs:
        raise UserError("Name the runs, or the directories that contain them: ssgan report runs/a runs/b")
    return [RunResults(run) for run in runs.values()]


def group_runs(runs: list[RunResults]) -> RunGroups:
    """Label each group with its config's name and the settings that distinguish it from others of that name.

    A group has one run for each seed: of several, such as a run and its copy, the most complete one.
    """
    runs_by_settings: dict[str, dict[int, list[RunResults]]] = defaultdict(lambda: defaultdict(list))
    for results in runs:
        runs_by_settings[json.dumps(results.get_group_settings())][results.config.seed].append(results)
    all_settings = [json.loads(key) for key in runs_by_settings]
    groups = {}
    for settings, runs_by_seed in zip(all_settings, runs_by_settings.values(), strict=True):
        same_name_settings = [other for other in all_settings if other["name"] == settings["name"]]
        differences = [
            f"{key}={value}"
            for key, value in settings.items()
            if any(other[key] != value for other in same_name_settings)
        ]
        groups[" ".join([settings["name"], *differences])] = list(map(_select_most_complete, runs_by_seed.values()))
    return groups


def _select_most_complete(runs: list[RunResults]) -> RunResults:
    selected = max(runs, key=lambda results: (results.status == "finished", len(results.records)))
    for results in runs:
        if results is not selected:
            logger.warning("Skipping %s: it has the settings and the seed of %s.", results.run.path, selected.run.path)
    return selected


def group_by_protocol(groups: RunGroups) -> dict[str, ScoreTable]:
    """Return, for the text of each protocol, the runs of each group that have records under it."""
    tables: dict[str, ScoreTable] = defaultdict(lambda: defaultdict(list))
    for label, runs in groups.items():
        for results in runs:
            records_by_protocol = defaultdict(list)
            for record in results.records:
                fields = (f"{key} {value}" for key, value in sorted(record["protocol"].items()) if value != "")
                records_by_protocol[", ".join(fields)].append(record)
            for protocol, records in records_by_protocol.items():
                tables[protocol][label].append(ScoredRun(results, records))
    return tables


def collect_final_values(scored_runs: list[ScoredRun]) -> dict[str, list[float]]:
    """Return each metric at the last step of each finished run, never at a selected one, and a probe's controls."""
    values = defaultdict(list)
    for results, records in scored_runs:
        if results.status == "finished" and records[-1]["step"] == results.last_step:
            controls = records[0].get("accuracy", {})
            named_controls = {name if name == "pixels" else f"untrained {name}": controls[name] for name in controls}
            for name, value in (records[-1] | named_controls).items():
                if isinstance(value, float):
                    values[name].append(value)
    return values
