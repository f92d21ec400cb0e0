"""Errors against reviews as the fee rises."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from l2d_jax.evaluation.estimates import Estimator
from l2d_jax.evaluation.policies import Entry
from l2d_jax.evaluation.replay import Outcome, Replay
from l2d_jax.routing.promise import CONFIDENCE, error_bound

_LEAST_FEE = 0.001
_FEES_A_DECADE, _FINE_FEES_A_DECADE = 3, 10

Setting = dict[str, Any]  # keywords of `route`, `decide` and `Dispatcher`


class Trial(NamedTuple):
    """A command under one setting."""

    setting: Setting
    outcome: Outcome

    @classmethod
    def run(cls, entry: Entry, replay: Replay, setting: Setting) -> "Trial":
        return cls(setting, entry.run(replay, replay.policy(**setting)))

    def error_bound(self, replay: Replay, among: np.ndarray, confidence: float = CONFIDENCE) -> float:
        """`among` some of the labelled cases."""
        return error_bound(1 - self.outcome.right[among], replay.sample.groups[among], confidence)

    def point(self, estimator: Estimator) -> dict[str, Any]:
        replay = estimator.replay
        return {
            "setting": self.setting,
            "reviews": float(self.outcome.asked.sum() / len(replay)),
            "error": estimator.error(self.outcome)["value"],
            "error_bound": self.error_bound(replay, replay.is_labelled),
            "cost": estimator.cost(self.outcome)["value"],
        }


def along_fees(entry: Entry, replay: Replay, fee: float, is_fine: bool) -> Iterator[Trial]:
    """From the most reviewing to none. The fees do not depend on the cases."""
    dearest = max(float(replay.terms.cost_matrix.max()), _LEAST_FEE)
    prices = ladder(_LEAST_FEE, dearest, _FINE_FEES_A_DECADE if is_fine else _FEES_A_DECADE)
    for price in prices if entry.fee else [0.0, *prices]:
        # A fee would change nothing for reviewers whom the rota prices.
        setting = {"fee": fee, "surcharge": price} if replay.terms.has_prices else {"fee": price}
        yield Trial.run(entry, replay, setting)


def ladder(least: float, most: float, a_decade: float) -> list[float]:
    """Round numbers that rise by equal factors."""
    powers = np.arange(np.log10(least), np.log10(most) - 0.01, 1 / a_decade)
    return [*(float(f"{10**power:.2g}") for power in powers), most]


def as_flags(setting: dict[str, float | str]) -> str:
    return " ".join(
        f"--{flag}={value if isinstance(value, str) else f'{value:g}'}" for flag, value in setting.items()
    )
