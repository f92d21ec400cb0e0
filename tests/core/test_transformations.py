"""Every public function under `jit`, `vmap` and both modes of differentiation."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from l2d_jax import core
from tests.core.calls import calls

CALLS, OTHER_CALLS, TIED_CALLS = calls(0), calls(1), calls(2, ties=True)
FUNCTIONS = [name for name in core.__all__ if name.islower()]  # so a new one fails until it has a call
STEP = 1e-3


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jit_and_vmap_give_what_plain_calls_give(name):
    function, both = CALLS[name].function, (CALLS[name].arguments, OTHER_CALLS[name].arguments)
    batched = jax.jit(jax.vmap(function))(**stack(*both))
    expected = stack(*(function(**arguments) for arguments in both))
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-5), batched, expected)


def stack(*trees):
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if CALLS[name].smooth])
def test_both_modes_give_the_finite_difference_and_stay_finite_at_ties(name):
    function, arguments, smooth, frozen = CALLS[name]

    def total(varied, fixed):
        outputs = ravel_pytree(function(**fixed | varied))[0]
        return outputs @ np.linspace(1, 2, len(outputs))  # unequal, since some outputs have a fixed sum

    @jax.jit
    def derivatives(arguments):
        varied = {key: arguments[key] for key in smooth + frozen}
        return *jax.value_and_grad(total)(varied, arguments), jax.jacfwd(total)(varied, arguments)

    _, reverse, forward = jax.device_get(derivatives(arguments))
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-5), reverse, forward)
    assert not any(reverse[key].any() for key in frozen)
    random = np.random.default_rng(0)
    for key in smooth:
        direction = jax.tree.map(lambda leaf: random.uniform(-1, 1, np.shape(leaf)), arguments[key])
        ahead, behind = (
            derivatives(arguments | {key: moved(arguments[key], direction, step)})[0]
            for step in (STEP, -STEP)
        )
        expected = sum(jax.tree.leaves(jax.tree.map(np.vdot, reverse[key], direction)))
        assert (float(ahead) - float(behind)) / (2 * STEP) == pytest.approx(expected, rel=0.02, abs=0.01), key
    _, *at_ties = derivatives(TIED_CALLS[name].arguments)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(at_ties))


def moved(tree, direction, step):
    def move(leaf, change):
        return float(leaf + step * change) if np.isscalar(leaf) else np.float32(leaf + step * change)

    return jax.tree.map(move, tree, direction)
