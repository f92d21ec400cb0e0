"""Scores pairs of a case and an expert by a method that was trained on a panel."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from l2d_jax.core.arrays import Tree, take
from l2d_jax.core.cases import Cases
from l2d_jax.deferral.contexts import Contexts, with_covariates_as_features
from l2d_jax.deferral.fitting import Fitted
from l2d_jax.deferral.method import Decision
from l2d_jax.deferral.problem import KnownExperts
from l2d_jax.deferral.router import PairScores

# Some of the pairs, the decision that covers them, and their row and column in its scores.
_Part = tuple[np.ndarray | slice, Decision, np.ndarray | int, np.ndarray]


@dataclasses.dataclass(frozen=True)
class PanelScorer:
    """Attributes:
    contexts: for a method that adapts.
    block_size: the cases in one call, which bounds memory. With 0, one call scores every case and expert.
    """

    fitted: Fitted
    contexts: Contexts | None
    block_size: int

    def predict(self, cases: Cases) -> np.ndarray:
        rows = np.arange(len(cases.log_probs))
        return self.score(cases, rows, np.zeros_like(rows)).prediction

    def score(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> PairScores:
        prediction, scores = np.empty(len(case), np.int32), np.empty(len(case))
        for pairs, decision, row, column in self._decide(with_covariates_as_features(cases), case, expert):
            # To a fixed panel, a newcomer is its average. One row may also stand for every expert.
            with_average = np.vstack([decision.scores, decision.scores.mean(axis=0)])
            scores[pairs] = with_average[np.minimum(row, len(decision.scores)), column]
            prediction[pairs] = decision.prediction[column]
        return PairScores(prediction, scores)

    def updated(self, cases: Cases, added: KnownExperts) -> "PanelScorer":
        assert self.contexts is not None, "Only a method that adapts takes further reviews."
        return dataclasses.replace(self, contexts=self.contexts.extended(self.fitted.method, cases, added))

    def for_other_experts(self, cases: Cases, experts: KnownExperts) -> "PanelScorer":
        assert self.fitted.method.adapts, "Only a method that adapts serves other experts."
        return dataclasses.replace(self, contexts=Contexts.of(self.fitted.method, cases, experts))

    def weights(self) -> Tree:
        return self.fitted.weights()

    def _decide(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> Iterator[_Part]:
        context = None
        if self.contexts:
            expert = np.minimum(expert, self.contexts.experts)
            context = self.contexts.padded(newcomers=int(expert.max() == self.contexts.experts))
        if not self.block_size:
            yield slice(None), self.fitted.decide(cases, context), expert, case
        elif context is None:  # one call gives the whole panel's scores
            for rows in self._blocks(np.unique(case)):
                pairs = slice(*np.searchsorted(case, [rows[0], rows[-1] + 1]))
                columns = np.searchsorted(rows, case[pairs])
                yield pairs, self.fitted.decide(cases.at(rows)), expert[pairs], columns
        else:  # each expert costs a pass, so they are scored on their own cases alone
            by_expert = np.argsort(expert, kind="stable")
            for expert_pairs in np.split(by_expert, np.flatnonzero(np.diff(expert[by_expert])) + 1):
                expert_context = take(context, expert[expert_pairs[:1]])
                for block in self._blocks(expert_pairs):
                    decision = self.fitted.decide(cases.at(case[block]), expert_context)
                    yield block, decision, 0, np.arange(len(block))

    def _blocks(self, rows: np.ndarray) -> np.ndarray:
        """The last block repeats a row, so that all have the one compiled shape."""
        return np.pad(rows, (0, -len(rows) % self.block_size), mode="edge").reshape(-1, self.block_size)
