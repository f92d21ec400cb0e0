"""What holds for every public function: its transformations, its checks, its docstring and its imports."""

import doctest
import inspect
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from l2d_jax import core
from l2d_jax.errors import L2DError
from tests.core.calls import CLASSES, calls
from tests.samples import ROOT

CALLS, OTHER_CALLS, TIED_CALLS = calls(0), calls(1), calls(2, ties=True)
FUNCTIONS = [name for name in core.__all__ if inspect.isfunction(getattr(core, name))]
STEP = 1e-3


def test_every_public_name_is_tested_and_has_an_example():
    assert sorted(CALLS) == sorted(FUNCTIONS)
    for name in core.__all__:
        public = getattr(core, name)
        topic = public.__module__.rpartition(".")[2]
        assert f"core.{name}" in Path(__file__).with_name(f"test_{topic}.py").read_text(), name
        examples = doctest.DocTestParser().get_examples(public.__doc__)
        assert any(f"core.{name}" in example.source for example in examples), name
        assert any(example.want for example in examples), name


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_docstring_has_an_equation_and_every_argument(name):
    function = getattr(core, name)
    _, equation, *_ = inspect.getdoc(function).split("\n\n")
    assert equation.startswith("    ") and "Returns:" in function.__doc__
    assert all(f" {argument}: " in function.__doc__ for argument in inspect.signature(function).parameters)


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


def wrong_shapes(arguments):
    """Each array in turn transposed, with an axis more, and cut to a length that would broadcast."""
    arrays = {key: value for key, value in arguments.items() if np.ndim(value) and key != "key"}
    for key, value in arrays.items():
        yield {key: jax.tree.map(lambda array: array[..., None], value)}
        if len(arrays) > 1:
            yield {key: jax.tree.map(lambda array: array[:1], value)}
        if isinstance(value, np.ndarray) and value.ndim == 2 and value.shape != value.T.shape:
            yield {key: value.T}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_wrong_shape_is_refused_by_name(name):
    function, arguments, *_ = CALLS[name]
    for wrong in wrong_shapes(arguments):
        if name in ("role_state", "align_distribution", "decision_risk") and np.shape(wrong.get("probs")) == (
            1,
            CLASSES,
        ):
            continue  # their only array of cases, so this is a batch of one
        with pytest.raises(core.ArrayError, match=next(iter(wrong))):
            function(**arguments | wrong)
    for setting in (key for key, value in arguments.items() if np.isscalar(value)):
        with pytest.raises(core.ArrayError, match=f"{setting} must be a scalar"):
            function(**arguments | {setting: np.ones(1)})


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name.endswith(("_loss", "_score"))])
def test_the_trainers_layout_is_refused_under_jit_too(name):
    function, arguments, *_ = CALLS[name]
    transposed = jax.tree.map(np.transpose, arguments)
    if name in ("triage_expert_loss", "fixmatch_loss", "pseudo_label_loss"):
        # All their arrays have one shape, so only a transpose of some of them can be seen.
        first = next(iter(arguments))
        transposed = arguments | {first: np.atleast_2d(arguments[first]).T}
    with pytest.raises(L2DError, match="case"):
        jax.jit(function)(**transposed)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name.endswith("_loss")])
def test_a_loss_has_one_float32_value_a_case_from_half_precision_too(name):
    function, arguments, *_ = CALLS[name]
    halved = jax.tree.map(lambda x: jnp.float16(x) if np.result_type(x) == np.float32 else x, arguments)
    result = jax.eval_shape(function, **halved)
    assert (result.shape, result.dtype) == ((7,), np.float32)


def test_the_core_imports_only_jax_and_chex():
    absent = "flax optax orbax pandas scipy sklearn pydantic ml_collections matplotlib".split()  # noqa: SIM905
    script = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
import chex, jax
before = set(sys.modules)
import l2d_jax.core, l2d_jax.core.context
from l2d_jax.losses import softmax
ours = ("l2d_jax.core", "l2d_jax.errors", "l2d_jax.losses")
added = [name for name in set(sys.modules) - before if name.split(".")[0] not in sys.stdlib_module_names]
print([name for name in added if not name.startswith(ours)])
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert result.stdout == "['l2d_jax']\n", result.stderr
