"""The plots of an evaluation's report."""

import math
from typing import Any

import numpy as np

from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.scores import reviewed_key
from l2d_jax.report.content import Plot
from l2d_jax.report.intervals import proportion
from l2d_jax.report.panels import add_legend, grid, styles

_REVIEWERS_PLOTTED, _CLASSES_PLOTTED = 6, 30
_Evaluation = dict[str, Any]


def plots(evaluation: _Evaluation) -> list[Plot]:
    costs = [_costs(evaluation)] if evaluation["cost_curve"] else []
    return [*costs, _curves(evaluation), _profiles(evaluation)]


def _costs(evaluation: _Evaluation) -> Plot:
    figure, axes = grid(1, 1)
    panel, queue, style = axes[0, 0], evaluation["queue"], styles(entry.words for entry in POLICIES.values())
    for command, points in evaluation["cost_curve"].items():
        panel.plot(*([100 * point[key] for point in points] for key in ("reviews", "cost")), **style[command])
    for name in ("threshold_best_reviewer", "classifier_as_given"):
        if policy := queue["policies"].get(name):
            marker = style[POLICIES[name].words] | {"markersize": 7, "linestyle": ""}
            panel.plot(100 * policy["reviews"], 100 * policy["cost"]["value"], **marker)
    measure = "cost of the errors" if queue["has_costs"] else "errors"
    panel.set(xlabel="reviews in 100 cases", ylabel=f"{measure} in 100 cases", ylim=(0, None))
    add_legend(figure)
    note = (
        "Each point is one fee. To see what one more reviewer buys, move right by the number of reviews "
        "that they could add in 100 cases, and read how far the line falls."
    )
    return Plot("What more reviews buy", note, figure)


def _curves(evaluation: _Evaluation) -> Plot:
    figure, axes = grid(1, 2, share=False)
    left, right = axes[0]
    curve = evaluation["budget_curve"]
    shown = {POLICIES[name].words: curve[reviewed_key(name)] for name in ("route", "confidence_threshold")}
    style = styles([*shown, *evaluation["calibration"]])
    for words, accuracy in shown.items():
        left.plot(curve["deferred"], accuracy, markevery=10, **style[words])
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
