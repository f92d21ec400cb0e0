"""What an evaluation found, in sentences."""

import shlex
from pathlib import Path
from typing import Any

from l2d_jax.evaluation.curves import as_flags
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.verdict import Queue, refuted_claim, refuted_claims, savings
from l2d_jax.notices import counted
from l2d_jax.report.intervals import Verdict

_SUBJECTS = {"route": "Deferring", "decide": "Weighing the answers"}
_WORDS = {  # against the model alone, and against any other policy
    Verdict.BETTER: ("helps", "beats"),
    Verdict.UNSURE: ("is not shown to help", "is not shown to beat"),
    Verdict.NO_BETTER: ("does not help here", "does not beat"),
}
_FEW_GROUPS = 100
_ANY_FOLDER = "DIR"
Evaluation = dict[str, Any]


def findings(evaluation: Evaluation) -> list[str]:
    """Figures that cannot be relied on, and probabilities that are refuted, support no claim of a gain."""
    queue, rival = evaluation["queue"], evaluation["queue"]["best_rival"]
    if evaluation["caveat"]:
        return [*caveat(evaluation), *promises(evaluation).values()]
    commands = [command for command in queue["saving_over"] if not refuted_claim(queue, command)]
    sentences = [*refutations(queue), *(judged(queue, command, "model") for command in commands)]
    sentences.append(f"The best simple rival is {POLICIES[rival].words}.")
    if rival != "model":
        sentences += [judged(queue, command, rival) for command in commands]
    if "route" in commands:
        sentences += _of_route(evaluation)
    sentences += promises(evaluation).values()
    if evaluation["groups"] < _FEW_GROUPS:
        sentences.append(f"With {evaluation['groups']} independent cases, even the intervals are rough.")
    return sentences


def caveat(evaluation: Evaluation) -> list[str]:
    return [f"Do not rely on these figures: {evaluation['caveat']}."] if evaluation["caveat"] else []


def refutations(queue: Queue) -> list[str]:
    return [
        f"The test cases refute the probabilities: {overclaim(queue, name)}."
        for name in refuted_claims(queue)
    ]


def overclaim(queue: Queue, name: str) -> str:
    claimed, error = queue["policies"][name]["claimed_error"], queue["policies"][name]["error"]["value"]
    return (
        f"{POLICIES[name].words} claims {100 * claimed:.1f} errors in 100 cases, and makes {100 * error:.1f}"
    )


def judged(queue: Queue, policy: str, other: str) -> str:
    """The one sentence that compares a policy with another."""
    saving, ours = savings(queue)[policy][other], POLICIES[policy].words
    (helps, beats), words = _WORDS[Verdict.of(saving)], POLICIES[other].words
    is_less = saving["value"] >= 0
    value, *ends = (100 * saving[key] * (1 if is_less else -1) + 0.0 for key in ("value", "low", "high"))
    amount = f"makes {value:.1f} {'fewer' if is_less else 'more'} errors"
    if queue["has_costs"] or queue["has_fees"]:
        amount = f"costs {value:.1f} {'less' if is_less else 'more'}"
    subject = _SUBJECTS.get(policy, f"Relying on {ours}")
    claim, than = (helps, f" than {words}") if other == "model" else (f"{beats} {words}", "")
    than += " in errors and fees" if queue["has_fees"] else ""
    return (
        f"{subject} {claim}: in 100 cases, {ours if policy in _SUBJECTS else 'that'} {amount}{than} "
        f"(95% interval {min(ends):.1f} to {max(ends):.1f})."
    )


def aim(promise: dict[str, Any]) -> str:
    error, recall = promise["target_error"], promise["target_recall"]
    parts = [f"an error under {100 * error:g}%"] if error else []
    parts += [f"a recall of {recall['class']!r} over {100 * recall['recall']:g}%"] if recall else []
    return f"{' and '.join(parts)} with {promise['confidence']:.0%} confidence"


def costs_file(command: str) -> str:
    """In the report's folder, where a promise needs costs of its own."""
    return f"promised_costs_{command}.csv"


def flags_of(evaluation: Evaluation, command: str, setting: dict[str, Any]) -> str:
    """Only the command line knows the report's `folder`, and adds it to the evaluation."""
    path = shlex.quote(str(Path(evaluation.get("folder", _ANY_FOLDER), costs_file(command))))
    return as_flags(setting | ({"costs": path} if "costs" in setting else {}))


