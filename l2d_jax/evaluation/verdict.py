"""An evaluation in plain words: what was found, and what to do. All of it rests on `queue.saving_over`."""

import enum
from typing import Any

from l2d_jax.evaluation.curves import as_flags
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.report.intervals import Estimate

_SUBJECTS = {"route": "Deferring", "decide": "Weighing the answers"}
_ACTIONS = {
    "model": "Let the model decide alone. This log does not show that reviews pay.",
    "route": "Hand the cases that the model picks to the reviewers that it names",
    "decide": "Ask the reviewers that the model names, and let it weigh their answers",
}
_FEW_GROUPS = 100
_Evaluation = dict[str, Any]


class Verdict(enum.Enum):
    """With its words: against the model alone, and against any other policy."""

    BETTER = "helps", "beats"
    UNSURE = "is not shown to help", "is not shown to beat"
    NO_BETTER = "does not help here", "does not beat"

    @classmethod
    def of(cls, saving: Estimate) -> "Verdict":
        """The one rule: a claim needs the whole interval on its side."""
        return cls.BETTER if saving["low"] > 0 else cls.UNSURE if saving["high"] > 0 else cls.NO_BETTER


def findings(evaluation: _Evaluation) -> list[str]:
    queue, rival = evaluation["queue"], evaluation["queue"]["best_rival"]
    sentences = [
        *_caveat(evaluation),
        *(_judged(queue, command, "model") for command in queue["saving_over"]),
    ]
    sentences.append(f"The best simple rival is {POLICIES[rival].words}.")
    if rival != "model":
        sentences += [_judged(queue, command, rival) for command in queue["saving_over"]]
    sentences += _of_route(evaluation)
    sentences += _promises(evaluation).values()
    if evaluation["groups"] < _FEW_GROUPS:
        sentences.append(f"With {evaluation['groups']} independent cases, even the intervals are rough.")
    return sentences


def advice(evaluation: _Evaluation) -> dict[str, Any]:
    """What a manager should do. `before` is the user's own classifier alone, or else the model alone."""
    queue, promise, promises = evaluation["queue"], evaluation["promise"], _promises(evaluation)
    if kept := [command for command in queue["saving_over"] if promise and promise[command]]:
        policy = min(kept, key=lambda command: promise[command]["reviews"])
        setting, certainty = promise[policy]["setting"], [promises[policy]]
        after = {key: promise[policy][key] for key in ("error", "cost", "reviews")}
    else:
        policy = _shown_to_be_best(queue["saving_over"])
        given = {"fee": queue["fee"], "surcharge": queue["surcharge"] or None}
        setting = {flag: value for flag, value in given.items() if value is not None}
        after = _figures(queue["policies"][policy])
        certainty = [*_certainty(queue, policy), *list(promises.values())[-1:]]
    if evaluation["caveat"]:
        action = "Check against independent labels on new cases before you act."
    elif kept and not after["reviews"]:
        action = "Let the model decide alone. It keeps the target with no reviews."
    else:
        action = _ACTIONS[policy] + (
            "" if policy == "model" else f" ({_command(evaluation, policy, setting)})."
        )
    start = _start(queue)
    return {
        "policy": policy,
        "action": action,
        "start": start,
        "before": _figures(queue["policies"][start]),
        "after": after,
        "certainty": [*_caveat(evaluation), *certainty],
    }


def _judged(queue: dict[str, Any], command: str, other: str) -> str:
    """The one sentence that compares a command with another policy."""
    saving = queue["saving_over"][command][other]
    (helps, beats), words = Verdict.of(saving).value, POLICIES[other].words
    is_priced, is_less = queue["has_costs"] or queue["has_fees"], saving["value"] >= 0
    value, *ends = (100 * saving[key] * (1 if is_less else -1) + 0.0 for key in ("value", "low", "high"))
    amount = (
        f"costs {value:.1f} {'less' if is_less else 'more'}"
        if is_priced
        else f"makes {value:.1f} {'fewer' if is_less else 'more'} errors"
    )
    claim, than = (helps, f" than {words}") if other == "model" else (f"{beats} {words}", "")
    return (
        f"{_SUBJECTS[command]} {claim}: in 100 cases, {command} {amount}{than} "
        f"(95% interval {min(ends):.1f} to {max(ends):.1f})."
    )


