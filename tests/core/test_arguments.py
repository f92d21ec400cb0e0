import numpy as np
import pytest

from l2d_jax import core
from tests.core.calls import CLASSES, calls

WITH_LABELS = {name: call for name, call in calls(0).items() if "labels" in call.arguments}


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
