from math import log

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from l2d_jax import core
from l2d_jax.backend import platform
from l2d_jax.core.cases import Cases
from l2d_jax.deferral.method import Batch, Panel, Training
from l2d_jax.deferral.methods.triage import Triage, assign
from l2d_jax.errors import L2DError

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("saving", "budget", "deferred"),
    [
        ([3, -1, 2, -2, 1], 1.0, [1, 0, 1, 0, 1]),
        ([3, -1, 2, -2, 1], 0.4, [1, 0, 1, 0, 0]),
        ([3, -1, 2, -2, 1], 0.0, [0, 0, 0, 0, 0]),
        ([3, 5, 2, 4, 1], 1.0, [1, 1, 1, 1, 0]),  # the classifier keeps its best fifth
        ([2, 2, 2, 3, -0.0], 0.6, [0, 0, 0, 1, 0]),  # a tie across the budget's edge stays whole
        ([1e-30, 0, 1e30, -1e30, 0.5], 0.8, [1, 0, 1, 0, 1]),
    ],
)
@pytest.mark.parametrize("on_cpu", [True, False])
def test_the_assignment(saving, budget, deferred, on_cpu, monkeypatch):
    monkeypatch.setattr(platform, "on_cpu", lambda: on_cpu)
    assert assign(jnp.array(saving, float), budget).tolist() == deferred


def test_the_loss_by_hand_assigns_by_the_weights_of_the_epochs_start():
    cases = Cases(
        jnp.ones((3, 1)), jnp.log(jnp.array([[0.5, 0.5], [0.25, 0.75], [0.5, 0.5]])), jnp.zeros(3, int)
    )
    panel = Panel(jnp.array([[1.0, 0, 1]]), jnp.array([[True, True, False]]))
    params, state = Triage().init(Training(), KEY, cases, panel)

    def outcome(state, starts_epoch):
        return Triage().loss(Training(), params, state, Batch(cases, panel, KEY, starts_epoch))

    # The first case is the expert's. The gate, at one half, is scored on the two that are observed.
    np.testing.assert_allclose(outcome(state, False).loss, (log(4) + log(2)) / 2 + 2 * log(2) / 3, rtol=1e-5)
    was_sure = {"params": state["params"] | {"output_bias": jnp.array([[30.0], [0]])}}
    assert outcome(was_sure, False).scalars["deferred"] == 0
    assert outcome(was_sure, True).scalars["deferred"] == pytest.approx(1 / 3)


def test_the_method_assigns_as_the_public_function_does():
    random = np.random.default_rng(0)
    log_probs, labels = np.log(random.dirichlet(np.ones(3), 40)), random.integers(3, size=40)
    correct, observed = random.integers(2, size=(2, 40))
    cases, panel = Cases(np.ones((40, 1)), log_probs, labels), Panel(1.0 * correct[None], observed[None] > 0)
    params, state = Triage().init(Training(), KEY, cases, panel)
    outcome = Triage(budget=0.2).loss(Training(), params, state, Batch(cases, panel, KEY, True))
    deferred = core.triage_assignment(log_probs, labels, correct, observed, budget=0.2)
    gate_loss = observed.mean() * log(2)
    kept_loss = -log_probs[np.arange(40), labels][~np.asarray(deferred)].mean()
    assert deferred.sum() == 8
    np.testing.assert_allclose(outcome.loss, kept_loss + gate_loss, rtol=1e-5)


def test_a_panel_is_refused():
    with pytest.raises(L2DError, match="one expert"):
        Triage().init(
            Training(), KEY, Cases(np.ones((1, 1)), np.ones((1, 2))), Panel(np.ones((2, 1)), np.ones((2, 1)))
        )
