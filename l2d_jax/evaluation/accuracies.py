"""The accuracy of `route` on the cases that have a review, beside that of its rivals."""

from typing import Any

import numpy as np

from l2d_jax.core.scores import budget_curve
from l2d_jax.evaluation.replay import Replay
from l2d_jax.report.intervals import bootstrap, calibration, proportion
from l2d_jax.routing.assignment import best_pairs
from l2d_jax.routing.threshold import defer

SIMPLE_RIVALS = ("model", "reviewers", "confidence_threshold", "threshold_best_reviewer")
_CURVE_POINTS = 51


def compare_accuracies(replay: Replay, fees: np.ndarray) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The evaluation's keys, and each decider's score for each case. Every case has a review."""
    reviews, predicted, count = replay.reviews, replay.predicted, len(replay)
    margin, capacity = replay.handover.gain - fees[reviews.expert], replay.terms.capacity
    budget = replay.budget if capacity is None else min(replay.budget, capacity.sum() / count)
    correct = replay.truth[reviews.case, reviews.answer].astype(float)
    model_correct = replay.is_right(predicted.prediction)
    share = 1 / np.bincount(reviews.case)[reviews.case]  # of its case, for each review

    def of_random_reviewer(values: np.ndarray) -> np.ndarray:
        return np.bincount(reviews.case, values * share)

    best, team, threshold = (
        best_pairs(reviews.case, margin),
        replay.route(fees),
        replay.threshold_best_reviewer(fees),
    )
    by_margin = np.argsort(-margin, kind="stable")
    affordable = by_margin[np.cumsum(share[by_margin]) <= budget * count + 1e-6]
    deferred_if_drawn = np.isin(np.arange(len(margin)), affordable) & (margin > 0)
    confidence = predicted.p_model if replay.terms.costs is None else replay.confidence
    unsure = defer(-confidence, -replay.model.confidence_cut, budget)
    scores = {
        "team": replay.is_right(team.decision),
        "team_random_reviewer": of_random_reviewer(
            np.where(deferred_if_drawn, correct, model_correct[reviews.case])
        ),
        "confidence_threshold": np.where(unsure, of_random_reviewer(correct), model_correct),
        "threshold_best_reviewer": replay.is_right(threshold.decision),
        "model": model_correct,
        "reviewers": of_random_reviewer(correct),
        "best_reviewer": correct[best],
    }
    parts = {
        "deferring": scores["team_random_reviewer"] - model_correct,
        "choice_of_reviewer": scores["team"] - scores["team_random_reviewer"],
    }
    if replay.given is not None:
        scores["classifier_as_given"] = replay.is_right(replay.given)
        parts = {"recalibration": model_correct - scores["classifier_as_given"]} | parts
    rivals = [name for name in (*SIMPLE_RIVALS, "classifier_as_given") if name in scores]
    curves = {
        "team": budget_curve(margin[best], model_correct, correct[best]),
        "confidence_threshold": budget_curve(-confidence, model_correct, scores["reviewers"]),
    }
    shares = np.linspace(0, 1, _CURVE_POINTS)
    return {
        "cases": count,
        "groups": len(np.unique(replay.groups)),
        "reviews": len(reviews),
        "budget": replay.budget,
        "deferred": {
            "team": len(team.asked) / count,
            "team_random_reviewer": float(of_random_reviewer(deferred_if_drawn).mean()),
            "confidence_threshold": float(unsure.mean()),
            "threshold_best_reviewer": len(threshold.asked) / count,
        },
        "confidence_cut": replay.model.confidence_cut,
        "accuracy": _estimates(scores, replay.groups),
        "gain_over": _estimates(
            {name: scores["team"] - scores[name] for name in (*rivals, "best_reviewer")}, replay.groups
        ),
        "best_rival": max(rivals, key=lambda name: scores[name].mean()),
        "gain_from": bootstrap(parts, replay.groups),
        "aursac": {name: curve.aursac for name, curve in curves.items()},
        "budget_curve": {"deferred": shares.tolist()}
        | {
            name: np.interp(shares * count, range(count + 1), curve.system).tolist()
            for name, curve in curves.items()
        },
        "calibration": {
            "model": calibration(predicted.p_model, model_correct),
            "reviewers": calibration(replay.handover.p_expert, correct),
        },
        "reviewers": _reviewers(replay, correct, team.asked),
    }, scores


def _estimates(columns: dict[str, np.ndarray], groups: np.ndarray) -> dict[str, Any]:
    """Columns that are drawn together get other draws, so those of format 1 stay among themselves."""
    added = "threshold_best_reviewer", *(() if "team" in columns else ("classifier_as_given",))
    first = {name: values for name, values in columns.items() if name not in added}
    return bootstrap(first, groups) | bootstrap(
        {name: columns[name] for name in added if name in columns}, groups
    )


def _reviewers(replay: Replay, correct: np.ndarray, deferred: np.ndarray) -> list[dict[str, Any]]:
    """Those with an answer here, the busiest first."""
    reviews, names, classes = replay.reviews, replay.terms.directory.names, replay.model.classes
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
