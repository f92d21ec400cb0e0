"""Another classifier's outputs on known cases are refused, and a batch unlike the fit's input is named."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import l2d_jax
from l2d_jax import L2DError
from l2d_jax.core.cases import Cases
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.log import Log
from l2d_jax.team.input_sample import InputSample, warn_if_features_unlike
from tests.team.world import CLASSES, PAST, TODAY, make_world

LARGE, LATER = make_world(5, 6000, signal=2).posterior, make_world(6, 2000, signal=2).posterior


def with_values(world, values):
    return world.probabilities.assign(**dict(zip(CLASSES, values.T, strict=True)))


def read(values, labelled=1.0):
    labels = np.where(np.arange(len(values)) < labelled * len(values), "cat", "")
    return Log.read(labels, None, InputSources(values), Layout(classes=CLASSES))


def sample(values, labelled=1.0):
    return InputSample.of(read(values, labelled), tuple(CLASSES))


def doubtful(values, audit=0.0):
    confidence = values.max(axis=1)
    return values[(confidence < np.quantile(confidence, 0.25)) | (np.arange(len(values)) % 100 < 100 * audit)]


def sharpened(values, power):
    return special.softmax(power * np.log(values), axis=1)


@pytest.mark.parametrize("command", ["route", "decide", "evaluate", "onboard"])
def test_another_classifier_is_refused_on_known_cases(model, command, tmp_path):
    noise = np.random.default_rng(0).standard_normal(PAST.posterior.shape)
    other = with_values(PAST, special.softmax(np.log(PAST.posterior) + noise, axis=1))
    l2d_jax.save_model(model, tmp_path)
    # The file also has new cases, and only those are asked for.
    log = (TODAY.cases, TODAY.reviews)[: 1 if command == "route" else 2]
    with pytest.raises(L2DError, match=r"not from the classifier.*of 600 cases.*fit again"):
        getattr(l2d_jax, command)(tmp_path, *log, probabilities=pd.concat([other, TODAY.probabilities]))


@pytest.mark.parametrize("decimals", [1, 2, 4])
def test_rounded_and_reordered_outputs_pass(model, decimals, warnings):
    rounded = PAST.posterior.round(decimals)
    table = with_values(PAST, rounded / rounded.sum(axis=1, keepdims=True)).iloc[::-1, ::-1]
    assert len(l2d_jax.route(model, probabilities=table, budget=0)) == 600
    assert not any("unlike" in message for message in warnings)


@pytest.mark.parametrize(
    "key",
    [lambda values: np.arange(len(values)), lambda values: values.argmax(1), lambda values: values.max(1)],
    ids=["at random", "by class", "by confidence"],
)
def test_row_numbers_are_refused_only_for_the_same_cases(key):
    first, *later = (day[np.argsort(key(day), kind="stable")] for day in np.split(LARGE, 20))
    known = sample(first)
    for day in later:
        known.require_same_classifier(read(day).inputs.probabilities, CLASSES)
    with pytest.raises(L2DError, match="not from the classifier"):
        known.require_same_classifier(read(sharpened(first, 0.3)).inputs.probabilities, CLASSES)


def test_the_sample_is_small_and_a_few_corrected_rows_pass():
    known, corrected = sample(LARGE), np.vstack([LATER[:30], LARGE[30:]])
    known.require_same_classifier(read(corrected).inputs.probabilities, CLASSES)
    assert len(known.id_hashes) == len(known.confidence) == 4096


@pytest.mark.parametrize("command", [l2d_jax.route, l2d_jax.decide])
def test_the_commands_name_an_unlike_batch(model, command, warnings):
    command(model, probabilities=TODAY.probabilities)
    assert not warnings
    command(model, probabilities=with_values(TODAY, sharpened(TODAY.posterior, 3)))
    assert "600 cases are unlike" in warnings[0] and f"was {PAST.posterior.max(1).mean():.1%}" in warnings[0]


@pytest.mark.parametrize(
    ("fitted", "labelled", "batch", "is_unlike"),
    [
        (LARGE, 1, LATER, False),
        (LARGE, 1, LATER.round(1), False),
        (doubtful(LARGE), 1, LATER, False),
        (doubtful(LARGE, audit=0.1), 1, LATER, False),
        (LARGE, 0.1, doubtful(LATER), False),
        (LARGE, 1, sharpened(LATER, 0.5)[:150], False),
        (LARGE, 1, sharpened(LATER, 0.6), True),
        (LARGE, 0.1, sharpened(LATER, 4), True),
        (LARGE, 1, np.sort(LATER, axis=1), True),
    ],
    ids=["same", "rounded", "doubtful", "audited", "second round", "small", "softer", "surer", "one class"],
)
def test_only_a_large_batch_of_another_kind_is_unlike(fitted, labelled, batch, is_unlike, warnings):
    sample(fitted, labelled).warn_if_unlike(batch)
    assert any("unlike" in message for message in warnings) == is_unlike


def test_features_are_unlike_in_other_units_but_not_after_a_log_of_doubtful_cases(warnings):
    features = np.random.default_rng(0).standard_normal((4000, 2))
    logits = np.outer(2 * features[:, 0] - 3, [0, 1])  # the second class is rare
    log_probs = special.log_softmax(logits, axis=1)
    fitted = features[np.argsort(log_probs.max(axis=1))[:600]]

    def count(today, fitted):
        warn_if_features_unlike(Cases((today - fitted.mean(axis=0)) / fitted.std(axis=0), log_probs, None))
        return len(warnings)

    assert count(features, features) == count(features, fitted) == 0
    assert (count(features + 2, features), count(features * [1, 12], features)) == (1, 2)
