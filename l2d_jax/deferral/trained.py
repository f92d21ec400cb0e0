"""The router of a method that was trained on a panel."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import jax
import numpy as np

from l2d_jax.backend import compiling
from l2d_jax.core.arrays import Replaceable, Tree, in_groups, take
from l2d_jax.core.cases import Cases
from l2d_jax.core.memo import OnceForEach
from l2d_jax.core.problem import HeldOut, KnownExperts, PairScores
from l2d_jax.core.reviews import Context
from l2d_jax.deferral.contexts import Contexts, with_covariates_as_features
from l2d_jax.deferral.method import Decision, Method, Training, at_start
from l2d_jax.routing.calibration import MarginMap
from l2d_jax.training.footprint import signature
from l2d_jax.training.health import DivergenceError

# Some of the pairs, the decision that covers them, and their row and column in its scores.
_Part = tuple[np.ndarray | slice, Decision, np.ndarray | int, np.ndarray]
_MOST_PEERS, _MOST_ACTIVATIONS = 16, 2**26  # in one call


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedRouter(Replaceable):
    """Scores pairs by the method's `decide`.

    Attributes:
      contexts: for a method that adapts.
      margin_map: without one, the method's scores stand for the margins.
      block_size: the cases in one call, which bounds memory. With 0, one call scores every case and expert.
      peers: the routers with which it decides on cases that are on the device, and its place among them.
    """

    name: str  # of its run
    method: Method
    training: Training
    params: Tree
    state: Tree
    contexts: Contexts | None = None
    margin_map: MarginMap | None = None
    block_size: int = 0
    peers: "tuple[_Peers, int] | None" = None

    def decide(self, cases: Cases, context: Context | None = None) -> Decision:
        """Predictions and scores, made without the labels. A method that adapts needs the context."""
        # Cases are kept on the device for many runs to score. A block of them is this router's alone.
        if self.peers and isinstance(cases.features, jax.Array) and not self.block_size:
            peers, place = self.peers
            decision = take(peers.decide(cases), place)
        else:
            context = context if self.method.adapts else None
            decision = _call(_decide, self._network, cases, context)
        if not np.isfinite(decision.scores).all():
            raise DivergenceError([self.name])
        return decision

    def predict(self, cases: Cases) -> np.ndarray:
        rows = np.arange(len(cases.log_probs))
        return self.margins(cases, rows, np.zeros_like(rows)).prediction

    def margins(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> PairScores:
        prediction, scores = np.empty(len(case), np.int32), np.empty(len(case))
        p_model = np.full(len(case), np.nan)
        for pairs, decision, row, column in self._parts(with_covariates_as_features(cases), case, expert):
            # To a fixed panel, a newcomer is its average. One row may also stand for every expert.
            with_average = np.vstack([decision.scores, decision.scores.mean(axis=0)])
            scores[pairs] = with_average[np.minimum(row, len(decision.scores)), column]
            prediction[pairs] = decision.prediction[column]
            if decision.p_model is not None:
                p_model[pairs] = decision.p_model[column]
        if self.margin_map:
            p_model = _p_model(cases, case, prediction)
            scores = self.margin_map(scores, p_model)
        # The softmax surrogate's estimate can pass 1.
        return PairScores(prediction, scores, (p_model + scores).clip(0, 1))

    def calibrated(self, held_out: HeldOut) -> Self:
        """With its scores mapped to the gain in accuracy that they bring on these cases."""
        cases, (case, expert, correct) = held_out
        prediction, scores, _ = self.margins(cases, case, expert)
        # The model's calibrated probability is far less noisy than whether it was right on these few cases.
        return self.replace(margin_map=MarginMap.fit(scores, correct - _p_model(cases, case, prediction)))

    def updated(self, cases: Cases, added: KnownExperts) -> Self:
        assert self.contexts is not None, "Only a method that adapts takes further reviews."
        return self.replace(contexts=self.contexts.extended(self.method, cases, added))

    def for_other_experts(self, cases: Cases, experts: KnownExperts) -> Self:
        assert self.method.adapts, "Only a method that adapts serves other experts."
        return self.replace(contexts=Contexts.of(self.method, cases, experts))

    def weights(self) -> Tree:
        return {"params": self.params, "state": self.state}

    @property
    def _network(self) -> tuple[Method, Training, Tree, Tree]:
        return self.method, self.training, self.params, self.state

    def _parts(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> Iterator[_Part]:
        context = None
        if self.contexts:
            expert = np.minimum(expert, self.contexts.experts)
            context = self.contexts.padded(newcomers=int(expert.max() == self.contexts.experts))
        if not self.block_size:
            yield slice(None), self.decide(cases, context), expert, case
        elif context is None:  # one call gives the whole panel's scores
            for rows in self._blocks(np.unique(case)):
                pairs = slice(*np.searchsorted(case, [rows[0], rows[-1] + 1]))
                yield pairs, self.decide(cases.at(rows)), expert[pairs], np.searchsorted(rows, case[pairs])
        else:  # each expert costs a pass, so they are scored on their own cases alone
            by_expert = np.argsort(expert, kind="stable")
            for expert_pairs in np.split(by_expert, np.flatnonzero(np.diff(expert[by_expert])) + 1):
                expert_context = take(context, expert[expert_pairs[:1]])
                for block in self._blocks(expert_pairs):
                    yield block, self.decide(cases.at(case[block]), expert_context), 0, np.arange(len(block))

    def _blocks(self, rows: np.ndarray) -> np.ndarray:
        """The last block repeats a row, so that all have the one compiled shape."""
        return np.pad(rows, (0, -len(rows) % self.block_size), mode="edge").reshape(-1, self.block_size)


class _Peers:
    """Routers that decide in one call, in which their heads are one matrix product."""

    def __init__(self, routers: Sequence[TrainedRouter], width: int) -> None:
        # The last is repeated, so that neither the program nor its rounding depends on what else is left.
        networks = [routers[min(place, len(routers) - 1)]._network for place in range(width)]
        self.decide = OnceForEach(functools.partial(_decide_together, networks))


def with_peers(routers: Sequence[TrainedRouter], cases: Cases) -> list[TrainedRouter]:
    """Each decides along with its neighbours, on held-out cases that are about as many as these or fewer."""

    def joined(alike: list[TrainedRouter]) -> list[TrainedRouter]:
        if alike[0].method.adapts:  # each has contexts of its own
            return alike
        count, features = cases.features.shape
        units = sum(map(np.size, jax.tree.leaves(alike[0].params))) // max(features, 1) + cases.classes
        width = int(np.clip(_MOST_ACTIVATIONS // (count * units), 1, _MOST_PEERS))
        chunks = [_Peers(alike[first : first + width], width) for first in range(0, len(alike), width)]
        return [each.replace(peers=(chunks[at // width], at % width)) for at, each in enumerate(alike)]

    return in_groups(routers, lambda router: signature(router._network), joined)


def _decide_together(networks: list[Tree], cases: Cases) -> Decision:
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *networks)
    return _call(_decide_each, stacked, cases, None)


def _call(program: Callable[..., Decision], network: Tree, cases: Cases, context: Context | None) -> Decision:
    # Its time goes into matrix products, which run as fast with less optimisation.
    compiled = compiling.jit(program, compiling.LIGHT)
    return jax.device_get(compiled(*network, cases.unlabelled().without_images(), context))


def _p_model(cases: Cases, case: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    return np.exp(np.asarray(cases.log_probs)[case, prediction], dtype=float)


def _decide(
    method: Method, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
) -> Decision:
    start = functools.partial(at_start, method, training)
    context = context and context.replace(cases=start(context.cases))
    return method.decide(training, params, state, start(cases), context)


_decide_each = jax.vmap(_decide, (0, 0, 0, 0, None, None))
