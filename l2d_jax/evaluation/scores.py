"""From each policy's outcome to the figures of evaluation.json (docs/files.md)."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from l2d_jax.core.scores import budget_curve
from l2d_jax.evaluation.estimates import Estimator
from l2d_jax.evaluation.policies import BASELINES, POLICIES
from l2d_jax.evaluation.replay import Outcome, Replay
from l2d_jax.report.intervals import Estimate, calibration, clipped, complement, proportion
from l2d_jax.routing.assignment import best_pairs

_CURVE_POINTS = 51
NEGLIGIBLE = 0.05  # of what the model's errors cost on the reviewed cases


def reviewed_key(name: str) -> str:
    """A policy's key among the figures of the reviewed cases."""
    return "team" if name == "route" else name


def whole_queue(
    estimator: Estimator, outcomes: dict[str, Outcome], fee: float, surcharge: float, reference: str
) -> dict[str, Any]:
    """What the verdict rests on. Every policy pays the same fees. A surcharge is not paid."""
    replay, terms = estimator.replay, estimator.replay.terms
    paid, has_labels = terms.fees(fee), reference == "labels"
    policies = {name: _figures(estimator, outcome, paid, has_labels) for name, outcome in outcomes.items()}
    rivals = [
        name
        for name, outcome in outcomes.items()
        if POLICIES[name].role == "rival" and replay.allows(outcome)
    ]

    def savings(ours: str, others: Iterable[str]) -> dict[str, Estimate]:
        return {
            name: estimator.saving(outcomes[ours], outcomes[name], paid) for name in others if name != ours
        }

    return {
        "cases": len(replay),
        "left_out": replay.left_out,
        "labelled": 0 if reference == "estimate" else int(replay.is_labelled.sum()),
        "has_costs": terms.costs is not None,
        "has_rota": terms.rota is not None,
        "has_fees": bool(paid.any()),
        "fee": fee,
        "surcharge": surcharge,
        "policies": policies,
        "best_rival": min(rivals, key=lambda name: round(policies[name]["total"]["value"], 9)),
        "saving_over": {
            name: savings(name, outcomes) for name in outcomes if POLICIES[name].role == "command"
        },
        "rivals_saving_over": {name: savings(name, filter(outcomes.get, BASELINES)) for name in rivals},
        "negligible": NEGLIGIBLE * estimator.cost(outcomes["model"], among=replay.is_reviewed)["value"],
    }


def reviewed_accuracies(replay: Replay, outcomes: dict[str, Outcome]) -> dict[str, np.ndarray]:
    return {reviewed_key(name): outcome.right[replay.is_scored] for name, outcome in outcomes.items()}


def reviewed_cases(replay: Replay, outcomes: dict[str, Outcome], queue: dict[str, Any]) -> dict[str, Any]:
    """The same outcomes as accuracies, over the cases that have both a review and a label."""
    kept, right = replay.is_scored, reviewed_accuracies(replay, outcomes)
    sample, error = replay.sample.at(kept), queue["policies"]["route"]["error"]
    of_kept, outcome_of = kept[replay.reviews.case], {reviewed_key(name): outcomes[name] for name in outcomes}
    steps = {
        "recalibration": ("classifier_as_given", "model"),
        "deferring": ("model", "team_random_reviewer"),
        "choice_of_reviewer": ("team_random_reviewer", "team"),
    }

    def gain(start: str, to: str) -> Estimate:
        differs = outcome_of[to].differs_from(outcome_of[start])[kept]
        return sample.mean(right[to] - right[start], ends=(-1, 1), is_open=differs)

    return {
        "cases": int(kept.sum()),
        "groups": len(np.unique(sample.groups)),
        "reviews": len(replay.reviews),
        "budget": replay.budget,
        "deferred": {
            key: float(replay.per_case(outcome.asked)[kept].clip(max=1).mean())
            for key, outcome in outcome_of.items()
        },
        "confidence_cut": replay.model.confidence_cut,
        "accuracy": {key: clipped(sample.mean(right[key])) for key in right}
        | {"whole_queue": complement(error)},
        "gain_over": {key: gain(key, "team") for key in right if key != "team"},
        "best_rival": queue["best_rival"],
        "gain_from": {step: gain(start, to) for step, (start, to) in steps.items() if start in right},
        **_budget_curves(replay, replay.margins(replay.policy(queue["fee"], queue["surcharge"])), right),
        "calibration": {
            "model": calibration(replay.predicted.p_model[kept], right["model"]),
            "reviewers": calibration(np.asarray(replay.handover.p_expert)[of_kept], replay.correct[of_kept]),
        },
        "reviewers": _reviewers(replay, of_kept, outcomes["route"].asked[of_kept]),
    }


def _figures(estimator: Estimator, outcome: Outcome, fees: np.ndarray, has_labels: bool) -> dict[str, Any]:
    return {
        "error": estimator.error(outcome),
        "cost": estimator.cost(outcome),
        "total": estimator.cost(outcome, fees),
        "claimed_error": None if outcome.claimed is None else float(1 - outcome.claimed.mean()),
        "is_refuted": has_labels and estimator.refutes(outcome),
        "reviews": float(outcome.asked.sum() / len(estimator.replay)),
        "classes": estimator.classes(outcome),
    }


def _budget_curves(replay: Replay, margin: np.ndarray, right: dict[str, np.ndarray]) -> dict[str, Any]:
    best = best_pairs(replay.reviews.case, margin)[replay.is_scored[replay.is_reviewed]]
    doubt = replay.doubt[replay.is_scored]
    curves = {
        "team": budget_curve(margin[best], right["model"], right["best_reviewer"]),
        "confidence_threshold": budget_curve(doubt, right["model"], right["reviewers"]),
    }
    shares, count = np.linspace(0, 1, _CURVE_POINTS), len(best)
    return {
        "aursac": {key: curve.aursac for key, curve in curves.items()},
        "budget_curve": {"deferred": shares.tolist()}
        | {
            key: np.interp(shares * count, range(count + 1), curve.system).tolist()
            for key, curve in curves.items()
        },
    }


def _reviewers(replay: Replay, kept: np.ndarray, deferred: np.ndarray) -> list[dict[str, Any]]:
    """Those with an answer among the `kept` reviews, the busiest first."""
    reviews, names, classes = replay.reviews.at(kept), replay.terms.directory.names, replay.model.classes
    correct = replay.correct[kept]
    right, seen = np.zeros((2, len(names), len(classes)))
    np.add.at(right, (reviews.expert, reviews.answer), correct)
    for label in np.flatnonzero(replay.truth.any(axis=0)):
        seen[:, label] = np.bincount(reviews.expert, replay.truth[:, label][reviews.case], len(names))
    answers, load = (
        np.bincount(reviews.expert[rows], minlength=len(names)) for rows in (slice(None), deferred)
    )
    right_on_load = np.bincount(reviews.expert[deferred], correct[deferred], len(names))
    known, by_name = replay.model.known_answers(len(names)), np.argsort(classes)
    profiles = [
        {
            "expert": names[expert],
            "answers_in_fit": int(known[expert]),
            "answers": int(answers[expert]),
            "accuracy": proportion(right[expert].sum(), answers[expert]),
            "load": int(load[expert]),
            "accuracy_on_load": proportion(right_on_load[expert], load[expert]),
            "by_class": {
                classes[label]: {"right": round(right[expert, label]), "answers": round(seen[expert, label])}
                for label in by_name[seen[expert, by_name] > 0.5]
            },
        }
        for expert in np.flatnonzero(answers)
    ]
    return sorted(profiles, key=lambda profile: (-profile["load"], profile["expert"]))
