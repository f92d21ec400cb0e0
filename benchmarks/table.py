"""The throughput table, as text and as a plot."""

from pathlib import Path

Row = dict[str, object]


def text_table(rows: list[Row]) -> str:
    def spread(row: Row, column: str, form: str) -> str:
        if row[column] is None:
            return ""
        return f"{row[column]:{form}} ({row[column + '_low']:{form}} to {row[column + '_high']:{form}})"

    def pair(row: Row, column: str) -> str:
        return " / ".join(
            "-" if value is None else f"{value:.0f}" for value in (row[column], row[f"torch_{column}"])
        )

    cells = [
        {
            "work": row["work"],
            "l2d_jax": f"{spread(row, 'ours', ',.0f')} {row['unit']}",
            "vs loop": spread(row, "vs_loop", ".1f"),
            "vs best": spread(row, "vs_best", ".2f"),
            "best": row["best"],
            "matmul share": f"{row['matmul_share']:.0%} of {row['matmul_gflops']} GFLOP/s",
            "compile s*": pair(row, "compile_s"),
            "peak MB*": pair(row, "peak_mb"),
        }
        for row in rows
    ]
    lines = [list(cells[0]), *(list(row.values()) for row in cells)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    fallbacks = [f"{row['work']}: {row['fallback']}" for row in rows if row["fallback"]]
    return "\n".join([*fallbacks, *table, "Medians, with the range of the turns. * l2d_jax / PyTorch"])


def save_plot(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure((7, 1.4 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for column, label, marker in (
        ("vs_best", "PyTorch at its best", "o"),
        ("vs_loop", "one run or expert at a time", "s"),
    ):
        shown = [(place, row) for place, row in enumerate(rows) if row[column] is not None]
        for number, (place, row) in enumerate(shown):
            spread = [[row[column] - row[f"{column}_low"]], [row[f"{column}_high"] - row[column]]]
            colour, name = "C0" if column == "vs_best" else "C1", None if number else f"against {label}"
            axes.errorbar(row[column], place, xerr=spread, fmt=marker, color=colour, label=name)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xscale="log", xlabel="l2d_jax's rate over PyTorch's: median and range", title=title)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}x", minor_formatter="")
    axes.set_yticks(range(len(rows)), [row["work"] for row in rows])
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None}, facecolor="white")
