"""A report as terminal text, Markdown, LaTeX and one self-contained HTML page."""

import base64
import importlib.resources
import io
import re
import textwrap
import warnings
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from tabulate import tabulate

from l2d_jax.report.content import Report, Table
from l2d_jax.report.panels import for_a_column


def as_text(report: Report) -> str:
    blocks = [
        f"{_one_line(table.title)}\n{_tabulate(table, 'simple')}"
        for table in report.tables
        if table.is_printed
    ]
    remarks = "\n".join(textwrap.fill(remark, 110, subsequent_indent="  ") for remark in report.remarks)
    return "\n\n".join(filter(None, [textwrap.fill(report.lead, 110), *blocks, remarks]))


def as_markdown(report: Report) -> str:
    blocks = [f"# {report.title}", *map(_in_markdown, [report.lead, *report.remarks])]
    for table in report.tables:
        table = table._replace(rows=[list(map(_in_markdown, row)) for row in table.rows])
        blocks += filter(None, [f"## {_in_markdown(table.title)}", table.note, _tabulate(table, "pipe")])
    return "\n\n".join(blocks) + "\n"


def as_latex(report: Report) -> str:
    blocks = [f"% {report.title}. Needs \\usepackage{{booktabs}}.\n% {_one_line(report.lead)}"]
    for table in report.tables:
        tabular = _tabulate(table, "latex_booktabs").replace("±", r"$\pm$").replace("|", r"\textbar{}")
        # At the start of a row, these two would be read as options of the line break before it.
        tabular = re.sub(r"(?m)^( *)([\[*])", r"\1{\2}", tabular)
        blocks.append(f"% {_one_line(table.title)}\n{tabular}")
    return "\n\n".join(blocks) + "\n"


def as_html(report: Report, about: dict[str, Any]) -> str:
    page = importlib.resources.files("l2d_jax.report").joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(page)
    return template.render(report=report, about=about, as_url=_as_url)


def as_figures(report: Report) -> dict[str, bytes]:
    """Each panel of each plot as a PDF of its own, by its file's name."""
    figures: dict[str, bytes] = {}
    for plot in report.plots:
        for panel in plot.panels:
            name = re.sub(r"[^a-z0-9.]+", "_", f"{plot.title} {panel.title}".lower()).strip("_")[:150]
            while name in figures:  # ids may differ only in what a file's name cannot hold
                name += "_"
            figures[name] = for_a_column(panel)
    return {f"{name}.pdf": figure for name, figure in figures.items()}


def _in_markdown(text: str) -> str:
    return re.sub(r"([|<\[`*\\])", r"\\\1", _one_line(text))


def _tabulate(table: Table, style: str) -> str:
    align = ["left"] * table.label_columns + ["right"] * (len(table.header) - table.label_columns)
    header = [_one_line(text) for text in table.header]
    rows = [[_one_line(text) for text in row] for row in table.rows]
    return tabulate(rows, header, style, disable_numparse=True, colalign=align)


def _one_line(text: str) -> str:
    """Without the control characters by which a user's text could end a comment or steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _as_url(figure: Figure) -> str:
    svg = io.BytesIO()
    # With no date, the same results give the same page. Text stays text, for the browser's fonts to draw.
    with matplotlib.rc_context({"svg.hashsalt": "l2d", "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
