import dataclasses
import functools
from typing import Literal

import numpy as np
import pytest

import l2d_jax
from l2d_jax import L2DError
from l2d_jax.datasets.registry import EXPERTS
from l2d_jax.registration import UserFunction
from l2d_jax.settings import flatten


@pytest.mark.parametrize(
    ("register", "name", "message"),
    [
        ("register_expert", "H75b3", "built-in expert"),
        ("register_expert", "stable", "built-in expert"),
        ("register_expert", "real", "built-in expert"),
        ("register_predictor", "complete", "built-in predictor"),
        ("register_predictor", "none", "built-in predictor"),
        ("register_predictor", "bayes", "built-in predictor"),
        ("register_predictor", "a.b", "letters"),
        ("register_expert", "", "letters"),
        ("register_expert", None, "letters"),
    ],
)
def test_a_name_that_is_taken_or_cannot_be_a_path_is_refused(register, name, message):
    with pytest.raises(L2DError, match=message):
        getattr(l2d_jax, register)(name, lambda labels: labels)


def test_plain_defaults_become_settings_of_their_type():
    def simulate(
        labels,
        count=2,
        rate: float = 1,
        *more,
        on=True,
        kind: "Literal['a', 'b']" = "a",
        level=np.float32(0.5),
        squash=np.tanh,
        limit=None,
        cap=np.inf,
        **others,
    ):
        return labels

    l2d_jax.register_expert("mine", functools.partial(simulate, on=False))
    assert flatten(EXPERTS["mine"]) == {"count": 2, "rate": 1.0, "on": False, "kind": "a", "level": 0.5}
    assert [field.type for field in dataclasses.fields(EXPERTS["mine"])] == [
        int,
        float,
        bool,
        Literal["a", "b"],
        float,
    ]

    l2d_jax.register_expert("mine", lambda labels, other=1: labels)
    assert flatten(EXPERTS["mine"]) == {"other": 1}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda lables: 0, "'lables' of the expert mine is no input.*The inputs are: labels"),
        (lambda labels, /: 0, "take 'labels' by name"),
        (lambda labels, simulator=1: 0, "cannot be named 'simulator'"),
        (lambda labels, function=1: 0, "cannot be named 'function'"),
        ("simulate", "Give a function as the expert mine, not str"),
        (max, "have no names"),
    ],
)
def test_a_malformed_function_is_refused_and_not_registered(function, message):
    with pytest.raises(L2DError, match=message):
        l2d_jax.register_expert("mine", function)
    assert "mine" not in EXPERTS


def test_a_function_cannot_change_its_input_and_its_error_names_its_line():
    def overwrite(labels):
        labels[0] = 1

    labels, line = np.zeros(2), overwrite.__code__.co_firstlineno + 1
    with pytest.raises(L2DError, match=rf"In my function: .*test_registration.py, line {line}: .*read-only"):
        UserFunction.of("my function", overwrite, ["labels"])({"labels": labels})
    assert not labels.any() and labels.flags.writeable