def where_costs_are(evaluation: Evaluation, setting: dict[str, Any]) -> str:
    """To follow the flags, if they name a table whose folder is not known."""
    if "costs" not in setting or "folder" in evaluation:
        return ""
    return f" Evaluating with --out={_ANY_FOLDER} writes that table of costs beside the report."


def all_cases(queue: Queue) -> int:
    """With those that were left out, which older evaluations do not count."""
    return int(queue["cases"] + queue.get("left_out", 0))


def part_covered(queue: Queue) -> str | None:
    """The cases that the figures cover, unless that is all."""
    if all_cases(queue) == queue["cases"]:
        return None
    return f"the {queue['cases']:,} of {all_cases(queue):,} test cases whose kinds have labels"


def promises(evaluation: Evaluation) -> dict[str, str]:
    """A sentence for each command, or one for the obstacle to any promise."""
    if not (promise := evaluation["promise"]):
        return {}
    if promise["obstacle"]:
        return {"obstacle": f"These figures cannot promise {aim(promise)}: {promise['obstacle']}."}
    return {
        command: _kept(evaluation, command)
        if promise[command]
        else f"For {command}, this log cannot promise {aim(promise)}. {_why_not(evaluation, command)}"
        for command in evaluation["cost_curve"]
    }


def start(queue: Queue) -> str:
    return "classifier_as_given" if "classifier_as_given" in queue["policies"] else "model"


def _kept(evaluation: Evaluation, command: str) -> str:
    promise = evaluation["promise"]
    point, recall = promise[command], promise["target_recall"]
    sentence = (
        f"With {flags_of(evaluation, command, point['setting'])}, {command} keeps {aim(promise)}, for "
        f"{100 * point['reviews']:.1f} reviews and {100 * point['error']:.1f} errors in 100 cases."
    )
    if rows := point["setting"].get("costs"):
        misses = {row["cost"] for row in rows if row["label"] == recall["class"] != row["decision"]}
        cost = " to ".join(f"{cost:g}" for cost in sorted({min(misses, default=1), max(misses, default=1)}))
        sentence += where_costs_are(evaluation, point["setting"])
        sentence += f" In that table, missing a case of {recall['class']!r} costs {cost}."
    if point["is_outdone"]:
        sentence += " But a simple rival is shown to do better with no more reviews."
    return sentence


def _why_not(evaluation: Evaluation, command: str) -> str:
    promise, [most, *_] = evaluation["promise"], evaluation["cost_curve"][command]
    error, recall = promise["target_error"], promise["target_recall"]
    if refuted_claim(evaluation["queue"], command):
        return "The test cases refute its probabilities."
    if error and most["error_bound"] > error:
        remedy = " More labelled test cases may allow it." if most["error"] < error else ""
        return (
            f"With the most reviewing the error is {most['error']:.1%}, and could be as high as "
            f"{most['error_bound']:.1%}.{remedy}"
        )
    cases = f"The test split has {counted(recall['cases'], 'labelled case')} of that class"
    if recall["cases"] < recall["fewest_cases"]:
        return f"{cases}, and even with no miss it takes {recall['fewest_cases']:,}."
    return f"{cases}, and no setting is shown to be safe. More cases, or a looser target, may allow it."


def _of_route(evaluation: Evaluation) -> list[str]:
    """Where its gain comes from."""
    queue, sentences = evaluation["queue"], []
    if queue["policies"]["route"]["reviews"] == 0:
        is_barred = evaluation["budget"] * all_cases(queue) < 1
        cause = "the budget allows no case" if is_barred else "it expects no reviewer to be worth asking"
        sentences.append(f"The model never defers, since {cause}.")
    elif evaluation["deferred"]["team"] == 1:
        sentences.append("The model always defers: it expects a reviewer to do better on every case.")
    elif Verdict.of(queue["saving_over"]["route"]["best_reviewer"]) is not Verdict.BETTER:
        sentences.append(judged(queue, "route", "best_reviewer"))
    if not queue["has_costs"]:
        *parts, last = (
            f"{100 * part['value']:+.1f} from {name.replace('_', ' ')}"
            for name, part in evaluation["gain_from"].items()
        )
        sentences.append(
            f"On the reviewed cases, in points of accuracy over {POLICIES[start(queue)].words}, route has "
            f"{', '.join(parts)} and {last}."
        )
    return sentences
