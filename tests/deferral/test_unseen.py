"""IFD and L2D-Pop, on specialists who are right in one class and seldom in the others."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from l2d_jax.core.arrays import take
from l2d_jax.core.cases import Cases
from l2d_jax.core.ifd import Beta
from l2d_jax.core.reviews import Assessments, Context
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import Batch, Panel, Training
from l2d_jax.deferral.methods.adapting import profile
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.errors import L2DError
from l2d_jax.settings import override
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.contexts import gather_context
from tests.samples import assert_same, clustered_cases

CASES = clustered_cases(np.random.default_rng(0), 2000, spread=0.7)
QUERIES = clustered_cases(np.random.default_rng(1), 400, spread=0.7)


def answers(random):
    right = (np.arange(4)[:, None] == CASES.labels) | (random.random((4, 2000)) < 0.2)
    return np.where(right, CASES.labels, (CASES.labels + random.integers(1, 4, (4, 2000))) % 4)


def context(random, answered, sizes=(32,) * 4):
    return gather_context(CASES, answered, [random.choice(2000, size, replace=False) for size in sizes], 32)


@functools.cache
def fit(name, train_classifier=False, query_seed=0):
    random = np.random.default_rng(0)
    answered = answers(random)
    draws = [context(random, answered) for _ in range(100)]
    contexts = jax.tree.map(lambda *arrays: np.stack(arrays), *draws)
    correct = answers(np.random.default_rng(query_seed)) == CASES.labels
    panel = Panel(correct.astype("f"), np.ones((4, 2000), bool), contexts)
    training = Training(Optimizer(steps=1000, learning_rate=3e-3), 64, train_classifier=train_classifier)
    method = override(METHODS[name], {"width": 48, "sampled_experts": 3})
    if name == "pop_finetune":
        method = override(method, {"adapt_rate": 0.3})  # the larger of the rates that the studies tune over
    return fit_methods([MethodJob("test", "a", 0, method, training, CASES, panel)], Trainer())[0]


def test_profiles_by_hand_with_and_without_a_self_assessment():
    cases = Cases(np.zeros((1, 5, 1)), np.zeros((1, 5, 3)), np.array([[0, 0, 0, 1, 2]]))
    seen = Context(cases, np.array([[0, 0, 1, 0, 2]]), np.array([[True, True, True, True, False]]))
    assert_same(profile(seen), Beta(np.array([[3, 1, 1]]), np.array([[2, 2, 1]])))
    np.testing.assert_allclose(profile(seen).variance[0], stats.beta([3, 1, 1], [2, 2, 1]).var(), rtol=1e-5)
    assessed = seen.replace(assessments=Assessments(np.array([[0.8, 0, 0.5]]), np.array([[10, 0, 4]])))
    assert_same(profile(assessed), Beta(np.array([[11, 1, 3]]), np.array([[4, 2, 3]])), atol=1e-6)


def relabelled_scores(fitted, seed):
    """Scores before and after renaming the classes, with contexts so small that ties and gaps abound."""
    random = np.random.default_rng(seed)
    seen = context(random, answers(random), sizes=random.integers(0, 7, 4))
    rounded = np.exp(QUERIES.log_probs).round(1) + 1e-3  # the model's probabilities tie too
    queries = dataclasses.replace(QUERIES, log_probs=np.log(rounded / rounded.sum(axis=1, keepdims=True)))
    new_name = random.permutation(4)

    def rename(cases):
        return Cases(cases.features, cases.log_probs[..., np.argsort(new_name)], new_name[cases.labels])

    renamed = Context(rename(seen.cases), new_name[seen.answers], seen.observed)
    return fitted.decide(queries, seen).scores, fitted.decide(rename(queries), renamed).scores


def routes(scores):
    """The experts whom each case may go to, with ties up to rounding, when the top half is deferred."""
    best = scores.max(axis=0)
    return (scores >= best - 1e-4) & (best >= np.median(best) - 1e-4)


def test_ifd_routes_are_unchanged_by_any_relabelling():
    for seed in range(100):
        before, after = relabelled_scores(fit("ifd"), seed)
        np.testing.assert_allclose(before, after, atol=2e-5)
        np.testing.assert_array_equal(routes(before), routes(after))


def test_pop_qi_routes_change_with_the_labelling():
    changed = [
        (routes(a) != routes(b)).any() for a, b in (relabelled_scores(fit("pop_qi"), s) for s in range(20))
    ]
    assert np.mean(changed) > 0.7


def test_query_answers_leave_ifds_weights_as_they_were_unlike_pop_qis():
    assert_same(fit("ifd", True, 1).params, fit("ifd", True, 2).params)
    assert np.abs(fit("ifd", True, 1).params["classifier"]["params"]["output_weight"]).max() > 0
    with pytest.raises(AssertionError):
        assert_same(fit("pop_qi").params, fit("pop_qi", False, 2).params)


@pytest.mark.parametrize("name", ["ifd", "pop_qi", "pop_qc", "pop_finetune"])
def test_cases_go_to_their_specialist_among_new_experts(name):
    random = np.random.default_rng(5)
    scores = fit(name).decide(QUERIES, context(random, answers(random))).scores
    assert (scores.argmax(axis=0) == QUERIES.labels).mean() > 0.7


@pytest.mark.parametrize("name", ["ifd", "pop_qi", "pop_qc", "pop_finetune"])
def test_padding_changes_nothing_and_an_empty_context_is_finite(name):
    random = np.random.default_rng(5)
    padded = context(random, answers(random), sizes=(10, 10, 10, 0))
    scores = fit(name).decide(QUERIES, padded).scores
    np.testing.assert_allclose(
        scores, fit(name).decide(QUERIES, take(padded, np.s_[:, :10])).scores, atol=1e-4
    )
    assert np.isfinite(scores).all()


def test_pop_is_not_taught_by_a_query_that_is_in_its_context():
    fitted, rows = fit("pop_qi"), np.arange(4)
    contexts = jax.device_put(take(gather_context(CASES, CASES.labels[None], [rows[:2]], 2), None))

    @jax.jit
    def loss(correct):
        batch = Batch(
            CASES.at(rows), Panel(correct, jnp.ones((1, 4), bool), contexts), jax.random.key(0), False, rows
        )
        return fitted.method.loss(fitted.training, fitted.params, None, batch).loss

    assert (
        loss(jnp.array([[1.0, 1, 1, 1]]))
        == loss(jnp.array([[0.0, 0, 1, 1]]))
        != loss(jnp.array([[1.0, 1, 0, 1]]))
    )


def test_a_fine_tuning_that_diverges_is_an_error():
    fitted, random = fit("pop_finetune"), np.random.default_rng(0)
    reckless = dataclasses.replace(fitted, method=fitted.method.replace(adapt_rate=1e30))
    with pytest.raises(L2DError, match="diverged"):
        reckless.decide(QUERIES, context(random, answers(random)))
