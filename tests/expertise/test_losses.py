from math import e, log

import jax.numpy as jnp
import numpy as np

from l2d_jax.expertise import losses

LOGITS = jnp.log(jnp.array([[1.0, 1], [3, 3]]))  # probabilities 1/4 and 3/4, for two cases


def test_pseudo_labels_by_hand():
    guesses = jnp.array([[0.96, 0.1], [0.04, 0.9]])
    np.testing.assert_allclose(
        losses.pseudo_label_loss(LOGITS, guesses, 0.95, hard=True), [log(4), 0], rtol=1e-5
    )
    soft = [0.96 * log(4) + 0.04 * log(4 / 3), 0]
    np.testing.assert_allclose(losses.pseudo_label_loss(LOGITS, guesses, 0.95, hard=False), soft, rtol=1e-5)


def test_alignment_by_hand():
    probs, mean = jnp.array([[0.1], [0.9]]), jnp.array([0.1, 0.9])
    np.testing.assert_allclose(losses.align(probs, mean, jnp.ones(2)), [[0.5], [0.5]], rtol=1e-5)
    np.testing.assert_allclose(losses.align(probs, mean, jnp.array([0.3, 0.7])), [[0.3], [0.7]], rtol=1e-5)


def test_memory_smoothing_by_hand_ignores_empty_rows():
    probs, z = jnp.array([[0.5], [0.5]]), jnp.array([[1.0, 0]])
    memory, memory_z = jnp.array([[1.0, 0, 0], [0, 1, 0]]), jnp.array([[1.0, 0], [0, 1], [0, 0]])
    near = e**5 / (e**5 + 1)
    expected = [[0.45 + 0.1 * near], [0.45 + 0.1 * (1 - near)]]
    np.testing.assert_allclose(
        losses.smooth_with_memory(probs, z, memory, memory_z, 0.9, 0.2), expected, rtol=1e-5
    )
    np.testing.assert_allclose(losses.smooth_with_memory(probs, z, 0 * memory, memory_z, 0.9, 0.2), probs)


def test_the_graph_loss_by_hand():
    guesses = jnp.array([[1.0, 0.9, 0.5], [0, 0.1, 0.5]])  # only the first two agree, by 0.9
    total = log(e**2 + 2)
    linked = (total - 2 + 0.9 * total) / 1.9
    values = losses.graph_loss(guesses, jnp.eye(3), jnp.eye(3), 0.8, 0.5)
    np.testing.assert_allclose(values, [linked, linked, total - 2], rtol=1e-5)
