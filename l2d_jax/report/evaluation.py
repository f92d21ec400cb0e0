"""The report of a user's own team."""

import json
import math
import os
from typing import Any

import numpy as np

from l2d_jax.errors import require
from l2d_jax.files import local_path, write_text
from l2d_jax.notices import counted
from l2d_jax.report import queue
from l2d_jax.report.content import Plot, Report, Table, interval
from l2d_jax.report.intervals import proportion
from l2d_jax.report.panels import add_legend, grid, styles
from l2d_jax.report.render import as_html, as_latex, as_text

_NAMES = {
    "team": "team",
    "team_random_reviewer": "team, with no choice of reviewer",
    "confidence_threshold": "confidence threshold",
    "threshold_best_reviewer": "confidence threshold, best past reviewer",
    "model": "model alone",
    "classifier_as_given": "classifier as given",
    "reviewers": "reviewers alone",
    "best_reviewer": "reviewers alone, best for each case",
    "whole_queue": "team, on the whole queue",
}
_REFERENCES = {
    "labels": "Accuracies are",
    "others": "Each answer counts as a case, and accuracy here means agreement with the other reviewers,",
    "estimate": "There are no true labels, so all figures are the model's own ESTIMATES,",
}
_REVIEWERS_IN_TERMINAL, _REVIEWERS_PLOTTED, _CLASSES_PLOTTED = 20, 6, 30
_Evaluation = dict[str, Any]


def summarise(evaluation: _Evaluation) -> str:
    """For a terminal."""
    tables = _tables(evaluation, _REVIEWERS_IN_TERMINAL)
    advice = [f"What to do: {evaluation['advice']['action']}"] if "advice" in evaluation else []
    return as_text(Report("", _lead(evaluation), tables, [], [*evaluation["findings"], *advice]))


def require_report_folder(folder: str | os.PathLike[str]) -> None:
    path = local_path(folder)
    require(not path.is_file(), f"{path} is a file. The report needs a folder.")
    holds_report = any((path / name).exists() for name in ("report.html", "tables.tex"))
    require(
        (path / "evaluation.json").exists() or not holds_report,
        f"{path} holds another kind of report, which this one would replace. Name a new folder.",
    )


def write_report(evaluation: _Evaluation, folder: str | os.PathLike[str]) -> None:
    """Writes evaluation.json, report.html and tables.tex."""
    require_report_folder(folder)
    path = local_path(folder)
    remarks = [*evaluation["findings"], *(f"Warning: {warning}" for warning in evaluation["warnings"])]
    plots = [_curves(evaluation), _profiles(evaluation)]
    report = Report("Does deferring help?", _lead(evaluation), _tables(evaluation, None), plots, remarks)
    if "queue" in evaluation:  # which the first release did not write
        report = report._replace(
            plots=[queue.cost_plot(evaluation), *plots], summary=queue.summary(evaluation)
        )
    as_json = json.dumps(evaluation, indent=1, ensure_ascii=False, allow_nan=False)
    write_text(path / "evaluation.json", as_json + "\n")
    write_text(path / "report.html", as_html(report, {}))
    write_text(path / "tables.tex", as_latex(report))


def _lead(evaluation: _Evaluation) -> str:
    budget = f", with at most {evaluation['budget']:.1%} deferred" if evaluation["budget"] < 1 else ""
    return (
        f"The method {evaluation['method']} on {counted(evaluation['cases'], 'case')} with "
        f"{counted(evaluation['reviews'], 'review')}{budget}. A case can go only to a reviewer who answered "
        f"it. {_REFERENCES[evaluation.get('reference', 'labels')]} in percent, with 95% intervals."
    )


def _tables(evaluation: _Evaluation, most_reviewers: int | None) -> list[Table]:
    return [
        _accuracy_table(evaluation),
        *(queue.tables(evaluation) if "queue" in evaluation else ()),
        _calibration_table(evaluation),
        *(_slice_table(column, sliced) for column, sliced in evaluation["slices"].items()),
        _reviewer_table(evaluation["reviewers"], most_reviewers),
    ]


