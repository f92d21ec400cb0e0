"""The parts of a team's report that are about the whole queue: errors and costs against reviews."""

from typing import Any

from l2d_jax.report.content import Plot, Summary, Table, interval
from l2d_jax.report.panels import add_legend, grid, styles

_POLICIES = {
    "route": "route",
    "decide": "decide",
    "threshold_best_reviewer": "confidence threshold, best past reviewer",
    "model": "model alone",
    "classifier_as_given": "classifier as given",
    "constant": "always one class",
}
_MOST_PRINTED_CLASSES = 20
_Evaluation = dict[str, Any]


def as_flags(setting: dict[str, float]) -> str:
    return " ".join(f"--{flag}={value:g}" for flag, value in setting.items())


def summary(evaluation: _Evaluation) -> Summary:
    advice = evaluation["advice"]
    shown = {"error": "Errors", "cost": "Cost of the errors", "reviews": "Reviews"}
    if not evaluation["queue"]["has_costs"]:
        del shown["cost"]
    rows = [
        [name, *(f"{100 * advice[when][key]:.1f}" for when in ("before", "after"))]
        for key, name in shown.items()
    ]
    note = "Before is your classifier alone." if advice["start"] != "model" else "Before is the model alone."
    if advice["start"] != "model":
        alone = evaluation["queue"]["policies"]["model"]
        errors, cost = (100 * alone[key]["value"] for key in ("error", "cost"))
        note += f" The model is that classifier, recalibrated. With no reviews it makes {errors:.1f} errors"
        note += f", which cost {cost:.1f}." if "cost" in shown else "."
    title = "In every 100 cases" + (", by the model's own estimate" if evaluation["estimated"] else "")
    return Summary(
        advice["action"], Table(title, note, ["", "before", "after"], rows, 1), advice["certainty"]
    )


def tables(evaluation: _Evaluation) -> list[Table]:
    found = [_policy_table(evaluation["queue"]), _class_table(evaluation["queue"])]
    found += [
        _curve_table(command, points, evaluation["queue"])
        for command, points in evaluation["cost_curve"].items()
    ]
    return [
        table._replace(title=f"{table.title} (estimated)") if evaluation["estimated"] else table
        for table in found
    ]


def cost_plot(evaluation: _Evaluation) -> Plot:
    figure, axes = grid(1, 1)
    panel, queue, style = axes[0, 0], evaluation["queue"], styles(_POLICIES.values())
    for command, points in evaluation["cost_curve"].items():
        panel.plot(*([100 * point[key] for point in points] for key in ("reviews", "cost")), **style[command])
    for name in ("threshold_best_reviewer", "classifier_as_given"):
        if policy := queue["policies"].get(name):
            marker = style[_POLICIES[name]] | {"markersize": 7, "linestyle": ""}
            panel.plot(100 * policy["reviews"], 100 * policy["cost"]["value"], **marker)
    measure = "cost of the errors" if queue["has_costs"] else "errors"
    panel.set(xlabel="reviews in 100 cases", ylabel=f"{measure} in 100 cases", ylim=(0, None))
    add_legend(figure)
    note = (
        "Each point is one fee. To see what one more reviewer buys, move right by the number of reviews "
        "that they could add in 100 cases, and read how far the line falls."
    )
    return Plot("What more reviews buy", note, figure)


def _policy_table(queue: dict[str, Any]) -> Table:
    shown = {"error": "errors"} | ({"cost": "cost of errors"} if queue["has_costs"] else {})
    shown |= {"total": "cost with fees"} if queue["has_fees"] else {}
    rows = [
        [name, f"{100 * policy['reviews']:.1f}", *(interval(policy[key]) for key in shown)]
        for key, name in _POLICIES.items()
        if (policy := queue["policies"].get(key))
    ]
    note = f"Over all {queue['cases']:,} cases. The model decides those that nobody reviewed."
    return Table("The whole queue, in 100 cases", note, ["who decides", "reviews", *shown.values()], rows, 1)


def _class_table(queue: dict[str, Any]) -> Table:
    shown = {name: queue["policies"][name]["classes"] for name in ("model", *queue["saving_over"])}
    columns = [(name, score) for name in shown for score in ("precision", "recall")]
    rows = [
        [
            label,
            *(
                "" if (value := shown[name][label][score]) is None else f"{100 * value:.1f}"
                for name, score in columns
            ),
        ]
        for label in shown["model"]
    ]
    header = ["class", *(f"{name} {score}" for name, score in columns)]
    note = (
        "Precision is the share of the decisions for a class that are right. "
        "Recall is the share of its cases that are found."
    )
    return Table(
        "Precision and recall, in percent", note, header, rows, 1, len(rows) <= _MOST_PRINTED_CLASSES
    )


def _curve_table(command: str, points: list[dict[str, Any]], queue: dict[str, Any]) -> Table:
    """From the fewest reviews to the most, without the fees that add none."""
    rows, last = [], None
    for point in points[::-1]:
        if last and point["reviews"] <= last["reviews"]:
            continue
        saved = (
            f"{100 * (last['cost'] - point['cost']) / (point['reviews'] - last['reviews']):.1f}"
            if last
            else ""
        )
        rows.append(
            [as_flags(point["setting"]), *(f"{100 * point[key]:.1f}" for key in ("reviews", "cost")), saved]
        )
        last = point
    measure = "cost of errors" if queue["has_costs"] else "errors"
    header = ["setting", "reviews in 100 cases", measure, "saved by 100 more reviews"]
    note = "The last column compares each row with the one above it. It is rough where the two are close."
    return Table(f"What more reviews buy with {command}", note, header, rows, 1, False)
