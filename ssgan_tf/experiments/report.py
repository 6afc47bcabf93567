"""Write the Markdown tables, the CSV file and the plots that compare runs."""

import csv
import io
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ssgan_tf.experiments.run_groups import (
    RunGroups,
    ScoredRun,
    ScoreTable,
    collect_final_values,
    find_runs,
    group_by_protocol,
    group_runs,
)
from ssgan_tf.io.filesystem import PathLike, expand_path, write_atomically
from ssgan_tf.io.images import save_image
from ssgan_tf.io.plots import Curve, plot_lines
from ssgan_tf.runs.directory import DISTANCE_NAMES
from ssgan_tf.runs.outputs import validate_output_directory, validate_replaceable

_MARKDOWN_HEADER = "<!-- written by ssgan report -->"
_CSV_HEADER = "recipe,runs,diverged,protocol,metric,scored,mean,standard_deviation"
# The function that writes each image, by file name.
type ImageWriters = dict[str, Callable[[Path], None]]


def report(runs: Iterable[PathLike], out: PathLike = "report") -> Path:
    """Write report.md, report.csv and their images into the directory `out`, and return the path of report.md.

    `runs` are run directories, or directories that contain them. Runs that differ only in their seed form one row.
    """
    results = find_runs(runs)
    groups = group_runs(results)
    tables = group_by_protocol(groups)
    image_writers: ImageWriters = {}
    sections = [_MARKDOWN_HEADER, *_format_status_section(groups)]
    for number, (protocol, table) in enumerate(tables.items(), 1):
        sections += _format_score_section(number, protocol, table, image_writers)
    sections += _format_sample_sections(groups, image_writers)

    page_path = expand_path(out) / "report.md"
    validate_replaceable(page_path, header=_MARKDOWN_HEADER)
    validate_replaceable(page_path.with_suffix(".csv"), header=_CSV_HEADER)
    previous_page = page_path.read_bytes() if page_path.is_file() else b""
    new_image_names = [name for name in image_writers if f"({name})".encode() not in previous_page]
    directory = validate_output_directory(out, new_image_names, {run.config.data.source for run in results})
    for name, write_image in image_writers.items():
        write_image(directory / name)
    for suffix, text in ((".csv", _format_csv(groups, tables)), (".md", "\n\n".join(sections) + "\n")):
        with write_atomically(page_path.with_suffix(suffix)) as path:
            path.write_bytes(text.encode())
    return page_path


def _format_status_section(groups: RunGroups) -> list[str]:
    rows = []
    for label, runs in groups.items():
        statuses = [results.status for results in runs]
        rows.append([label, len(runs), *map(statuses.count, ("finished", "diverged", "training"))])
    return [
        "# Runs",
        _format_table(["recipe", "runs", "finished", "diverged", "unfinished"], rows),
        "Each score is of a finished run's last snapshot: the mean over training seeds ± their standard deviation.",
    ]


def _format_score_section(number: int, protocol: str, table: ScoreTable, image_writers: ImageWriters) -> list[str]:
    final_values = {label: collect_final_values(scored_runs) for label, scored_runs in table.items()}
    metrics = list(dict.fromkeys(name for values in final_values.values() for name in values))
    rows = [
        [label, max(map(len, values.values()), default=0), *(_format_mean(values.get(name, [])) for name in metrics)]
        for label, values in final_values.items()
    ]
    first_record = next(iter(table.values()))[0].records[0]
    is_probe = "accuracy" in first_record
    if is_probe:
        plotted_metric = max(name for name in first_record["accuracy"] if name != "pixels")
    else:
        plotted_metric = DISTANCE_NAMES[first_record["protocol"]["extractor"]]
    sections = [
        "## Linear probe" if is_probe else "## Sample quality",
        _escape_markdown(protocol),
        _format_table(["recipe", "scored", *metrics], rows),
    ]
    for axis in ("steps",) if is_probe else ("steps", "time"):
        name = f"report_{number}_{axis}.png"
        image_writers[name] = partial(
            plot_lines,
            groups={label: [_get_curve(run, plotted_metric, axis) for run in runs] for label, runs in table.items()},
            x_label="minutes of training" if axis == "time" else "step",
            y_label=f"probe accuracy, {plotted_metric}" if is_probe else plotted_metric,
            log_y=not is_probe,
        )
        sections.append(f"![{plotted_metric} against {axis}]({name})")
    return sections


def _get_curve(scored_run: ScoredRun, metric: str, axis: str) -> Curve:
    values = {record["step"]: record[metric] for record in scored_run.records if metric in record}
    if axis == "time":
        minutes_by_step = scored_run.results.minutes_by_step
        values = {minutes_by_step[step]: value for step, value in values.items() if step in minutes_by_step}
    return list(values), list(values.values())


def _format_sample_sections(groups: RunGroups, image_writers: ImageWriters) -> list[str]:
    sections = []
    for number, (label, runs) in enumerate(groups.items(), 1):
        grid_paths = (results.run.samples_directory / f"{results.last_step}.png" for results in runs)
        if grid_path := next(filter(Path.exists, grid_paths), None):
            name = f"report_samples_{number}.png"
            image_writers[name] = partial(_copy_image, grid_path)
            sections += [f"## Samples: {_escape_markdown(label)}", f"![samples]({name})"]
    return sections


def _copy_image(source_path: Path, output_path: Path) -> None:
    with Image.open(source_path) as image:
        save_image(output_path, np.atleast_3d(image))


def _format_csv(groups: RunGroups, tables: dict[str, ScoreTable]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_CSV_HEADER.split(","))
    for label, runs in groups.items():
        score_cells: list[list[object]] = []
        for protocol, table in tables.items():
            for metric, values in collect_final_values(table.get(label, [])).items():
                deviation = statistics.stdev(values) if len(values) > 1 else ""
                score_cells.append([protocol, metric, len(values), statistics.mean(values), deviation])
        escaped_label = re.sub(r"^(?=\s*[=+@-])", "'", label)  # A spreadsheet would evaluate it as a formula.
        diverged_count = sum(results.status == "diverged" for results in runs)
        for cells in score_cells or [["", "", 0, "", ""]]:
            writer.writerow([escaped_label, len(runs), diverged_count, *cells])
    return text.getvalue()


def _format_mean(values: Sequence[float]) -> str:
    deviation = f" ± {statistics.stdev(values):.2g}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.4g}{deviation}" if values else ""


def _escape_markdown(text: object) -> str:
    return re.sub(r"([\\`*\[\]<>|&!#~$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(text).split()))


def _format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    all_rows = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_escape_markdown, row)) + " |" for row in all_rows)
