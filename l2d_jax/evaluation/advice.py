"""What a manager should do: the way to run the queue, its effect, and how sure that is."""

from typing import Any

from l2d_jax.evaluation.findings import RIVALS, promises, saving
from l2d_jax.report.queue import as_flags

_ACTIONS = {
    "model": "Let the model decide alone. This log does not show that reviews pay.",
    "route": "Hand the cases that the model picks to the reviewers that it names",
    "decide": "Ask the reviewers that the model names, and let it weigh their answers",
}


def advice(evaluation: dict[str, Any]) -> dict[str, Any]:
    """`before` is the user's own classifier alone, or else the model alone."""
    queue, promise = evaluation["queue"], evaluation["promise"]
    start = "classifier_as_given" if "classifier_as_given" in queue["policies"] else "model"
    kept = [command for command in evaluation["cost_curve"] if promise and promise[command]]
    if kept:
        policy = min(kept, key=lambda command: promise[command]["reviews"])
        point = promise[policy]
        setting, after = point["setting"], {key: point[key] for key in ("error", "cost", "reviews")}
    else:
        policy = _shown_to_be_best(queue["saving_over"])
        setting = {
            flag: queue[flag]
            for flag in ("fee", "surcharge")
            if queue[flag] or (flag == "fee" and queue[flag] == 0)
        }
        after = _figures(queue["policies"][policy])
    action = _ACTIONS[policy]
    if policy != "model":
        action += f" ({_command(evaluation, policy, setting)})."
    if kept and not after["reviews"]:
        action = "Let the model decide alone. It keeps the target with no reviews."
    certainty = [] if kept else _certainty(evaluation, policy)
    if promise:
        sentences = promises(evaluation)
        certainty += [sentences[list(evaluation["cost_curve"]).index(policy)]] if kept else sentences[-1:]
    if evaluation["caveat"]:
        action = "Check against independent labels on new cases before you act."
        certainty.insert(0, f"Do not rely on these figures: {evaluation['caveat']}.")
    return {
        "policy": policy,
        "action": action,
        "start": start,
        "before": _figures(queue["policies"][start]),
        "after": after,
        "certainty": certainty,
    }


def _command(evaluation: dict[str, Any], policy: str, setting: dict[str, float]) -> str:
    """All that the figures rest on. `decide` keeps no state, so only a dispatcher can hold it to a budget."""
    limits = setting | ({"budget": evaluation["budget"]} if evaluation["budget"] < 1 else {})
    command = f"l2d {policy} {as_flags(limits)}".strip()
    if policy == "decide" and "budget" in limits:
        command = "a Dispatcher with " + ", ".join(f"{name}={value:g}" for name, value in limits.items())
    tables = [name for name in ("costs", "rota") if evaluation["queue"][f"has_{name}"]]
    return f"{command}, with the same {' and '.join(tables)}" if tables else command


def _shown_to_be_best(saving_over: dict[str, Any]) -> str:
    """Each way is more work than the one before, so it must beat that by more than chance."""
    best = "model"
    for command, over in saving_over.items():
        if over[best]["low"] > 0:
            best = command
    return best


def _figures(policy: dict[str, Any]) -> dict[str, float]:
    return {"error": policy["error"]["value"], "cost": policy["cost"]["value"], "reviews": policy["reviews"]}


def _certainty(evaluation: dict[str, Any], policy: str) -> list[str]:
    queue = evaluation["queue"]
    savings, rival = queue["saving_over"], queue["best_rival"]
    command = max(savings, key=lambda name: savings[name]["model"]["value"]) if policy == "model" else policy
    over, measure = savings[command], "errors cost" if queue["has_costs"] else "errors come to"
    measure = "errors and fees cost" if queue["has_fees"] else measure
    is_unsure = over["model"]["low"] <= 0 <= over["model"]["high"]
    chance = "That could be chance." if is_unsure else "That is more than chance."
    sentences = [
        f"This was tried on {queue['cases']:,} past cases. With reviews, {measure} {saving(over['model'])} "
        f"than with the model alone. {chance}"
    ]
    if policy != "model" and rival != "model":
        verdict = "does worse" if over[rival]["low"] > 0 else "may do as well"
        verdict = "does better" if over[rival]["high"] < 0 else verdict
        sentences.append(f"The best simple rule, {RIVALS[rival]}, {verdict}.")
    return sentences