def _accuracy_table(evaluation: _Evaluation) -> Table:
    deferred = {"reviewers": 1, "best_reviewer": 1} | evaluation["deferred"]
    if "queue" in evaluation:
        deferred["whole_queue"] = evaluation["queue"]["policies"]["route"]["reviews"]
    rows = [
        [
            name,
            interval(evaluation["accuracy"][key]),
            f"{100 * deferred.get(key, 0):.1f}",
            interval(evaluation["gain_over"].get(key), "+"),
        ]
        for key, name in _NAMES.items()
        if key in evaluation["accuracy"]
    ]
    note = (
        f"The threshold defers up to a confidence of {evaluation['confidence_cut']:.3f}, tuned in the fit. "
        "It, and reviewers alone, take one of a case's reviewers at random. Intervals are from a bootstrap "
        "over groups."
    )
    title = "Estimated accuracy" if evaluation.get("estimated") else "Accuracy"
    return Table(
        f"{title} of route on the reviewed cases",
        note,
        ["who decides", "accuracy", "deferred", "the team's gain"],
        rows,
        1,
    )


def _calibration_table(evaluation: _Evaluation) -> Table:
    rows = [[name, f"{100 * bins['error']:.1f}"] for name, bins in evaluation["calibration"].items()]
    return Table("Calibration", "", ["predicted accuracy of", "mean gap to the actual"], rows, 1)


def _slice_table(column: str, sliced: dict[str, Any]) -> Table:
    deciders = list(sliced["gap"])
    rows = [
        [level["value"] or "(empty)", f"{level['cases']:,}", *(interval(level[key]) for key in deciders)]
        for level in sliced["values"]
    ]
    for label, key in {"largest gap": "gap", "mean gap to the whole": "mean_gap"}.items():
        rows.append([label, "", *(f"{100 * gap:.1f}" for gap in sliced[key].values())])
    header = [column, "cases", *(_NAMES[key] for key in deciders)]
    return Table(f"Accuracy by {column}", "", header, rows, 1)


def _reviewer_table(reviewers: list[dict[str, Any]], most: int | None) -> Table:
    rows = [
        [
            reviewer["expert"],
            f"{reviewer['answers_in_fit']:,}",
            f"{reviewer['answers']:,}",
            interval(reviewer["accuracy"]),
            f"{reviewer['load']:,}",
            interval(reviewer["accuracy_on_load"]),
        ]
        for reviewer in reviewers[:most]
    ]
    shown, everyone = len(rows), len(reviewers)
    title = "Reviewers" if shown == everyone else f"The busiest {shown} of {everyone:,} reviewers"
    header = ["reviewer", "answers in the fit", "answers here", "accuracy", "cases sent", "accuracy on those"]
    return Table(title, "", header, rows, 1)


def _curves(evaluation: _Evaluation) -> Plot:
    figure, axes = grid(1, 2, share=False)
    left, right = axes[0]
    curve = evaluation["budget_curve"]
    style = styles(["team", "confidence threshold", "model", "reviewers"])
    for key in ("team", "confidence_threshold"):
        left.plot(curve["deferred"], curve[key], markevery=10, **style[_NAMES[key]])
    left.set(xlabel="share of cases deferred", ylabel="accuracy")
    right.axline((1, 1), slope=1, color="grey", linewidth=0.8)
    for name, bins in evaluation["calibration"].items():
        right.plot(bins["predicted"], bins["actual"], **style[name])
    right.set(xlabel="predicted accuracy", ylabel="actual accuracy")
    add_legend(figure)
    note = "Left: cases are deferred in order of margin, or of doubt. Right: the diagonal is ideal."
    return Plot("Budget curve and calibration", note, figure)


def _profiles(evaluation: _Evaluation) -> Plot:
    shown = evaluation["reviewers"][:_REVIEWERS_PLOTTED]
    classes = sorted({name for reviewer in shown for name in reviewer["by_class"]})[:_CLASSES_PLOTTED]
    figure, axes = grid(math.ceil(len(shown) / 3), min(len(shown), 3))
    for panel, reviewer in zip(axes.flat, shown, strict=False):
        for place, name in enumerate(classes):
            counts = reviewer["by_class"].get(name)
            if estimate := counts and proportion(*counts.values()):
                panel.vlines(place, estimate["low"], estimate["high"], alpha=0.4)
                panel.plot(place, estimate["value"], "o", color="C0", markersize=4)
        panel.set_xticks(
            np.arange(len(classes)), [name[:16] for name in classes], rotation=90, parse_math=False
        )
        panel.set(ylim=(0, 1.03), xlim=(-0.5, len(classes) - 0.5))
        panel.set_title(reviewer["expert"][:30], fontsize=10, parse_math=False)
    for panel in axes.flat[len(shown) :]:
        panel.remove()
    note = "The busiest reviewers' accuracy by class, with 95% intervals. evaluation.json has everyone's."
    return Plot("Reviewers' profiles", note, figure)
