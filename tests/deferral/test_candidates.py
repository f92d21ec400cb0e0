"""The steps of the one path, on logs small enough to work by hand."""

import dataclasses
import tracemalloc
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import GivenContext, HeldOut, KnownCases, KnownExperts, Outcomes, PairScores
from l2d_jax.core.reviews import Reviews
from l2d_jax.deferral.candidates import DeferralJob, choose, train_routers
from l2d_jax.deferral.method import Decision, Training, Traits
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.panel import build_panel
from l2d_jax.deferral.settings import FOR_A_LOG, Pipeline
from l2d_jax.deferral.validation import ScoredPairs
from l2d_jax.errors import L2DError
from l2d_jax.routing.calibration import MarginMap
from l2d_jax.routing.threshold import Routing
from l2d_jax.training.trainer import Trainer
from tests.samples import clustered_cases

# A case's feature is its row. The model always says 0, and cases 1 and 4 are held out.
CASES = Cases(
    np.arange(6.0, dtype="f")[:, None], np.log(np.full((6, 2), [0.6, 0.4], "f")), np.array([0, 1] * 3)
)
KNOWN = KnownCases(CASES, np.isin(range(6), [1, 4]))
REVIEWS = Reviews(*np.array([(0, 0, 0), (1, 0, 1), (2, 0, 1), (3, 1, 1), (4, 1, 1), (5, 0, 1)]).T)
EXPERTS = KnownExperts(2, REVIEWS)
EVERY_PAIR = np.repeat(np.arange(6), 3), np.tile(np.arange(3), 6)  # the third expert is a newcomer


@struct.dataclass
class ContextSum(Traits):
    """A user's method: the sum of the features in an expert's context, plus a multiple of the case's."""

    factor: float = 1.0
    adapts: ClassVar[bool] = True
    reads_answers: ClassVar[bool] = False

    def init(self, training, key, cases, panel):
        return None, None

    def decide(self, training, params, state, cases, context):
        sums = jnp.sum(context.cases.features[..., 0] * context.observed, axis=1)
        return Decision(cases.log_probs.argmax(axis=1), sums[:, None] + self.factor * cases.features[:, 0])


def fit(pipeline, *methods, experts=EXPERTS, known=KNOWN):
    jobs = [
        DeferralJob("mine", str(number), 0, method, Training(), pipeline, known, experts)
        for number, method in enumerate(methods)
    ]
    return train_routers(jobs, Trainer())


def test_the_panel_holds_the_training_answers_alone():
    panel = build_panel(METHODS["softmax"], KNOWN, EXPERTS, 0)
    assert panel.observed.tolist() == [[1, 1, 0, 1], [0, 0, 1, 0]]
    assert panel.correct.tolist() == [[1, 0, 0, 1], [0, 0, 1, 0]] and panel.contexts is None


def test_a_context_from_a_log_leaves_half_of_the_answers_as_queries():
    contexts = build_panel(METHODS["pop_qi"], KNOWN, EXPERTS, 0).contexts
    assert (contexts.observed.sum(axis=2) == [2, 1]).all()
    assert set(contexts.rows[:, 0].ravel()) == {0, 1, 3}
    row_of_column = np.array([0, 2, 3, 5])
    features = contexts.cases.features[..., 0]
    assert (features[contexts.observed] == row_of_column[contexts.rows[contexts.observed]]).all()


def test_a_given_context_is_capped_by_class_only_for_a_method_that_reads_other_answers():
    experts = dataclasses.replace(EXPERTS, context=GivenContext(REVIEWS.at([5, 2, 0, 3]), per_class=1))
    capped, whole = (build_panel(METHODS[name], KNOWN, experts, 0).contexts for name in ("pop_qi", "ifd"))
    assert capped.rows.tolist() == [[[1, 3], [2, -1]]] and capped.cases.features.shape[-1] == 1
    assert whole.rows.tolist() == [[[3, 1, 0], [2, -1, -1]]] and whole.cases.features.shape[-1] == 0


@pytest.mark.parametrize("block_size", [0, 4])
def test_a_users_method_reads_the_features_of_all_answers_once_they_have_tuned(block_size):
    [fitted] = fit(Pipeline(context="all", block_size=block_size), ContextSum())
    assert fitted.validated.scored.scores.tolist() == [(0 + 2 + 5) + 1, 3 + 4]
    scores = fitted.router.margins(CASES, *EVERY_PAIR).scores
    assert scores.reshape(6, 3).tolist() == [[8 + case, 7 + case, case] for case in range(6)]
    unseen = fitted.router.for_other_experts(CASES, KnownExperts(1, REVIEWS.at([2])))
    assert unseen.margins(CASES, np.array([3]), np.array([0])).scores.tolist() == [2 + 3]


