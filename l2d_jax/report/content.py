"""A report before it has a format."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from l2d_jax.report.intervals import Estimate

_CHOICES = ("method.", "deferral.", "predictor.", "embedding.", "encoder.")
_OF_METHOD = ("method.", "deferral.", "routing.")


class Table(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    label_columns: int  # how many columns name the row
    is_printed: bool = True  # if not, it is in the files alone


class Panel(NamedTuple):
    title: str
    draw: Callable[[Axes], None]


class Plot(NamedTuple):
    title: str
    note: str
    figure: Figure
    panels: Sequence[Panel] = ()  # to be drawn one by one for a paper


class Subject(NamedTuple):
    """What a study's report is about."""

    dataset: str
    swept: Sequence[str] = ()  # the settings whose values have rows of their own
    real_experts: Sequence[str] = ()  # the others are simulated
    split: str = "test"

    def describe(self, experts: Sequence[str]) -> str:
        simulated = [name for name in experts if name not in self.real_experts]
        who = f"The experts are {'simulated' if simulated else 'real'}."
        if 0 < len(simulated) < len(experts):
            who = f"The experts are real but for the simulated {' and '.join(simulated)}."
        return (
            f"Data: {self.dataset}. {who} Cells give the mean on the {self.split} split ± the deviation over "
            "seeds (the number of seeds)."
        )

    @property
    def untuned(self) -> list[str]:
        """Settings whose values a reader could choose among by their test scores."""
        is_open = self.split == "test"
        return [path for path in self.swept if is_open and path.startswith(_CHOICES)]

    def is_ranked(self, row: Mapping[str, Any]) -> bool:
        """One value of an untuned setting gets no lead, which would be a prize for picking on test cases."""
        return not any(pd.notna(row.get(path)) for path in self.untuned if path not in self.of_team)

    @property
    def of_team(self) -> list[str]:
        """Another embedding or encoder is another classifier, and so another team with bounds of its own."""
        return [path for path in self.swept if not path.startswith(("predictor.", *_OF_METHOD))]

    @property
    def of_predictor(self) -> list[str]:
        return [path for path in self.swept if path.startswith("predictor.")]

    @property
    def of_method(self) -> list[str]:
        return [path for path in self.swept if path.startswith(_OF_METHOD)]


class Summary(NamedTuple):
    """The first screen, for a reader who will go no further."""

    action: str
    figures: Table
    certainty: Sequence[str]


class Report(NamedTuple):
    title: str
    lead: str
    tables: list[Table]
    plots: list[Plot]
    remarks: Sequence[str] = ()  # conclusions and warnings
    summary: Summary | None = None


def interval(estimate: Estimate | None, sign: str = "") -> str:
    """In percent."""
    if estimate is None:
        return ""
    value, low, high = 100 * estimate["value"], 100 * estimate["low"], 100 * estimate["high"]
    return f"{value:{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"


def cell(values: pd.Series, scale: float = 100, digits: int = 1) -> str:
    """mean ± sample deviation (count)."""
    values = values.dropna().astype(float) * scale
    if values.empty:
        return ""
    deviation = f" ± {values.std():.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{deviation} ({len(values)})"


def series_names(rows: pd.DataFrame, column: str, swept: Sequence[str]) -> pd.Series:
    """`column`, followed by the swept settings that apply to each row."""

    def name(row: Any) -> str:
        settings = [f"{path}={row[path]}" for path in swept if pd.notna(row.get(path))]
        return " ".join([row[column], *settings])

    return pd.Series([name(row) for row in rows.to_dict("records")], index=rows.index, dtype=object)
