import numpy as np
import pytest

from l2d_jax.deferral import trained
from l2d_jax.deferral.method import Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.trained import TrainedRouter, with_peers
from l2d_jax.training.health import DivergenceError
from tests.samples import clustered_cases

CASES = clustered_cases(np.random.default_rng(0), 50)
WEIGHTS = np.random.default_rng(1).normal(size=(20, 1, CASES.features.shape[1])).astype("f")


def gates(weights):
    """Routers whose score is a linear function of the features."""
    heads = [{"params": {"output_weight": each, "output_bias": np.ones((1, 1), "f")}} for each in weights]
    params = [{"classifier": None, "gate": head} for head in heads]
    return with_peers(
        [TrainedRouter(str(at), METHODS["triage"], Training(), each, None) for at, each in enumerate(params)],
        CASES,
    )


def test_twenty_routers_decide_in_two_calls_and_each_gets_its_own_scores(monkeypatch):
    calls, call = [], trained._call
    monkeypatch.setattr(trained, "_call", lambda *parts: calls.append(1) or call(*parts))
    routers, splits = gates(WEIGHTS), [CASES, CASES.at(slice(None, None, -1))]
    on_device = [cases.on_device() for cases in splits]
    for router, weight in zip(routers, WEIGHTS, strict=True):
        for cases, resident in zip(splits, on_device, strict=True):
            prediction, scores, _ = router.decide(resident)
            np.testing.assert_allclose(scores, weight @ cases.features.T + 1, atol=1e-4)
            np.testing.assert_array_equal(prediction, cases.log_probs.argmax(axis=1))
    assert len(calls) == 2 * len(splits)


def test_a_router_that_has_diverged_takes_no_peer_with_it():
    lost, sound = gates([WEIGHTS[0] * np.nan, WEIGHTS[1]])
    cases = CASES.on_device()
    with pytest.raises(DivergenceError) as raised:
        lost.decide(cases)
    assert raised.value.runs == ["0"]
    np.testing.assert_allclose(sound.decide(cases).scores, WEIGHTS[1] @ CASES.features.T + 1, atol=1e-4)


def test_scores_are_the_same_to_the_last_bit_whichever_runs_are_left_to_score():
    cases = CASES.on_device()
    np.testing.assert_array_equal(
        gates(WEIGHTS)[7].decide(cases).scores, gates(WEIGHTS[7:8])[0].decide(cases).scores
    )
