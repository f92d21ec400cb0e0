"""The setting with which a command keeps a target of error, of one class's recall, or of both."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from l2d_jax.errors import L2DError, require
from l2d_jax.evaluation.curves import Setting, Trial, along_fees, ladder
from l2d_jax.evaluation.estimates import Estimator
from l2d_jax.evaluation.policies import BASELINES, POLICIES, Entry
from l2d_jax.evaluation.replay import Outcome
from l2d_jax.io.costs import MOST_COST, equal_costs
from l2d_jax.io.names import Names, class_key
from l2d_jax.notices import some
from l2d_jax.routing.promise import CONFIDENCE, fewest_cases, settings_passed

# By how much the cost of missing the class is raised: for recall alone, and beside a target of error.
_MOST_FACTOR, _FACTORS_A_DECADE, _FEW_FACTORS = 1000.0, 6, (1, 2, 4, 8, 20, 50)


class Targets(NamedTuple):
    error: float | None = None
    label: int | None = None
    recall: float = 0.0

    @classmethod
    def read(cls, error: float | None, recall: str | None, classes: Sequence[str]) -> Self | None:
        require(
            error is None or 0 < error < 1,
            f"--target_error is a share of the cases between 0 and 1, such as 0.02, not {error}.",
        )
        if recall is None:
            return None if error is None else cls(error)
        form = f"--target_recall is a class and a share between 0 and 1, such as {classes[0]}:0.95"
        name, _, number = str(recall).rpartition(":")
        try:
            share = float(number)
        except ValueError as cause:
            raise L2DError(f"{form}, not {recall}.") from cause
        require(name and 0 < share < 1, f"{form}, not {recall}.")
        label = Names(classes, class_key).find(name)
        require(
            label >= 0, f"--target_recall: {name!r} is not one of the classes ({some(sorted(classes), 6)})."
        )
        return cls(error, label, share)


@dataclasses.dataclass(frozen=True)
class Promises:
    """Attributes:
    outcomes: of every policy, at the `fee` and the `surcharge`.
    """

    estimator: Estimator
    targets: Targets
    outcomes: dict[str, Outcome]
    fee: float
    surcharge: float

    def of(
        self, curves: dict[str, list[Trial]], obstacle: str | None, refuted: Sequence[str]
    ) -> dict[str, Any]:
        """For each command, its chosen point or None."""
        label, recall = self.targets.label, None
        if label is not None:
            name = self.estimator.replay.model.classes[label]
            recall = {"class": name, "recall": self.targets.recall, "cases": int(self._in_class.sum())}
            recall["fewest_cases"] = fewest_cases(1 - self.targets.recall)
        return {
            "target_error": self.targets.error,
            "target_recall": recall,
            "confidence": CONFIDENCE,
            "obstacle": obstacle,
        } | {
            command: None if obstacle or command in refuted else self._chosen(POLICIES[command], curve)
            for command, curve in curves.items()
        }

    def _chosen(self, entry: Entry, curve: list[Trial]) -> dict[str, Any] | None:
        """All that pass keep the promise together. The choice among them looks at no label."""
        replay = self.estimator.replay
        ranked = settings_passed(self._sequences(entry, curve), self._keeps)[::-1]
        # For recall alone that is the least cost of a miss: calling every case the class needs no review.
        is_by_reviews = self.targets.error is not None or not replay.model.weighs_answers
        if is_by_reviews:
            ranked.sort(key=lambda trial: trial.outcome.asked.sum())
        if not ranked:
            return None
        best = next((trial for trial in ranked if not self._is_outdone(trial.outcome)), None)
        chosen = best or ranked[0]
        point, total = (
            chosen.point(self.estimator),
            self.estimator.cost(chosen.outcome, replay.terms.fees(self.fee)),
        )
        point |= {"price": point["reviews"] if is_by_reviews else total["value"], "is_outdone": best is None}
        if self.targets.label is not None:
            bound = 1 - chosen.error_bound(replay, self._in_class)
            point |= {"recall": self._recall(chosen.outcome), "recall_bound": bound}
            if "costs" in chosen.setting:
                point["setting"] = chosen.setting | {"costs": self._as_rows(chosen.setting["costs"])}
        return point

    def _sequences(self, entry: Entry, curve: list[Trial]) -> list[Iterable[Trial]]:
        """Each from the setting that is likeliest to pass. They are replayed only as far as they do."""
        if self.targets.label is None or not self.estimator.replay.model.weighs_answers:
            return [curve]
        if self.targets.error is None:
            factors = ladder(1.0, _MOST_FACTOR, _FACTORS_A_DECADE)[::-1]
            return [(trial for factor in factors for trial in self._dearer(entry, factor, False))]
        # A dearer miss raises the recall but the error too, so no one sequence is safe for both.
        return [self._dearer(entry, factor, True) for factor in _FEW_FACTORS]

    def _dearer(self, entry: Entry, factor: float, at_all_fees: bool) -> Iterator[Trial]:
        """With the cost of missing the class times the `factor`."""
        replay, label = self.estimator.replay, self.targets.label
        changed: Setting = {}
        if factor > 1:
            costs = replay.terms.cost_matrix.copy()
            misses = np.arange(len(costs)) != label
            costs[label, misses] = (factor * costs[label, misses]).round(9).clip(max=MOST_COST)
            replay, changed = replay.under(costs), {"costs": costs}
        given = {"fee": self.fee} | ({"surcharge": self.surcharge} if self.surcharge else {})
        trials = (
            along_fees(entry, replay, self.fee, False) if at_all_fees else [Trial.run(entry, replay, given)]
        )
        for trial in trials:
            yield trial._replace(setting=trial.setting | changed)

    def _keeps(self, trial: Trial, confidence: float) -> bool:
        """Both must pass, and so neither needs a higher confidence."""
        replay, (error, label, recall) = self.estimator.replay, self.targets
        return (error is None or trial.error_bound(replay, replay.is_labelled, confidence) <= error) and (
            label is None or trial.error_bound(replay, self._in_class, confidence) <= 1 - recall
        )

    def _is_outdone(self, ours: Outcome) -> bool:
        """Whether an allowed rival is shown to err less, with no more reviews and no less recall."""
        return any(
            self.estimator.replay.allows(rival)
            and rival.asked.sum() <= ours.asked.sum() + 1e-6
            and (self.targets.label is None or self._recall(rival) >= self._recall(ours))
            and self.estimator.saving(ours, rival)["high"] < 0
            for rival in filter(None, map(self.outcomes.get, BASELINES[1:]))
        )

    @property
    def _in_class(self) -> np.ndarray:
        return self.estimator.replay.truth[:, self.targets.label] == 1

    def _recall(self, outcome: Outcome) -> float:
        return float(outcome.right[self._in_class].mean())

    def _as_rows(self, costs: np.ndarray) -> list[dict[str, Any]]:
        """A whole table for --costs."""
        names = self.estimator.replay.model.classes
        rows = sorted(
            (names[label], names[decision], float(costs[label, decision]))
            for label, decision in np.argwhere(costs != equal_costs(len(names)))
        )
        return [dict(zip(("label", "decision", "cost"), row, strict=True)) for row in rows]
