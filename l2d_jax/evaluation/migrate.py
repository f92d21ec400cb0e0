"""Gives an evaluation.json of an earlier release the keys that the report reads."""

from typing import Any

from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.scores import reviewed_key
from l2d_jax.evaluation.verdict import advice
from l2d_jax.report.intervals import Estimate

_Evaluation = dict[str, Any]


def migrated(evaluation: _Evaluation) -> _Evaluation:
    if "queue" not in evaluation:
        evaluation = _with_queue(evaluation)
    return _with_every_policy(evaluation)


def _with_queue(evaluation: _Evaluation) -> _Evaluation:
    """de4e010 knew no costs or fees, and left out the cases that had no review."""
    queue = {"cases": evaluation["cases"], "policies": {}, "saving_over": {"route": evaluation["gain_over"]}}
    queue |= {"has_costs": False, "has_rota": False, "has_fees": False, "fee": None, "surcharge": 0.0}
    queue["best_rival"] = min(
        (name for name in evaluation["gain_over"] if POLICIES[name].role == "rival"),
        key=lambda name: evaluation["gain_over"][name]["value"],
    )
    added = {"reference": "labels", "estimated": False, "caveat": None, "cost_curve": {}, "promise": None}
    evaluation = _with_every_policy(evaluation | added | {"queue": queue})
    return evaluation | {"advice": advice(evaluation)}


def _with_every_policy(evaluation: _Evaluation) -> _Evaluation:
    """f89e09e scored some policies on the reviewed cases alone. What does not follow from that is None."""
    queue, deferred = evaluation["queue"], {"reviewers": 1, "best_reviewer": 1} | evaluation["deferred"]
    reviewed, policies = evaluation["cases"] / queue["cases"], dict(queue["policies"])
    for name in POLICIES:
        if name not in policies and (right := evaluation["accuracy"].get(reviewed_key(name))):
            error = Estimate(value=1 - right["value"], low=1 - right["high"], high=1 - right["low"])
            policies[name] = {
                "error": error if reviewed == 1 else None,
                "cost": error if reviewed == 1 and not queue["has_costs"] else None,
                "total": None,
                "reviews": reviewed * deferred.get(reviewed_key(name), 0),
                "classes": {},
            }
    return evaluation | {"queue": queue | {"policies": policies}}
