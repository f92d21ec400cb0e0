"""From each policy's outcome to the figures of evaluation.json (docs/files.md)."""

from typing import Any

import numpy as np

from l2d_jax.core.scores import budget_curve
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.replay import Outcome, Replay
from l2d_jax.report.intervals import bootstrap, calibration, complement, proportion
from l2d_jax.routing.assignment import best_pairs

_CURVE_POINTS = 51


def reviewed_key(name: str) -> str:
    """A policy's key among the figures of the reviewed cases."""
    return "team" if name == "route" else name


def whole_queue(
    replay: Replay, outcomes: dict[str, Outcome], fee: float | None, surcharge: float
) -> dict[str, Any]:
    """What the verdict rests on. Without a `fee`, only the rota's costs count as paid."""
    terms, paid = replay.terms, replay.terms.fees(fee or 0)
    totals = {
        name: outcome.cost + replay.per_case(outcome.asked * paid[replay.reviews.expert])
        for name, outcome in outcomes.items()
    }
    rivals = [
        name
        for name, outcome in outcomes.items()
        if POLICIES[name].role == "rival" and outcome.asked.sum() <= replay.most_deferred + 1e-6
    ]
    return {
        "cases": len(replay),
        "has_costs": terms.costs is not None,
        "has_rota": terms.rota is not None,
        "has_fees": bool(paid.any()),
        "fee": fee,
        "surcharge": surcharge,
        "policies": {name: _figures(replay, outcome, totals[name]) for name, outcome in outcomes.items()},
        "best_rival": min(rivals, key=lambda name: totals[name].mean().round(9)),
        "saving_over": {
            ours: bootstrap(
                {name: totals[name] - totals[ours] for name in totals if name != ours}, replay.groups
            )
            for ours in totals
            if POLICIES[ours].role == "command"
        },
    }


def reviewed_accuracies(replay: Replay, outcomes: dict[str, Outcome]) -> dict[str, np.ndarray]:
    return {reviewed_key(name): outcome.right[replay.is_reviewed] for name, outcome in outcomes.items()}


def reviewed_cases(replay: Replay, outcomes: dict[str, Outcome], queue: dict[str, Any]) -> dict[str, Any]:
    """The same outcomes as accuracies, over the cases that have a review."""
    kept, right = replay.is_reviewed, reviewed_accuracies(replay, outcomes)
    groups, error = replay.groups[kept], queue["policies"]["route"]["error"]
    steps = {
        "recalibration": ("classifier_as_given", "model"),
        "deferring": ("model", "team_random_reviewer"),
        "choice_of_reviewer": ("team_random_reviewer", "team"),
    }
    return {
        "cases": len(groups),
        "groups": len(np.unique(groups)),
        "reviews": len(replay.reviews),
        "budget": replay.budget,
        "deferred": {
            reviewed_key(name): float(replay.per_case(outcome.asked)[kept].clip(max=1).mean())
            for name, outcome in outcomes.items()
        },
        "confidence_cut": replay.model.confidence_cut,
        "accuracy": bootstrap(right, groups) | {"whole_queue": complement(error)},
        "gain_over": bootstrap({key: right["team"] - right[key] for key in right if key != "team"}, groups),
        "best_rival": queue["best_rival"],
        "gain_from": bootstrap(
            {step: right[to] - right[start] for step, (start, to) in steps.items() if start in right}, groups
        ),
        **_budget_curves(replay, replay.margins(replay.policy(queue["fee"] or 0, queue["surcharge"])), right),
        "calibration": {
            "model": calibration(replay.predicted.p_model[kept], right["model"]),
            "reviewers": calibration(np.asarray(replay.handover.p_expert), replay.correct),
        },
        "reviewers": _reviewers(replay, outcomes["route"].asked),
    }


def _figures(replay: Replay, outcome: Outcome, total: np.ndarray) -> dict[str, Any]:
    names = replay.model.classes
    counts = {"precision": outcome.decided, "recall": replay.truth.sum(axis=0)}
    return bootstrap({"error": 1 - outcome.right, "cost": outcome.cost, "total": total}, replay.groups) | {
        "reviews": float(outcome.asked.sum() / len(replay)),
        "classes": {
            names[label]: {
                score: float(outcome.found[label] / count[label]) if count[label] else None
                for score, count in counts.items()
            }
            for label in np.argsort(names)
        },
    }


def _budget_curves(replay: Replay, margin: np.ndarray, right: dict[str, np.ndarray]) -> dict[str, Any]:
    best, doubt = best_pairs(replay.reviews.case, margin), replay.doubt[replay.is_reviewed]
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


def _reviewers(replay: Replay, deferred: np.ndarray) -> list[dict[str, Any]]:
    """Those with an answer here, the busiest first."""
    reviews, names, classes = replay.reviews, replay.terms.directory.names, replay.model.classes
    correct = replay.correct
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
