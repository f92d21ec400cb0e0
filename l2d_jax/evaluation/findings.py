"""An evaluation in plain words."""

from typing import Any

from l2d_jax.report.intervals import Estimate
from l2d_jax.report.queue import as_flags

RIVALS = {
    "constant": "always giving one class",
    "classifier_as_given": "the classifier as given",
    "model": "the model alone",
    "reviewers": "sending every case to a reviewer",
    "confidence_threshold": "a confidence threshold with a reviewer at random",
    "threshold_best_reviewer": "a confidence threshold with the best past reviewer",
}
_PARTS = {
    "recalibration": "recalibration",
    "deferring": "deferring",
    "choice_of_reviewer": "the choice of reviewer",
}
_FEW_GROUPS = 100
_Evaluation = dict[str, Any]


def findings(evaluation: _Evaluation) -> list[str]:
    queue = evaluation["queue"]
    is_priced = queue["has_costs"] or queue["has_fees"]
    sentences = [f"Do not rely on these figures: {evaluation['caveat']}."] if evaluation["caveat"] else []
    sentences += _of_cost(queue) if is_priced else _of_accuracy(evaluation)
    if queue["cases"] > evaluation["cases"]:
        sentences.append(
            f"On the whole queue of {queue['cases']:,} cases, where the model decides those that nobody "
            f"reviewed, the team is right on {evaluation['accuracy']['whole_queue']['value']:.1%}."
        )
    if evaluation["promise"]:
        sentences += promises(evaluation)
    if evaluation["groups"] < _FEW_GROUPS:
        sentences.append(f"With {evaluation['groups']} independent cases, even the intervals are rough.")
    return sentences


def promises(evaluation: _Evaluation) -> list[str]:
    promise, sentences = evaluation["promise"], []
    aim = f"an error under {100 * promise['target_error']:g}% with {promise['confidence']:.0%} confidence"
    if promise["obstacle"]:
        return [f"These figures cannot promise {aim}: {promise['obstacle']}."]
    for command, points in evaluation["cost_curve"].items():
        if point := promise[command]:
            sentences.append(
                f"With {as_flags(point['setting'])}, {command} keeps {aim}, for "
                f"{100 * point['reviews']:.1f} reviews in 100 cases."
            )
            continue
        most = points[0]
        remedy = " More test cases may allow it." if most["error"] < promise["target_error"] else ""
        sentences.append(
            f"For {command}, this log cannot promise {aim}. With the most reviewing the error is "
            f"{most['error']:.1%}, and could be as high as {most['error_bound']:.1%}.{remedy}"
        )
    return sentences


def saving(estimate: Estimate) -> str:
    """As in "route costs ... than the model alone"."""
    value, low, high = (100 * estimate[key] for key in ("value", "low", "high"))
    if value < 0:
        return f"{-value:.1f} more in 100 cases (95% interval {-high:.1f} to {-low:.1f})"
    return f"{value:.1f} less in 100 cases (95% interval {low + 0:.1f} to {high + 0:.1f})"


def _of_cost(queue: dict[str, Any]) -> list[str]:
    sentences, rival = [], queue["best_rival"]
    for command, over in queue["saving_over"].items():
        verdict = "helps" if over["model"]["low"] > 0 else "is not shown to help"
        verdict = verdict if over["model"]["value"] > 0 else "does not help here"
        subject = "Deferring" if command == "route" else "Weighing the answers"
        sentences.append(
            f"{subject} {verdict}: {command} costs {saving(over['model'])} than the model alone."
        )
    than = (
        ""
        if rival == "model"
        else "".join(
            f" {command.capitalize()} costs {saving(over[rival])} than that."
            for command, over in queue["saving_over"].items()
        )
    )
    return [*sentences, f"The best simple rival is {RIVALS[rival]}.{than}"]


def _of_accuracy(evaluation: _Evaluation) -> list[str]:
    gain, deferred = evaluation["gain_over"], evaluation["deferred"]["team"]
    if deferred == 0:
        cause = (
            "the budget allows no case"
            if evaluation["budget"] * evaluation["cases"] < 1
            else "it expects no reviewer to do better"
        )
        sentences = [f"The model never defers, since {cause}. Deferring does not help here."]
    elif gain["model"]["low"] > 0:
        sentences = [f"Deferring helps: the team is {_against(gain['model'])} the model alone."]
    elif gain["model"]["value"] > 0:
        sentences = [
            f"Deferring is not shown to help: the team is {_against(gain['model'])} the model alone, which "
            "may be chance."
        ]
    else:
        sentences = [f"Deferring does not help here: the team is {_against(gain['model'])} the model alone."]
    if deferred == 1:
        sentences.append("The model always defers: it expects a reviewer to do better on every case.")
    elif gain["best_reviewer"]["low"] <= 0:
        sentences.append(
            f"The model is not shown to add accuracy: the team is {_against(gain['best_reviewer'])} "
            "deferring every case."
        )
    rival = evaluation["best_rival"]
    verdict = "is not enough" if gain[rival]["low"] > 0 else "may be all that is needed"
    sentences.append(
        f"The best simple rival is {RIVALS[rival]}, which {verdict}: the team is {_against(gain[rival])} it."
    )
    parts = [
        f"{100 * part['value']:+.1f} from {_PARTS[name]}" for name, part in evaluation["gain_from"].items()
    ]
    start = RIVALS["classifier_as_given" if "classifier_as_given" in gain else "model"]
    sentences.append(f"In points over {start}, the team has {', '.join(parts[:-1])} and {parts[-1]}.")
    return sentences


def _against(gain: Estimate) -> str:
    interval = f"(95% interval {100 * gain['low']:+.1f} to {100 * gain['high']:+.1f})"
    if abs(gain["value"]) < 0.0005:
        return f"level {interval} with"
    return f"{100 * abs(gain['value']):.1f} points {interval} {'above' if gain['value'] > 0 else 'below'}"
