"""The rule that picks what to advise. It reads only an evaluation's `queue`, and `advice.py` words it."""

import math
from typing import Any

from l2d_jax.evaluation.policies import BASELINES, POLICIES
from l2d_jax.report.intervals import Estimate

_ALONE = ("model", "classifier_as_given")
_POWER = 2.0  # times the labels at which an interval would just decide, for four chances in five that it does
_FEWEST_MORE = 50
Queue = dict[str, Any]


def savings(queue: Queue) -> dict[str, dict[str, Estimate]]:
    """Of each command, and each rival that keeps the budget and the capacities."""
    return queue["saving_over"] | queue["rivals_saving_over"]


def best_policy(queue: Queue) -> str | None:
    """The policy that the test cases bear out, if there is one."""
    alone, over = best_alone(queue), savings(queue)
    paying = [
        name
        for name, saving in reviews_save(queue).items()
        if saving["low"] > 0 and not refuted_claim(queue, name) and not _is_outdone(queue, name)
    ]
    if paying:  # a command, where one is among them, can simply be run
        return max(paying, key=lambda name: (name in queue["saving_over"], over[name][alone]["value"]))
    if alone != "model" and all(saving[alone]["high"] < 0 for saving in queue["saving_over"].values()):
        return alone
    return alone if is_futile(queue) and not _is_outdone(queue, alone) else None


def is_futile(queue: Queue) -> bool:
    """Whether reviews are shown not to pay. A model that is refuted cannot show it: it picks them badly."""
    return not _not_ruled_out(queue) and not refuted_claim(queue, "model")


def best_alone(queue: Queue) -> str:
    """The better way to do without reviews."""
    saving = savings(queue).get("model", {}).get("classifier_as_given")
    is_worse = saving is not None and (saving["high"] < 0 or saving["value"] < -queue["negligible"])
    return "classifier_as_given" if is_worse else "model"


def reviews_save(queue: Queue) -> dict[str, Estimate]:
    """Over `best_alone`, for each policy that asks for reviews and that a user can take up."""
    alone = best_alone(queue)
    return {
        name: over[alone]
        for name, over in savings(queue).items()
        if POLICIES[name].action and name not in _ALONE
    }


def refuted_claim(queue: Queue, policy: str) -> str | None:
    """Of the policy and the model that it rests on, the one whose probabilities the test cases refute."""
    resting_on = [] if policy in BASELINES[1:] else ["model", policy]
    return next((name for name in resting_on if queue["policies"][name]["is_refuted"]), None)


def refuted_claims(queue: Queue) -> list[str]:
    """Those that stand against a command."""
    return list(dict.fromkeys(filter(None, (refuted_claim(queue, name) for name in queue["saving_over"]))))


def labels_needed(queue: Queue) -> int:
    """About how many more, to show that reviews pay or that they do not, if the present estimates hold."""

    def growth(saving: Estimate, distance: float) -> float:
        return _POWER * ((saving["high"] - saving["low"]) / 2 / max(distance, 1e-9)) ** 2

    unsure, negligible = _not_ruled_out(queue), queue["negligible"]
    to_show = min(growth(saving, saving["value"]) for saving in reviews_save(queue).values())
    to_rule_out = max((growth(saving, negligible - saving["value"]) for saving in unsure), default=math.inf)
    # With no label, the intervals are as if the model's beliefs were the labels of all cases.
    total = min(to_show, to_rule_out) * (queue["labelled"] or queue["cases"])
    # Estimates from a few labels will move, so look again before labelling very many.
    more = max(min(total - queue["labelled"], 10 * max(queue["labelled"], _FEWEST_MORE)), _FEWEST_MORE)
    unit = 10 ** int(math.log10(more))
    return math.ceil(more / unit) * unit


def _not_ruled_out(queue: Queue) -> list[Estimate]:
    """The savings from reviews that may be more than negligible, over the model and over `best_alone`."""
    over = savings(queue)
    least = (
        min(saving, over[name]["model"], key=lambda each: each["high"])
        for name, saving in reviews_save(queue).items()
    )
    return [saving for saving in least if saving["high"] > queue["negligible"]]


def _is_outdone(queue: Queue, policy: str) -> bool:
    over = savings(queue)
    ours = over.get(policy, {})
    return any(ours[name]["high"] < 0 for name in BASELINES[1:] if name in over and name in ours)
