"""An evaluation as a report: for a terminal, and as files."""

import json
import os
from typing import Any

import pandas as pd

from l2d_jax.evaluation.advice import in_words
from l2d_jax.evaluation.curves import as_flags
from l2d_jax.evaluation.findings import all_cases, costs_file, part_covered
from l2d_jax.evaluation.migrate import earlier_files, migrated
from l2d_jax.evaluation.plots import plots
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.scores import reviewed_key
from l2d_jax.files import local_path
from l2d_jax.io.writing import escaped
from l2d_jax.notices import counted
from l2d_jax.report.content import Report, Summary, Table, interval
from l2d_jax.report.folder import ReportFolder
from l2d_jax.report.intervals import Estimate
from l2d_jax.report.render import as_html, as_latex, as_text

_FILES = ("evaluation.json", "report.html", "tables.tex")
_REFERENCES = {
    "labels": "Accuracies are",
    "others": "Each answer counts as a case, and accuracy here means agreement with the other reviewers,",
    "estimate": "There are no true labels, so all figures are the model's own ESTIMATES,",
}
_REVIEWERS_IN_TERMINAL, _MOST_PRINTED_CLASSES = 20, 20
_Evaluation = dict[str, Any]


def summarise(evaluation: _Evaluation, folder: str | os.PathLike[str] | None = None) -> str:
    """For a terminal. The advice comes both first and last, since the tables may fill the screen.

    With the `folder` that gets the report, the advised command names its files there.
    """
    if folder:
        evaluation = evaluation | in_words(evaluation | {"folder": local_path(folder)})
    tables = _tables(evaluation, _REVIEWERS_IN_TERMINAL)
    action = f"What to do: {evaluation['advice']['action']}"
    remarks = [*_findings(evaluation), action]
    return f"{action}\n\n{as_text(Report('', _lead(evaluation), tables, [], remarks))}"


def require_report_folder(folder: str | os.PathLike[str]) -> None:
    _folder(folder).require_replaceable(_FILES)


