"""The look that all plots share."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from l2d_jax.report.content import Panel, Plot

_ASIDE = "aside"
_COLUMN_INCHES = 3.3  # of a two-column paper
_AS_WRITTEN: Any = {"text.parse_math": False}  # a user's $ is no formula


def grid(rows: int, columns: int, share: bool = True) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(max(3.7 * columns, 6.5), 2.9 * rows + 0.7), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, sharey="row" if share else False)
    for panel in axes.flat:
        _plain(panel)
    return figure, axes


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def plot_of(title: str, note: str, rows: Sequence[Sequence[Panel]], share: bool = True) -> Plot:
    """The panels of a row `share` their vertical axis."""
    with matplotlib.rc_context(_AS_WRITTEN):
        figure, axes = grid(len(rows), max(map(len, rows)), share)
        for row, row_of_axes in zip(rows, axes, strict=True):
            for column, (panel, panel_axes) in enumerate(zip(row, row_of_axes, strict=False)):
                panel.draw(panel_axes)
                panel_axes.set_title(textwrap.fill(panel.title, 40, break_long_words=False), fontsize=10)
                panel_axes.yaxis.label.set_visible(column == 0 or not share)
        for panel_axes in figure.axes:
            _name_hidden_lines(panel_axes)
        figure.set_figheight(figure.get_figheight() + 0.2 * (add_legend(figure) - 1))
    return Plot(title, note, figure, [panel for row in rows for panel in row])


def draw_aside(axes: Axes, x: Any, y: Any, **look: Any) -> None:
    """A line that does not compete, and so has no say in the axis."""
    axes.add_artist(Line2D(x, y, gid=_ASIDE, **look))


def _name_hidden_lines(axes: Axes) -> None:
    tops = {line.get_label(): np.max(line.get_ydata()) for line in axes.lines if line.get_gid() == _ASIDE}
    if hidden := [f"{name} at most {top:.3g}" for name, top in tops.items() if top < axes.get_ylim()[0]]:
        text = "\n".join(["below the axis:", *hidden])
        axes.text(
            0.98, 0.02, text, transform=axes.transAxes, ha="right", va="bottom", size="x-small", c="grey"
        )


def for_a_column(panel: Panel) -> bytes:
    """A PDF at its printed size, with fonts that publishers accept. The title is left to the caption."""
    pdf = io.BytesIO()
    with matplotlib.rc_context(_AS_WRITTEN | {"font.size": 7, "lines.linewidth": 1, "pdf.fonttype": 42}):
        figure = Figure(figsize=(_COLUMN_INCHES, 2.2), layout="constrained")
        axes = figure.subplots()
        _plain(axes)
        panel.draw(axes)
        _name_hidden_lines(axes)
        figure.set_figheight(2.2 + 0.14 * add_legend(figure, characters_an_inch=17))
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Title": panel.title})
    return pdf.getvalue()


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each series, the same in every panel."""
    colours = matplotlib.color_sequences["tab10"]
    return {
        name: {"color": colours[number % 10], "marker": "osD^vPX"[number % 7], "markersize": 4, "label": name}
        for number, name in enumerate(dict.fromkeys(names))
    }


def add_legend(figure: Figure, characters_an_inch: int = 11) -> int:
    """Returns its number of lines."""
    entries = {
        label: handle
        for panel in figure.axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    line_characters = int(characters_an_inch * figure.get_figwidth())
    entry_characters = max(map(len, entries)) + 6  # with room for the marker
    columns = max(1, min(5, line_characters // entry_characters))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)
    return -(-len(entries) // columns)
