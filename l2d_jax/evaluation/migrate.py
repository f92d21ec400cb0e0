"""Gives an evaluation.json of an earlier release the keys that the report reads."""

from typing import Any

from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.scores import reviewed_key
from l2d_jax.evaluation.verdict import advice
from l2d_jax.report.intervals import complement


def migrated(evaluation: dict[str, Any]) -> dict[str, Any]:
    """de4e010 wrote no `queue`. It knew no costs or unreviewed cases, so its accuracies give one."""
    if "queue" in evaluation:
        return evaluation
    deferred, policies = {"reviewers": 1, "best_reviewer": 1} | evaluation["deferred"], {}
    for name in POLICIES:
        if accuracy := evaluation["accuracy"].get(reviewed_key(name)):
            error, reviews = complement(accuracy), deferred.get(reviewed_key(name), 0)
            policies[name] = {"error": error, "cost": error, "reviews": reviews, "classes": {}}
    gains = evaluation["gain_over"]
    rivals = [name for name in gains if POLICIES[name].role == "rival"]
    queue = {
        "cases": evaluation["cases"],
        "has_costs": False,
        "has_rota": False,
        "has_fees": False,
        "fee": None,
        "surcharge": 0.0,
        "policies": policies,
        "best_rival": min(rivals, key=lambda name: gains[name]["value"]),
        "saving_over": {"route": gains},
    }
    absent = {"reference": "labels", "estimated": False, "caveat": None, "cost_curve": {}, "promise": None}
    evaluation = evaluation | absent | {"queue": queue}
    return evaluation | {"advice": advice(evaluation)}
