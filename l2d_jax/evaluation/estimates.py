"""What an outcome is worth on the whole queue, with intervals. Cases without a label help to narrow them."""

import dataclasses
import functools
from typing import Any

import numpy as np
from scipy import sparse

from l2d_jax.evaluation.replay import Outcome, Replay
from l2d_jax.report.intervals import Estimate, clipped, proportion

# Probabilities are refuted by an error that is shown to exceed their claim times the first factor, and that
# seems to exceed it times the second. Small rates get some slack.
_SHOWN_OVERCLAIM, _SEEMING_OVERCLAIM, _SLACK = 1.25, 1.5, 0.01


@dataclasses.dataclass(frozen=True)
class Estimator:
    """Each figure is worked out twice for a case: by its label, and by the model's beliefs."""

    replay: Replay

    def error(self, outcome: Outcome) -> Estimate:
        return clipped(self.replay.sample.mean(*self._errors(outcome)))

    def cost(
        self, outcome: Outcome, fees: np.ndarray | None = None, among: np.ndarray | None = None
    ) -> Estimate:
        """Of the errors, `among` some cases or all, and of the reviews if their `fees` are given."""
        paid, ends = self._paid(outcome, fees), (0, self._usual_cost)
        found = self.replay.sample.mean(*self._costs(outcome), ends=ends, known=paid, is_open=among)
        return clipped(found, np.inf)

    def saving(self, ours: Outcome, other: Outcome, fees: np.ndarray | None = None) -> Estimate:
        """Paired by case. Neither the fees nor the cases that both decide alike need a label."""
        return self.replay.sample.mean(
            *(self._costs(other) - self._costs(ours)),
            ends=(-self._usual_cost, self._usual_cost),
            known=self._paid(other, fees) - self._paid(ours, fees),
            is_open=ours.differs_from(other),
        )

    def refutes(self, outcome: Outcome) -> bool:
        """Whether it is shown to make far more errors than it claims."""
        if outcome.claimed is None:
            return False
        error, claim = self.error(outcome), 1 - outcome.claimed.mean()
        return bool(
            error["low"] > _SHOWN_OVERCLAIM * claim + _SLACK
            and error["value"] > _SEEMING_OVERCLAIM * claim + _SLACK
        )

    def classes(self, outcome: Outcome) -> dict[str, dict[str, Any]]:
        """Precision and recall, from the labelled cases alone."""
        replay, (case, decision) = self.replay, outcome.chances.coords
        names, weights = replay.model.classes, outcome.chances.data * replay.sample.weights[case]
        decided = np.bincount(decision, weights, len(names))
        found = np.bincount(decision, weights * replay.truth[case, decision], len(names))
        sizes, counts = self._class_sizes

        def of_class(label: int) -> dict[str, Any]:
            share = min(found[label] / sizes[label], 1) if sizes[label] else 0
            recall = proportion(share * counts[label], counts[label])
            return {
                "precision": float(found[label] / decided[label]) if decided[label] else None,
                "recall": recall and recall["value"],
                "recall_low": recall and recall["low"],
                "recall_high": recall and recall["high"],
            }

        return {names[label]: of_class(label) for label in np.argsort(names)}

    @functools.cached_property
    def _class_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """[class]: the weight of its cases, and Kish's effective number of their groups."""
        groups, weights = self.replay.sample.groups, self.replay.sample.weights
        of_groups = sparse.csr_array((weights, (groups, np.arange(len(groups))))) @ self.replay.truth
        sizes = of_groups.sum(axis=0)
        counts = sizes**2 / (of_groups**2).sum(axis=0).clip(1e-300)
        return sizes, np.minimum(counts, self.replay.truth.sum(axis=0))  # a label's chance is part of a case

    @functools.cached_property
    def _labels(self) -> list[np.ndarray]:
        """[case, class]. Where no label is missing, the beliefs are of no use."""
        replay = self.replay
        return [replay.truth] if replay.is_labelled.all() else [replay.truth, replay.beliefs]

    @functools.cached_property
    def _cost_tables(self) -> list[np.ndarray]:
        """[case, decision]."""
        return [labels @ self.replay.terms.cost_matrix for labels in self._labels]

    @functools.cached_property
    def _usual_cost(self) -> float:
        """Of one error."""
        costs, cases = self.replay.terms.cost_matrix, self._labels[-1].sum(axis=0)
        return float(np.average(costs.sum(axis=1) - costs.diagonal(), weights=cases) / (len(costs) - 1))

    def _errors(self, outcome: Outcome) -> np.ndarray:
        return 1 - np.array([outcome.scored(labels) for labels in self._labels])

    def _costs(self, outcome: Outcome) -> np.ndarray:
        if self.replay.terms.costs is None:
            return self._errors(outcome)
        return np.array([outcome.scored(table) for table in self._cost_tables])

    def _paid(self, outcome: Outcome, fees: np.ndarray | None) -> np.ndarray | float:
        return 0.0 if fees is None else self.replay.per_case(outcome.asked * fees[self.replay.reviews.expert])