@pytest.mark.parametrize("criterion", ["accuracy", "aursac"])
def test_the_candidate_that_ranks_the_useful_deferral_first_is_chosen(criterion):
    # Deferring mends case 1 and spoils case 4, so the score must fall with the row.
    assert (
        choose(fit(Pipeline(criterion=criterion), ContextSum(9.0), ContextSum(-9.0), ContextSum(-8.0))) == 1
    )


def test_a_log_without_validation_reviews_is_refused():
    with pytest.raises(L2DError, match="mine needs reviews among both"):
        fit(FOR_A_LOG, ContextSum(), experts=KnownExperts(2, REVIEWS.at([0, 3])))


def test_a_case_takes_its_best_expert_and_a_cost_is_the_threshold_of_margins():
    outcomes = Outcomes(np.array([0, 0, 1, 1]), np.array([0, 1] * 2), np.array([0, 1, 1, 0]))
    scored = PairScores(np.zeros(4), np.array([0.05, 0.1, 0.5, 0.3]), np.full(4, np.nan))
    routing = Routing("zero", cost=0.2)
    routed = ScoredPairs(scored, HeldOut(CASES, outcomes)).routed(routing, 0.2)
    assert routed.expert_correct.tolist() == [1, 1] and routed.model_correct.tolist() == [True, False]
    assert routed.net_correct(routing).tolist() == pytest.approx([1, 0.8])


def test_the_untrained_rules_by_hand_and_a_case_that_nobody_can_take():
    # Expert 0 is right on a case of each class and wrong on one of class 0. Expert 1 is right on class 1.
    given = EXPERTS.replace(context=GivenContext(REVIEWS.at([0, 2, 3, 5]), per_class=2))
    overall = (3 + 1) / (4 + 2)
    expected = {
        "confidence": [overall, overall],
        "confidence_best": [(2 + 10 * overall) / 13, (1 + 10 * overall) / 11],
        "plug_in": [0.6 * 2 / 4 + 0.4 * 2 / 3, 0.6 / 2 + 0.4 * 2 / 3],
    }
    held_out = HeldOut.of_panel(CASES.at(slice(3)), np.eye(2, 3, dtype=bool), np.ones((2, 3), bool))
    for name, p_expert in expected.items():
        [fitted] = fit(Pipeline(), METHODS[name], experts=given)
        routed = ScoredPairs.of(fitted.router, held_out).routed(Routing(), -np.inf)
        np.testing.assert_allclose(routed.p_expert, [*p_expert, np.nan], rtol=1e-5)
        np.testing.assert_allclose(routed.margins, [*(np.array(p_expert) - 0.6), -np.inf], atol=1e-6)
        assert routed.expert.tolist() == [0, 1, -1] and routed.deferred.tolist() == [True, True, False]


def test_the_margin_map_pools_steps_that_fall_and_keeps_probabilities_in_range():
    margin_map = MarginMap.fit(np.repeat([0.0, 1, 2, 3], 25), np.repeat([-0.5, 0.3, 0.1, 0.6], 25))
    margins = margin_map(np.array([-7, 1.5, 2.25, 3]), np.array([0.9, 0.5, 0.5, 0.7]))
    np.testing.assert_allclose(margins, [-0.5, 0.2, 0.4, 0.3], atol=1e-5)


@pytest.mark.slow
def test_bayes_never_holds_every_pair(optimised):
    random, count = np.random.default_rng(0), 20_000
    cases = clustered_cases(random, count, classes=2, width=2)
    reviews = Reviews(
        np.arange(count), random.permutation(count), cases.labels ^ (random.random(count) < 0.2)
    )
    known = KnownCases(cases, np.arange(count) % 5 == 0)
    tracemalloc.start()
    [fitted] = fit(FOR_A_LOG, METHODS["bayes"], experts=KnownExperts(count, reviews), known=known)
    margins = fitted.router.margins(cases, reviews.case, reviews.expert).scores
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count**2 / 2  # half a byte a pair
    assert (margins + np.exp(cases.log_probs.max(axis=1))).mean() == pytest.approx(0.8, abs=0.02)
