"""Line plots as PNG files."""

import itertools
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ssgan_tf.io.filesystem import SOFTWARE_NAME, write_atomically

type Curve = tuple[Sequence[float], Sequence[float]]

# 320 distinct (marker, line style, color) triples. The color varies fastest.
_STYLES = list(itertools.product("os^vDPX*", ["-", "--", ":", "-."], [f"C{index}" for index in range(10)]))
_MAX_MARKERS_PER_LINE = 30
_LEGEND_WIDTH_CHARACTERS = 110


def plot_lines(
    output_path: Path,
    groups: Mapping[str, Sequence[Curve]],
    x_label: str,
    y_label: str,
    *,
    x_marks: Sequence[float] = (),
    log_y: bool = False,
) -> None:
    """Draw each group of (x, y) curves in its own style, with a legend below the axes.

    A group whose curves share their x values is drawn as their mean, with their range shaded.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.4))
    axes = figure.subplots()
    handles = []
    for curves, (marker, line_style, color) in zip(groups.values(), itertools.cycle(_STYLES)):
        first_x = curves[0][0]
        if len(curves) > 1 and all(list(x) == list(first_x) for x, _ in curves):
            y_values = np.array([y for _, y in curves])
            axes.fill_between(first_x, y_values.min(0), y_values.max(0), color=color, alpha=0.2, linewidth=0)
            curves = [(first_x, y_values.mean(0).tolist())]
        for x, y in curves:
            (line,) = axes.plot(x, y, color=color, linestyle=line_style, linewidth=1.3, marker=marker, markersize=4)
            line.set_markevery(1 + len(x) // _MAX_MARKERS_PER_LINE)
        handles.append(line)
    for mark in x_marks:
        axes.axvline(mark, color="0.85", linewidth=0.6, zorder=0)
    axes.set(xlabel=x_label, ylabel=y_label, yscale="log" if log_y else "linear")
    axes.spines[["top", "right"]].set_visible(False)
    legend = axes.legend(
        handles,
        [textwrap.fill(label, _LEGEND_WIDTH_CHARACTERS) for label in groups],
        loc="upper left",
        bbox_to_anchor=(0, -0.14),
        ncols=max(1, _LEGEND_WIDTH_CHARACTERS // (max(map(len, groups)) + 12)),
        handlelength=3.5,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    with write_atomically(output_path) as path:
        figure.savefig(path, dpi=110, bbox_inches="tight", metadata={"Software": SOFTWARE_NAME})
