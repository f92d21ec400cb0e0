"""The report of the population study: of unseen experts, or of a fixed panel."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from l2d_jax.deferral.methods.registry import UNTRAINED
from l2d_jax.report import published, rivals
from l2d_jax.report.content import Panel, Plot, Report, Subject, Table, cell, series_names
from l2d_jax.report.panels import draw_aside, plot_of, styles

SCORES = {
    "aursac": "AURSAC",
    "aurdac": "AURDAC",
    "system_accuracy": "accuracy",
    "net_accuracy": "less costs",
    "joint_classifier_accuracy": "its classifier",
    "coverage": "coverage",
    "ece": "ECE",
    "brier": "Brier",
    "largest_load": "largest load",
}
ALONE = {"classifier alone": "classifier_accuracy", "an expert alone": "expert_accuracy"}
_AGAINST_SIZE = (
    ("system_accuracy", "joint_classifier_accuracy", "coverage"),
    ("ece", "brier", "largest_load"),
)
_AT_RANDOM = "confidence"
_MEANINGS = (
    "AURSAC is the team's mean accuracy as the deferred share goes from 0 to 1, and AURDAC the experts' on "
    "the deferred cases. Accuracy, coverage and the busiest expert's load are at the threshold. ECE and "
    "Brier are of the chance that the chosen expert is right, where a method estimates it."
)


def population_report(rows: pd.DataFrame, subject: Subject) -> Report:
    def varied(*columns: str) -> list[str]:
        return [column for column in columns if rows[column].nunique() > 1]

    is_panel = "panel_size" in rows
    of_routing = [path for path in subject.of_method if path.startswith("routing.")]
    of_method = [path for path in subject.of_method if path not in of_routing] + subject.of_predictor
    filled, share = ["query_predictor"] if "query_predictor" in rows else [], varied("query_share")
    # Every method of a panel gets that share of the answers. Of unseen experts, only some methods read it.
    of_setting = varied("context_per_class", "corruption") + share * is_panel + subject.of_team + of_routing
    rows = rows.assign(
        method_name=series_names(rows, "method", share * (not is_panel) + filled + of_method),
        setting=series_names(rows, "experts", of_setting),
        **{score: np.nan for score in SCORES if score not in rows},  # an earlier release had fewer
    )
    group, tables = "panel_size" if is_panel else "shift", []
    for setting, runs in rows.groupby("setting", sort=False):
        tables += [_table(setting, runs, group, subject.dataset), *_leads(setting, runs, group, subject)]
    missing = [name for name in UNTRAINED if name != _AT_RANDOM and name not in set(rows["method"])]
    return Report(
        "Deferral to a fixed panel" if is_panel else "Deferral to unseen experts",
        f"{subject.describe(list(rows['experts'].unique()))} {_MEANINGS}",
        tables,
        [_against_size(rows)] if is_panel else [_curves(rows), _profiles(rows)],
        [f"A rule that needs no training may beat all these. Add {' and '.join(missing)} to the methods."]
        * bool(missing),
    )


def _has_costs(rows: pd.DataFrame) -> bool:
    return (rows["net_accuracy"].astype(float) < rows["system_accuracy"].astype(float) - 1e-9).any()


def _table(setting: str, rows: pd.DataFrame, group: str, dataset: str) -> Table:
    """A column that would be empty is left out."""
    body = []
    experts, corrupted = rows["experts"].iloc[0], rows["corruption"].any()
    scores = {score: name for score, name in SCORES.items() if score != "net_accuracy" or _has_costs(rows)}
    for value, alike in rows.groupby(group, sort=False):
        paper = {} if corrupted else published.AURSAC.get((dataset, experts, value), {})
        for name, runs in alike.groupby("method_name", sort=False):
            figure = paper.get(runs["method"].iloc[0])
            body.append(
                {group: value, "method": name}
                | {column: cell(runs[score], scale=1, digits=3) for score, column in scores.items()}
                | {"expert labels": f"{runs['expert_labels_used'].mean():,.0f}"}
                | {"published AURSAC": f"{figure:.2f}" if figure else ""}
            )
        for name, score in ALONE.items():
            accuracy = cell(alike.groupby("seed")[score].mean(), scale=1, digits=3)
            body.append({group: value, "method": name, "accuracy": accuracy})
    header = [column for column in body[0] if any(line.get(column) for line in body)]
    note = "Published: Strong et al. 2026, with other networks and experts. Compare gaps, not levels."
    cells = [[str(line.get(column, "")) for column in header] for line in body]
    return Table(f"Experts: {setting}", note * ("published AURSAC" in header), header, cells, 2)


def _leads(setting: str, rows: pd.DataFrame, group: str, subject: Subject) -> list[Table]:
    compared, body = ("aursac", "net_accuracy" if _has_costs(rows) else "system_accuracy"), []
    for value, alike in rows.groupby(group, sort=False):
        methods = dict(iter(alike.groupby("method_name", sort=False)))
        scores = [{name: rivals.by_seed(runs, score) for name, runs in methods.items()} for score in compared]
        for name in (name for name, runs in methods.items() if subject.is_ranked(runs.iloc[0])):
            leads = [
                rivals.lead(of[name], [item for item in of.items() if item[0] != name], 1, 3) for of in scores
            ]
            body += [[str(value), name, *leads]] * any(leads)
    header = [group, "method", *(SCORES[score] for score in compared)]
    return [Table(f"Experts: {setting}: lead on the best rival", rivals.NOTE, header, body, 2)] * bool(body)


def _against_size(rows: pd.DataFrame) -> Plot:
    style, sizes = styles(rows["method_name"]), sorted(rows["panel_size"].unique())

    def draw(runs: pd.DataFrame, score: str, axes: Axes) -> None:
        for name, series in runs[runs[score].notna()].groupby("method_name", sort=False):
            mean = series[score].astype(float).groupby(series["panel_size"]).mean()
            axes.plot(list(mean.index), mean, **style[name])
        axes.set(xscale="log", xlabel="experts in the panel", ylabel=SCORES[score])
        axes.set_xticks(sizes, list(map(str, sizes)))
        axes.minorticks_off()

    panels = [
        [Panel(f"{setting}: {SCORES[score]}", functools.partial(draw, runs, score)) for score in scores]
        for setting, runs in rows.groupby("setting", sort=False)
        for scores in _AGAINST_SIZE
    ]
    return plot_of("Scores against the panel's size", "Means over seeds.", panels, share=False)


def _curves(rows: pd.DataFrame) -> Plot:
    style = styles(rows["method_name"])

    def draw(runs: pd.DataFrame, axes: Axes) -> None:
        for name, series in runs.groupby("method_name", sort=False):
            curve = np.mean([details["curve"] for details in series["details"]], axis=0)
            is_aside = name == _AT_RANDOM and runs["method_name"].nunique() > 1  # to methods that choose
            plot = functools.partial(draw_aside, axes) if is_aside else axes.plot
            plot(np.linspace(0, 1, len(curve)), curve, markevery=10, **style[name])
        axes.set(xlabel="share of cases deferred", ylabel="team accuracy")

    panels = [
        [
            Panel(f"{setting}, {shift}", functools.partial(draw, runs))
            for shift, runs in of_setting.groupby("shift")
        ]
        for setting, of_setting in rows.groupby("setting", sort=False)
    ]
    return plot_of("Budget curves", "Cases are deferred in order of their score. Means over seeds.", panels)


def _profiles(rows: pd.DataFrame) -> Plot:
    shown = rows.sort_values("context_per_class", ascending=False, kind="stable")
    shown = shown.drop_duplicates(["experts", "shift"]).sort_values("shift")
    panels = [
        [
            Panel(f"{experts}, {row.shift}", functools.partial(_draw_profiles, row.details))
            for row in alike.itertuples()
        ]
        for experts, alike in shown.groupby("experts")
    ]
    note = "Posterior means with 90% intervals, for the first unseen experts of the first seed."
    return plot_of("Expert profiles", note, panels)


def _draw_profiles(details: dict[str, Any], axes: Axes) -> None:
    places, middle = np.arange(len(details["classes"])), (len(details["experts"]) - 1) / 2
    for number, style in enumerate(styles(details["experts"]).values()):
        right, wrong = np.array(details["right"][number]), np.array(details["wrong"][number])
        x = places + 0.17 * (number - middle)  # the experts stand side by side in each class
        axes.vlines(x, *special.betaincinv(right, wrong, [[0.05], [0.95]]), color=style["color"], alpha=0.5)
        style["label"] = f"expert {number + 1}"
        axes.plot(x, right / (right + wrong), ls="", **style)
    long_names = max(map(len, details["classes"])) > 2
    axes.set_xticks(
        places, [name[:16] for name in details["classes"]], rotation=90 * long_names, parse_math=False
    )
    axes.set(xlabel="class", ylabel="accuracy", ylim=(0, 1.02))
