"""Errors against reviews as the fee rises, and the promise of error that is read from those curves."""

from typing import Any

import numpy as np

from l2d_jax.evaluation.policies import POLICIES, Entry
from l2d_jax.evaluation.replay import Replay
from l2d_jax.routing.promise import CONFIDENCE, error_bound, settings_passed

_LEAST_FEE = 0.001
_FEES_A_DECADE, _FINE_FEES_A_DECADE = 3, 10


def cost_curves(replay: Replay, fee: float | None, is_fine: bool) -> dict[str, list[dict[str, Any]]]:
    """For each command, from the most reviewing to none. The fees do not depend on the cases."""
    terms, dearest = replay.terms, max(replay.terms.cost_matrix.max(), _LEAST_FEE)
    step = 1 / (_FINE_FEES_A_DECADE if is_fine else _FEES_A_DECADE)
    ladder = [
        float(f"{value:.2g}")
        for value in 10 ** np.arange(np.log10(_LEAST_FEE), np.log10(dearest) - 0.01, step)
    ]

    def point(entry: Entry, price: float) -> dict[str, Any]:
        setting = {"fee": price}
        if terms.has_prices:  # a fee would change nothing for reviewers whom the rota prices
            setting = {"fee": entry.fee if fee is None else fee, "surcharge": price}
        outcome = entry.run(replay, replay.policy(**setting))
        return {
            "setting": setting,
            "reviews": float(outcome.asked.sum() / len(replay)),
            "error": float(1 - outcome.right.mean()),
            "error_bound": error_bound(1 - outcome.right, replay.groups),
            "cost": float(outcome.cost.mean()),
        }

    return {
        name: [point(entry, price) for price in (0.0, *ladder, float(dearest)) if price or not entry.fee]
        for name, entry in POLICIES.items()
        if entry.role == "command" and entry.applies(replay)
    }


def promise(curves: dict[str, list[dict[str, Any]]], target: float, obstacle: str | None) -> dict[str, Any]:
    """For each command, its point with the fewest reviews among those that keep the target, or None."""
    found = {}
    for command, points in curves.items():
        passed = 0 if obstacle else settings_passed((point["error_bound"] for point in points), target)
        found[command] = min(points[:passed][::-1], key=lambda point: point["reviews"], default=None)
    return {"target_error": target, "confidence": CONFIDENCE, "obstacle": obstacle} | found


def as_flags(setting: dict[str, float]) -> str:
    return " ".join(f"--{flag}={value:g}" for flag, value in setting.items())
