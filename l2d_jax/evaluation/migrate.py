"""Gives an evaluation.json of an earlier release the keys that the report reads."""

import json
from pathlib import Path
from typing import Any

from l2d_jax.errors import require
from l2d_jax.evaluation.advice import advice
from l2d_jax.evaluation.evaluate import FORMAT_VERSION
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.scores import NEGLIGIBLE, reviewed_key
from l2d_jax.files import marked_files
from l2d_jax.report.intervals import complement

_MARKS = {
    "report.html": rb"<!doctype html>\s.{,200}<title>Does deferring help\?</title>",
    "tables.tex": rb"% Does deferring help\?\. Needs \\usepackage\{booktabs\}",
}


def migrated(evaluation: dict[str, Any]) -> dict[str, Any]:
    version = evaluation["format_version"]
    require(
        version <= FORMAT_VERSION, f"This evaluation has the format {version}. Upgrade l2d_jax to read it."
    )
    if version == FORMAT_VERSION:
        return evaluation
    evaluation = _from_version_1(evaluation if "queue" in evaluation else _with_queue(evaluation))
    return evaluation if "advice" in evaluation else evaluation | {"advice": advice(evaluation)}


def earlier_files(folder: Path) -> list[str]:
    """Those that a release wrote which kept no list of its files, known by their content."""
    try:
        stored = json.loads((folder / "evaluation.json").read_bytes())
        if stored["format_version"] != 1 or "gain_over" not in stored:
            return []
    except (OSError, KeyError, TypeError, ValueError):
        return []
    return ["evaluation.json", *marked_files(folder, _MARKS)]


def _from_version_1(evaluation: dict[str, Any]) -> dict[str, Any]:
    """It scored only labelled cases, and kept no claims and no interval of recall. Its advice stays."""
    queue, no_interval = evaluation["queue"], {"recall_low": None, "recall_high": None}
    policies = {
        name: policy
        | {"claimed_error": None, "is_refuted": False}
        | {"classes": {label: scores | no_interval for label, scores in policy["classes"].items()}}
        for name, policy in queue["policies"].items()
    }
    added = {
        "policies": policies,
        "labelled": 0 if evaluation["estimated"] else queue["cases"],
        "rivals_saving_over": {},
        "negligible": NEGLIGIBLE * policies["model"]["cost"]["value"],
    }
    promise = evaluation["promise"] and evaluation["promise"] | {"target_recall": None}
    return evaluation | {"queue": queue | added, "promise": promise}


def _with_queue(evaluation: dict[str, Any]) -> dict[str, Any]:
    """de4e010 wrote no `queue`. It knew no costs or unreviewed cases, so its accuracies give one."""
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
        "fee": 0.0,
        "surcharge": 0.0,
        "policies": policies,
        "best_rival": min(rivals, key=lambda name: gains[name]["value"]),
        "saving_over": {"route": gains},
    }
    absent = {"reference": "labels", "estimated": False, "caveat": None, "cost_curve": {}, "promise": None}
    return evaluation | absent | {"queue": queue}