def write_report(evaluation: _Evaluation, folder: str | os.PathLike[str]) -> None:
    """Writes evaluation.json, report.html and tables.tex, and any table of costs that a promise needs."""
    report = _report(migrated(evaluation))
    as_json = json.dumps(evaluation, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    files = dict(zip(_FILES, (as_json, as_html(report, {}), as_latex(report)), strict=True))
    for command in POLICIES:
        if (point := (evaluation.get("promise") or {}).get(command)) and "costs" in point["setting"]:
            costs, _ = escaped(pd.DataFrame(point["setting"]["costs"]))
            files[costs_file(command)] = costs.to_csv(index=False)
    _folder(folder).write(files)


def _folder(folder: str | os.PathLike[str]) -> ReportFolder:
    found = ReportFolder(local_path(folder), "evaluation")
    if earlier := earlier_files(found.path):
        found.adopt(earlier)
    return found


def _findings(evaluation: _Evaluation) -> list[str]:
    return [sentence for sentence in evaluation["findings"] if sentence != evaluation["advice"]["action"]]


def _report(evaluation: _Evaluation) -> Report:
    remarks = [*_findings(evaluation), *(f"Warning: {warning}" for warning in evaluation["warnings"])]
    lead, tables = _lead(evaluation), _tables(evaluation, None)
    return Report("Does deferring help?", lead, tables, plots(evaluation), remarks, _summary(evaluation))


def _summary(evaluation: _Evaluation) -> Summary:
    advice, queue = evaluation["advice"], evaluation["queue"]
    if more := advice.get("labels_needed"):  # an error rate with no interval would be taken for a fact
        counts = [["Have a label", f"{queue['labelled']:,}"], ["Still need one, about", f"{more:,}"]]
        return Summary(advice["action"], Table("Labels", "", ["", "cases"], counts, 1), advice["certainty"])
    shown = {"error": "Errors", "cost": "Cost of the errors", "reviews": "Reviews"}
    if not evaluation["queue"]["has_costs"]:
        del shown["cost"]
    columns = ["before", "after"] if advice["after"] else ["before"]
    rows = [[name, *(_percent(advice[when][key]) for when in columns)] for key, name in shown.items()]
    promise = evaluation["promise"]
    if promise and (target := promise["target_recall"]) and advice["after"]:
        before, after = (
            evaluation["queue"]["policies"][advice[key]]["classes"][target["class"]]
            for key in ("start", "policy")
        )
        point = promise.get(advice["policy"])
        after = point if point and point["setting"] == advice["setting"] else after
        rows.append(
            [
                f"Found, of 100 cases of {target['class']!r}",
                *(_percent(each["recall"]) for each in (before, after)),
            ]
        )
    note = f"Before is {'the model' if advice['start'] == 'model' else 'your classifier'} alone."
    if advice["start"] != "model" and advice["after"]:
        alone = evaluation["queue"]["policies"]["model"]
        errors, cost = (100 * alone[key]["value"] for key in ("error", "cost"))
        note += " The model is that classifier, recalibrated."
        note += f" With no reviews it makes {errors:.1f} errors"
        note += f", which cost {cost:.1f}." if "cost" in shown else "."
    title = f"In every 100 of {part}" if (part := part_covered(queue)) else "In every 100 cases"
    title += ", by the model's own estimate" if evaluation["estimated"] else ""
    return Summary(advice["action"], Table(title, note, ["", *columns], rows, 1), advice["certainty"])


def _lead(evaluation: _Evaluation) -> str:
    queue = evaluation["queue"]
    of_all = f" of all {all_cases(queue):,} test cases" if part_covered(queue) else ""
    budget = f", with at most {evaluation['budget']:.1%}{of_all} deferred" if evaluation["budget"] < 1 else ""
    labels = f" and {counted(queue['labelled'], 'label')}" if 0 < queue["labelled"] < queue["cases"] else ""
    unless = ", unless the rota prices it" if queue["has_rota"] else ""
    fee = f" A review costs {queue['fee']:g} of an error{unless}." if queue["fee"] else ""
    return (
        f"The method {evaluation['method']} on {counted(queue['cases'], 'case')} with "
        f"{counted(evaluation['reviews'], 'review')}{labels}{budget}. A case can go only to a reviewer who "
        f"answered it.{fee} {_REFERENCES[evaluation['reference']]} in percent, with 95% intervals."
    )


def _tables(evaluation: _Evaluation, most_reviewers: int | None) -> list[Table]:
    queue, mark = evaluation["queue"], " (estimated)" if evaluation["estimated"] else ""
    of_policies = [
        _policy_table(evaluation),
        _class_table(queue),
        *(_curve_table(command, points, queue) for command, points in evaluation["cost_curve"].items()),
    ]
    return [
        *(table._replace(title=table.title + mark) for table in of_policies if table.rows),
        _calibration_table(evaluation),
        *(_slice_table(column, sliced) for column, sliced in evaluation["slices"].items()),
        _reviewer_table(evaluation["reviewers"], most_reviewers),
    ]


def _policy_table(evaluation: _Evaluation) -> Table:
    queue = evaluation["queue"]
    shown = {"error": "errors"} | ({"cost": "cost of errors"} if queue["has_costs"] else {})
    shown |= {"total": "cost with fees"} if queue["has_fees"] else {}
    # Figures that cannot be relied on show no saving.
    saver = [] if evaluation["caveat"] else [evaluation["advice"]["policy"]]
    saver = [name if name in queue["saving_over"] else "route" for name in saver]
    rows = [
        [
            entry.words,
            _percent(policy["reviews"]),
            _percent(policy["claimed_error"]),
            *(interval(policy[key]) for key in shown),
            *(interval(queue["saving_over"][command].get(name), "+") for command in saver),
        ]
        for name, entry in POLICIES.items()
        if (policy := queue["policies"].get(name))
    ]
    note = (
        "The model decides the cases that nobody reviewed. Claimed errors are those that a policy's own "
        "probabilities expect. Savings are paired by case, and intervals count whole groups. The threshold "
        "with a random reviewer was tuned in the fit, and defers up to a confidence of "
        f"{evaluation['confidence_cut']:.3f}."
    )
    header = [
        "who decides",
        "reviews",
        "claimed errors",
        *shown.values(),
        *(f"{name} saves" for name in saver),
    ]
    covered = f"Only {part}" if (part := part_covered(queue)) else "The whole queue"
    return Table(f"{covered}, in 100 cases", note, header, rows, 1)


def _class_table(queue: dict[str, Any]) -> Table:
    shown = {name: queue["policies"][name]["classes"] for name in ("model", *queue["saving_over"])}

    def cells(scores: dict[str, Any]) -> list[str]:
        recall = Estimate(value=scores["recall"], low=scores["recall_low"], high=scores["recall_high"])
        return [
            _percent(scores["precision"]),
            _percent(recall["value"]) if recall["low"] is None else interval(recall),
        ]

    rows = [
        [label, *(cell for name in shown for cell in cells(shown[name][label]))] for label in shown["model"]
    ]
    header = ["class", *(f"{name} {score}" for name in shown for score in ("precision", "recall"))]
    note = (
        "Precision is the share of the decisions for a class that are right. "
        "Recall is the share of its cases that are found. Both are from the labelled cases."
    )
    return Table(
        "Precision and recall, in percent", note, header, rows, 1, len(rows) <= _MOST_PRINTED_CLASSES
    )


def _curve_table(command: str, points: list[dict[str, Any]], queue: dict[str, Any]) -> Table:
    """From the fewest reviews to the most, without the fees that add none."""
    rows: list[list[str]] = []
    last: dict[str, Any] = {}
    for point in points[::-1]:
        if last and point["reviews"] <= last["reviews"]:
            continue
        saved = (last["cost"] - point["cost"]) / (point["reviews"] - last["reviews"]) if last else None
        rows.append([as_flags(point["setting"]), *map(_percent, (point["reviews"], point["cost"], saved))])
        last = point
    measure = "cost of errors" if queue["has_costs"] else "errors"
    header = ["setting", "reviews in 100 cases", measure, "saved by 100 more reviews"]
    note = "The last column compares each row with the one above it. It is rough where the two are close."
    return Table(f"What more reviews buy with {command}", note, header, rows, 1, False)


def _calibration_table(evaluation: _Evaluation) -> Table:
    rows = [[name, _percent(bins["error"])] for name, bins in evaluation["calibration"].items()]
    return Table("Calibration", "", ["predicted accuracy of", "mean gap to the actual"], rows, 1)


def _slice_table(column: str, sliced: dict[str, Any]) -> Table:
    deciders = list(sliced["gap"])
    rows = [
        [level["value"] or "(empty)", f"{level['cases']:,}", *(interval(level[key]) for key in deciders)]
        for level in sliced["values"]
    ]
    for label, key in {"largest gap": "gap", "mean gap to the whole": "mean_gap"}.items():
        rows.append([label, "", *(_percent(gap) for gap in sliced[key].values())])
    words = {reviewed_key(name): entry.words for name, entry in POLICIES.items()}
    header = [column, "cases", *(words[key] for key in deciders)]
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


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"
