import jax
import jax.numpy as jnp
import numpy as np
import pytest

from l2d_jax import L2DError, core, losses
from tests.core.calls import CLASSES, calls

CALLS = calls(0)
WITH_LABELS = {name: call for name, call in CALLS.items() if "labels" in call.arguments}


def test_the_message_gives_both_shapes_and_what_they_should_be():
    with pytest.raises(core.ArrayError) as caught:
        core.ifd_score(np.zeros((3, 5)), np.zeros(5))
    assert str(caught.value) == (
        "The axis 'case' has length 3 in class_logits but 5 in defer_logits: class_logits must be "
        "[case, class] and is (3, 5), and defer_logits must be [case] and is (5,). "
        "Is one transposed?"
    )
    with pytest.raises(
        AssertionError, match=r"defer_logits must be \[case, expert\], but its shape is \(5,\)"
    ):
        core.softmax_score(np.zeros((5, 3)), np.zeros(5))


@pytest.mark.parametrize("name", WITH_LABELS)
def test_labels_must_be_integers(name):
    function, arguments, *_ = WITH_LABELS[name]
    with pytest.raises(core.ArrayError, match="labels must hold"):
        function(**arguments | {"labels": arguments["labels"] + 0.5})


@pytest.mark.parametrize("name", [name for name in WITH_LABELS if name.endswith("_loss")])
def test_a_label_out_of_range_gives_nan_in_its_case_alone(name):
    function, arguments, *_ = WITH_LABELS[name]
    labels = np.int32([-1, CLASSES, *arguments["labels"][2:]])
    losses = np.asarray(function(**arguments | {"labels": labels}))
    assert np.isnan(losses[:2]).all()
    np.testing.assert_array_equal(losses[2:], np.asarray(function(**arguments))[2:])


def wrong_shapes(arguments):
    """Each array in turn transposed, with an axis more, and cut to a length that would broadcast."""
    arrays = {key: value for key, value in arguments.items() if np.ndim(value) and key != "key"}
    for key, value in arrays.items():
        yield {key: jax.tree.map(lambda array: array[..., None], value)}
        if len(arrays) > 1:
            yield {key: jax.tree.map(lambda array: array[:1], value)}
        if isinstance(value, np.ndarray) and value.ndim == 2 and value.shape != value.T.shape:
            yield {key: value.T}


@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_shape_is_refused_by_name(name):
    function, arguments, *_ = CALLS[name]
    for wrong in wrong_shapes(arguments):
        has_no_other_cases = name in ("role_state", "align_distribution", "decision_risk")
        if has_no_other_cases and np.shape(wrong.get("probs")) == (1, CLASSES):
            continue  # a batch of one
        with pytest.raises(core.ArrayError, match=next(iter(wrong))):
            function(**arguments | wrong)
    for setting in (key for key, value in arguments.items() if np.isscalar(value)):
        with pytest.raises(core.ArrayError, match=f"{setting} must be a scalar"):
            function(**arguments | {setting: np.ones(1)})


def test_each_layout_refuses_the_other_under_jit_too():
    arguments = CALLS["softmax_loss"].arguments
    with pytest.raises(L2DError, match=r"class_logits must be \[case, class\]"):
        jax.jit(core.softmax_loss)(**jax.tree.map(np.transpose, arguments))
    with pytest.raises(L2DError, match=r"class_logits must be \[class, case\]"):
        jax.jit(losses.softmax)(**arguments)


@pytest.mark.parametrize("name", [name for name in CALLS if name.endswith("_loss")])
def test_a_loss_has_one_float32_value_a_case_from_half_precision_too(name):
    function, arguments, *_ = CALLS[name]
    halved = jax.tree.map(lambda x: jnp.float16(x) if np.result_type(x) == np.float32 else x, arguments)
    result = jax.eval_shape(function, **halved)
    assert (result.shape, result.dtype) == ((7,), np.float32)
