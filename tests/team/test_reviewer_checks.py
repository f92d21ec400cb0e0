"""Circular labels and answers at chance, on simulated reviewers."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.log import Log
from l2d_jax.report.summary import summarise_check
from l2d_jax.team.reviewer_checks import warn_if_circular, warn_of_reviewers
from tests.team.world import PAST, make_world

# In each class two of them are nearly always right, and so is their vote.
SPECIALISTS = {"a": (0.99, 0.99, 0.3), "b": (0.99, 0.3, 0.99), "c": (0.3, 0.99, 0.99)}
MILD = {"a": (0.85, 0.85, 0.55), "b": (0.85, 0.55, 0.85), "c": (0.55, 0.85, 0.85)}


def read(cases, reviews):
    return Log.read(cases, reviews, InputSources(), l2d_jax.Layout())


@pytest.mark.parametrize("seed", range(3))
def test_complementary_specialists_are_not_circular_unless_the_labels_are_their_vote(seed):
    world = make_world(seed, skill=SPECIALISTS, answered=1)
    assert not warn_if_circular(read(world.cases, world.reviews))
    world = make_world(seed, skill=MILD, answered=1)
    vote = world.reviews.groupby("case")["answer"].agg(lambda answers: answers.mode()[0])
    assert warn_of_reviewers(read(world.cases.assign(label=vote.to_numpy()), world.reviews)).follows_vote


def test_a_short_record_without_an_error_is_not_circular():
    world = make_world(0, 25, {"star": (1, 1, 1), "b": (0.7,) * 3, "c": (0.7,) * 3}, answered=1)
    assert not warn_if_circular(read(world.cases, world.reviews))


@pytest.mark.parametrize("kept", [(), "senior"])
def test_a_record_that_chance_explains_is_not_circular_unless_the_labels_end_where_it_does(kept):
    world = make_world(3, skill=MILD, answered=1)
    senior = world.cases.rename(columns={"label": "answer"}).assign(expert="senior")

    def is_circular(labelled, answered):
        cases = world.cases.assign(label=world.cases["label"][:labelled])
        reviews = pd.concat([world.reviews, senior[:answered]], ignore_index=True)
        log = Log.read(cases, reviews, InputSources(), l2d_jax.Layout(keep_reviewers=kept))
        assert "senior" in log.experts
        return bool(warn_of_reviewers(log.with_labels))

    assert not is_circular(60, 600)  # somebody who is right on 99% does that with a chance of 55%
    assert is_circular(60, 60) and is_circular(150, 162)
    assert not kept or is_circular(600, 600)


@pytest.mark.parametrize(("count", "people"), [(40, 3), (600, 3), (300, 100)])
def test_reviewers_who_are_all_at_chance_are_suspicious(count, people):
    world = make_world(0, count, {"a": (0.8,) * 3}, answered=1)
    reviews = world.reviews.assign(expert=np.arange(count) % people)
    assert summarise_check(l2d_jax.check(world.cases, reviews)).count("guessing") == 0
    shuffled = reviews.assign(case=np.random.default_rng(0).permutation(reviews["case"]))
    printed = summarise_check(l2d_jax.check(world.cases, shuffled))
    assert "joined on the right column" in printed and "Nothing looks suspicious" not in printed


def test_fit_says_so_too_and_sends_them_nothing(warnings):
    shuffled = PAST.reviews.assign(answer=np.random.default_rng(0).permutation(PAST.reviews["answer"]))
    model = l2d_jax.fit(PAST.cases, shuffled, probabilities=PAST.probabilities)
    assert "joined on the right column" in warnings[0]
    assert l2d_jax.route(model, probabilities=PAST.probabilities)["expert"].notna().mean() < 0.02
