"""The whole queue under each way of running it: errors, costs, reviews, and promises of error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from l2d_jax.evaluation.replay import Outcome, Replay
from l2d_jax.report.intervals import bootstrap
from l2d_jax.routing.promise import CONFIDENCE, error_bound, settings_passed
from l2d_jax.team.queue import DECIDE_FEE

OURS = ("route", "decide")
_LEAST_FEE = 0.001
_FEES_A_DECADE, _FINE_FEES_A_DECADE = 3, 10


def compare_policies(replay: Replay, fee: float | None, surcharge: float) -> dict[str, Any]:
    """Without a `fee`, each command runs at its own default, and only the rota's costs count as paid."""
    terms, history, nobody = replay.terms, replay.model.history, np.zeros(0, int)
    paid, fees = terms.fees(fee or 0), terms.fees(fee or 0, surcharge)
    constant = (np.bincount(history.labels, minlength=terms.classes) @ terms.cost_matrix).argmin()
    outcomes = {} if replay.given is None else {"classifier_as_given": Outcome(replay.given, nobody)}
    outcomes |= {
        "constant": Outcome(np.full(len(replay), constant), nobody),
        "model": Outcome(replay.predicted.prediction, nobody),
        "threshold_best_reviewer": replay.threshold_best_reviewer(fees),
        "route": replay.route(fees),
    }
    if replay.model.weighs_answers:
        outcomes["decide"] = replay.decide(terms.fees(DECIDE_FEE if fee is None else fee, surcharge))
    policies, totals = {}, {}
    for name, (decision, asked) in outcomes.items():
        used, cost = replay.reviews.at(asked), replay.cost(decision)
        totals[name] = cost + np.bincount(used.case, paid[used.expert], len(replay))
        columns = {"error": 1 - replay.is_right(decision), "cost": cost, "total": totals[name]}
        policies[name] = bootstrap(columns, replay.groups) | {
            "reviews": len(used) / len(replay),
            "classes": _by_class(replay, decision),
        }
    return {
        "cases": len(replay),
        "has_costs": terms.costs is not None,
        "has_rota": terms.rota is not None,
        "has_fees": bool(paid.any()),
        "fee": fee,
        "surcharge": surcharge,
        "policies": policies,
        "best_rival": min(
            (name for name in totals if name not in OURS), key=lambda name: totals[name].mean()
        ),
        "saving_over": {
            ours: bootstrap(
                {name: totals[name] - totals[ours] for name in totals if name != ours}, replay.groups
            )
            for ours in OURS
            if ours in totals
        },
    }


def cost_curves(replay: Replay, fee: float | None, is_fine: bool) -> dict[str, list[dict[str, Any]]]:
    """For each command, from the most reviewing to none. The fees do not depend on the cases."""
    terms, dearest = replay.terms, max(replay.terms.cost_matrix.max(), _LEAST_FEE)
    step = 1 / (_FINE_FEES_A_DECADE if is_fine else _FEES_A_DECADE)
    ladder = [
        float(f"{value:.2g}")
        for value in 10 ** np.arange(np.log10(_LEAST_FEE), np.log10(dearest) - 0.01, step)
    ]

    def point(run: Callable[[np.ndarray], Outcome], price: float, default: float) -> dict[str, Any]:
        # A fee would change nothing for reviewers whom the rota prices.
        flags = (
            {"fee": default if fee is None else fee, "surcharge": price}
            if terms.has_prices
            else {"fee": price}
        )
        decision, asked = run(terms.fees(**flags))
        errors = 1 - replay.is_right(decision)
        return {
            "setting": flags,
            "reviews": len(asked) / len(replay),
            "error": float(errors.mean()),
            "error_bound": error_bound(errors, replay.groups),
            "cost": float(replay.cost(decision).mean()),
        }

    curves = {"route": [point(replay.route, price, 0.0) for price in (0.0, *ladder, float(dearest))]}
    if replay.model.weighs_answers:
        curves["decide"] = [point(replay.decide, price, DECIDE_FEE) for price in (*ladder, float(dearest))]
    return curves


def promise(curves: dict[str, list[dict[str, Any]]], target: float, obstacle: str | None) -> dict[str, Any]:
    """For each command, its point with the fewest reviews among those that keep the target, or None."""
    found = {}
    for command, points in curves.items():
        passed = 0 if obstacle else settings_passed((point["error_bound"] for point in points), target)
        found[command] = min(points[:passed][::-1], key=lambda point: point["reviews"], default=None)
    return {"target_error": target, "confidence": CONFIDENCE, "obstacle": obstacle} | found


def _by_class(replay: Replay, decision: np.ndarray) -> dict[str, dict[str, float | None]]:
    names = replay.model.classes
    right = np.bincount(decision, replay.is_right(decision), len(names))
    counts = {"precision": np.bincount(decision, minlength=len(names)), "recall": replay.truth.sum(axis=0)}
    return {
        names[label]: {
            score: float(right[label] / count[label]) if count[label] else None
            for score, count in counts.items()
        }
        for label in np.argsort(names)
    }