def _shown_to_be_best(saving_over: dict[str, Any]) -> str:
    """Each way is more work than the one before, so it must beat that by more than chance."""
    best = "model"
    for command, over in saving_over.items():
        if Verdict.of(over[best]) is Verdict.BETTER:
            best = command
    return best


def _certainty(queue: dict[str, Any], policy: str) -> list[str]:
    savings, others = queue["saving_over"], dict.fromkeys(["model", queue["best_rival"]])
    if policy == "model":  # so the command that came nearest is what the reader must hear of
        policy, others = max(savings, key=lambda name: savings[name]["model"]["value"]), {"model": None}
    tried = f"This was tried on {queue['cases']:,} past cases."
    return [tried, *(_judged(queue, policy, other) for other in others)]


def _of_route(evaluation: _Evaluation) -> list[str]:
    """Where its gain comes from."""
    queue, deferred, sentences = evaluation["queue"], evaluation["deferred"]["team"], []
    if deferred == 0:
        is_barred = evaluation["budget"] * queue["cases"] < 1
        cause = "the budget allows no case" if is_barred else "it expects no reviewer to be worth asking"
        sentences.append(f"The model never defers, since {cause}.")
    elif deferred == 1:
        sentences.append("The model always defers: it expects a reviewer to do better on every case.")
    elif Verdict.of(queue["saving_over"]["route"]["best_reviewer"]) is not Verdict.BETTER:
        sentences.append(_judged(queue, "route", "best_reviewer"))
    if not (queue["has_costs"] or queue["has_fees"]):
        *parts, last = (
            f"{100 * part['value']:+.1f} from {name.replace('_', ' ')}"
            for name, part in evaluation["gain_from"].items()
        )
        start = POLICIES[_start(queue)].words
        sentences.append(
            f"On the reviewed cases, in points of accuracy over {start}, route has {', '.join(parts)} and "
            f"{last}."
        )
    return sentences


def _promises(evaluation: _Evaluation) -> dict[str, str]:
    """A sentence for each command, or one for the obstacle to any promise."""
    if not (promise := evaluation["promise"]):
        return {}
    aim = f"an error under {100 * promise['target_error']:g}% with {promise['confidence']:.0%} confidence"
    if promise["obstacle"]:
        return {"obstacle": f"These figures cannot promise {aim}: {promise['obstacle']}."}
    sentences = {}
    for command, (most, *_) in evaluation["cost_curve"].items():
        if point := promise[command]:
            sentences[command] = (
                f"With {as_flags(point['setting'])}, {command} keeps {aim}, for "
                f"{100 * point['reviews']:.1f} reviews in 100 cases."
            )
        else:
            remedy = " More test cases may allow it." if most["error"] < promise["target_error"] else ""
            sentences[command] = (
                f"For {command}, this log cannot promise {aim}. With the most reviewing the error is "
                f"{most['error']:.1%}, and could be as high as {most['error_bound']:.1%}.{remedy}"
            )
    return sentences


def _command(evaluation: _Evaluation, policy: str, setting: dict[str, float]) -> str:
    """All that the figures rest on. `decide` keeps no state, so only a dispatcher can hold it to a budget."""
    limits = setting | ({"budget": evaluation["budget"]} if evaluation["budget"] < 1 else {})
    command = f"l2d {policy} {as_flags(limits)}".strip()
    if policy == "decide" and "budget" in limits:
        command = "a Dispatcher with " + ", ".join(f"{name}={value:g}" for name, value in limits.items())
    tables = [name for name in ("costs", "rota") if evaluation["queue"][f"has_{name}"]]
    return f"{command}, with the same {' and '.join(tables)}" if tables else command


def _caveat(evaluation: _Evaluation) -> list[str]:
    return [f"Do not rely on these figures: {evaluation['caveat']}."] if evaluation["caveat"] else []


def _start(queue: dict[str, Any]) -> str:
    return "classifier_as_given" if "classifier_as_given" in queue["policies"] else "model"


def _figures(policy: dict[str, Any]) -> dict[str, float]:
    return {"error": policy["error"]["value"], "cost": policy["cost"]["value"], "reviews": policy["reviews"]}
