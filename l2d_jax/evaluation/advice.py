"""What to do, for a reader who acts on the first line and reads no further."""

from typing import Any

from l2d_jax.evaluation import findings, verdict
from l2d_jax.evaluation.findings import Evaluation, judged
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.verdict import Queue
from l2d_jax.notices import counted

_REFIT = "Fit again on more labelled cases like these, which the classifier has not trained on"
_KEEP_REVIEWS = "Keep the reviews that are made now, and let one reviewer decide each such case"
_NEARLY_ALL = 0.95  # of the cases, for the logged reviews to speak for reviewing every case


def in_words(evaluation: Evaluation) -> dict[str, Any]:
    """Its `findings` and its `advice`."""
    advised, found = advice(evaluation), findings.findings(evaluation)
    if advised["labels_needed"] and not evaluation["caveat"]:
        found.insert(0, advised["action"])
    return {"findings": found, "advice": advised}


def advice(evaluation: Evaluation) -> dict[str, Any]:
    """`before` is the user's own classifier alone, or else the model alone. No `policy` means no `after`."""
    queue = evaluation["queue"]
    start = findings.start(queue)
    nothing = {"policy": None, "setting": None, "after": None, "labels_needed": None}
    found = _unreliable(evaluation) if evaluation["caveat"] else _promised(evaluation) or _best(evaluation)
    if found.get("policy") and (part := findings.part_covered(queue)):
        found["action"] += f" The figures cover only {part}."
    return nothing | found | {"start": start, "before": _figures(queue["policies"][start])}


def _unreliable(evaluation: Evaluation) -> dict[str, Any]:
    certainty = [*findings.caveat(evaluation), *findings.promises(evaluation).values()]
    if evaluation["estimated"]:
        return _too_few_labels(evaluation["queue"]) | {"certainty": certainty}
    remedy = (
        "Label a random sample of test cases"
        if evaluation["reference"] == "others"
        else "Do as the warning says"
    )
    action = f"Do not act on these figures: {evaluation['caveat']}. {remedy}, and evaluate again."
    return {"action": action, "certainty": certainty}


def _promised(evaluation: Evaluation) -> dict[str, Any] | None:
    queue, promise = evaluation["queue"], evaluation["promise"] or {}
    kept = [name for name in queue["saving_over"] if promise.get(name) and not promise[name]["is_outdone"]]
    if not kept:
        return None
    policy = min(kept, key=lambda command: promise[command]["price"])
    point = promise[policy]
    action = POLICIES[policy].action
    if not point["reviews"]:
        action = f"{POLICIES['model'].action}. It keeps the target with no reviews"
    action += f" ({_command(evaluation, policy, point['setting'])})."
    action += findings.where_costs_are(evaluation, point["setting"])
    return {
        "policy": policy,
        "setting": point["setting"],
        "action": action,
        "after": {key: point[key] for key in ("error", "cost", "reviews")},
        "certainty": [findings.promises(evaluation)[policy]],
    }


def _best(evaluation: Evaluation) -> dict[str, Any]:
    queue, promise = evaluation["queue"], evaluation["promise"]
    policy, saved = verdict.best_policy(queue), verdict.reviews_save(queue)
    nearest = policy if policy in saved else max(saved, key=lambda name: saved[name]["value"])
    refuted = [] if policy in queue["saving_over"] else verdict.refuted_claims(queue)
    found = {} if policy is None else _to_take_up(evaluation, policy)
    if refuted:
        action = f"Do not pick reviews by this model yet: {findings.overclaim(queue, refuted[0])}. {_REFIT}."
        found["action"] = f"{action} Until then: {found['action']}" if policy else action
    elif policy is None:
        found = _too_few_labels(queue)
    if promise and not any(promise[command] for command in queue["saving_over"]):
        unmet = f"This log cannot promise {findings.aim(promise)}."
        is_urgent = refuted or policy is None
        found["action"] = f"{found['action']} {unmet}" if is_urgent else f"{unmet} {found['action']}"
    return found | {"certainty": _certainty(evaluation, nearest, nearest == policy)}


def _certainty(evaluation: Evaluation, policy: str, is_advised: bool) -> list[str]:
    """Of the advised way to use reviews, or else of the one that came nearest."""
    queue = evaluation["queue"]
    others = dict.fromkeys([verdict.best_alone(queue), *([queue["best_rival"]] if is_advised else [])])
    known = {} if verdict.refuted_claim(queue, policy) else verdict.savings(queue)[policy]
    labelled = f", of which {queue['labelled']:,} have a label" if queue["labelled"] < queue["cases"] else ""
    return [
        f"This was tried on {counted(queue['cases'], 'past case')}{labelled}.",
        *findings.refutations(queue),
        *(judged(queue, policy, other) for other in others if other in known),
        *list(findings.promises(evaluation).values())[-1:],
    ]


def _too_few_labels(queue: Queue) -> dict[str, Any]:
    more = verdict.labels_needed(queue)
    cases = "test cases" if more <= queue["cases"] - queue["labelled"] else "reviewed test cases"
    action = (
        f"Too few labels to tell whether reviews pay. Label about {more:,} more {cases}, drawn at random."
    )
    return {"action": action, "labels_needed": more}


def _to_take_up(evaluation: Evaluation, policy: str) -> dict[str, Any]:
    queue, action, setting = evaluation["queue"], POLICIES[policy].action.format_map(evaluation), None
    reviewed = queue["policies"][policy]["reviews"] * queue["cases"]
    if policy == "reviewers" and reviewed < _NEARLY_ALL * findings.all_cases(queue):
        action = _KEEP_REVIEWS
    within = " within the budget and the rota" if evaluation["budget"] < 1 or queue["has_rota"] else ""
    if policy in queue["saving_over"]:
        setting = {"fee": queue["fee"]} | ({"surcharge": queue["surcharge"]} if queue["surcharge"] else {})
        action += f" ({_command(evaluation, policy, setting)})."
    elif not queue["policies"][policy]["reviews"] and verdict.is_futile(queue):
        action += f". The test cases show that reviews{within} save next to nothing after their fees."
    else:
        action += within if queue["policies"][policy]["reviews"] else ""
        action += f". The test cases favour that over {' and '.join(queue['saving_over'])} with this model."
    after = _figures(queue["policies"][policy])
    return {"policy": policy, "setting": setting, "action": action, "after": after}


def _command(evaluation: Evaluation, policy: str, setting: dict[str, Any]) -> str:
    """All that the figures rest on."""
    limits = setting | ({"budget": evaluation["budget"]} if evaluation["budget"] < 1 else {})
    command = f"l2d {policy} {findings.flags_of(evaluation, policy, limits)}"
    tables = [
        name for name in ("costs", "rota") if evaluation["queue"][f"has_{name}"] and name not in setting
    ]
    return f"{command}, with the same {' and '.join(tables)}" if tables else command


def _figures(policy: dict[str, Any]) -> dict[str, float]:
    return {"error": policy["error"]["value"], "cost": policy["cost"]["value"], "reviews": policy["reviews"]}
