import numpy as np
import pandas as pd
import pytest

import l2d_jax
from tests.team.world import make_world

pytestmark = pytest.mark.usefixtures("optimised")
WORLD = make_world(skill={"a": (1, 0, 0), "b": (0, 1, 1)}, answered=0.15)


def impute(**options):
    return l2d_jax.impute(WORLD.cases, WORLD.reviews, features=WORLD.features, **options)


@pytest.mark.parametrize(
    ("options", "agreement"),
    [({}, 0.85), ({"predictor": "embedding_fixmatch"}, 0.7), ({"predictor": "class_rate"}, 0.99)],
)
def test_real_answers_are_kept_and_artificial_ones_follow_the_reviewers_skill(options, agreement):
    answers = impute(**options)
    assert list(answers) == ["case", "expert", "answer", "artificial", "p_correct"]
    assert len(answers) == len(answers.drop_duplicates(["case", "expert"])) == 1200
    assert len(answers[~answers["artificial"]].merge(WORLD.reviews)) == len(WORLD.reviews)
    made = answers[answers["artificial"]].merge(WORLD.cases)
    truth = (made["label"] == "cat") == (made["expert"] == "a")
    assert ((made["answer"] == made["label"]) == truth).mean() > agreement


def test_a_reviewers_accuracy_is_kept():
    world = make_world(skill={"a": (0.7,) * 3}, answered=0.3)
    answers = l2d_jax.impute(world.cases, world.reviews, features=world.features).merge(world.cases)
    accuracy = (answers["answer"] == answers["label"]).groupby(answers["artificial"]).mean()
    assert accuracy[True] == pytest.approx(accuracy[False], abs=0.07)


def test_artificial_answers_are_not_taken_for_real_ones_when_read_again():
    answers = impute(predictor="always_correct", experts="b")
    assert l2d_jax.check(WORLD.cases, answers)["reviews"] == (WORLD.reviews["expert"] == "b").sum()


def test_the_cases_keep_their_order():
    cases = WORLD.cases.sample(frac=1, random_state=0)
    answers = l2d_jax.impute(cases, WORLD.reviews, features=WORLD.features, predictor="class_rate")
    assert list(answers["case"]) == list(np.repeat(cases["case"], 2))


def test_fit_learns_from_artificial_answers_only_if_asked_and_never_remembers_them_as_real():
    # The reviewer is never right. Only answers that were made up say otherwise.
    world = make_world(skill={"a": (0, 0, 0)}, answered=0.1)
    answers = l2d_jax.impute(world.cases, world.reviews, features=world.features, predictor="always_correct")
    deferred = {}
    for artificial in (False, True):
        model = l2d_jax.fit(
            world.cases, answers, features=world.features, method="confidence", artificial=artificial
        )
        unbounded = model.replace(skill_bound=None)
        deferred[artificial] = l2d_jax.route(unbounded, features=world.features)["expert"].notna().mean()
        assert l2d_jax.route(model, features=world.features)["expert"].isna().all()  # by their real record
        assert len(model.history.reviews) <= len(world.reviews)
    assert deferred[False] == 0 and deferred[True] > 0.4
    with pytest.raises(l2d_jax.L2DError, match="table that impute wrote"):
        l2d_jax.fit(world.cases, world.reviews, features=world.features, artificial=True)
    of_bayes = (
        l2d_jax.fit(world.cases, answers, features=world.features, artificial=asked)
        for asked in (False, True)
    )
    without, asked = (l2d_jax.decide(model, features=world.features) for model in of_bayes)
    assert asked.equals(without)


def test_a_reviewers_draws_are_their_own_and_real_answers_keep_their_times(tmp_path):
    reviews = WORLD.reviews.assign(
        time=pd.date_range("2026-01-01 09:30", periods=len(WORLD.reviews)).astype("str")
    )
    both, alone = (
        l2d_jax.impute(
            WORLD.cases, reviews, features=WORLD.features, predictor="constant_rate", experts=experts
        )
        for experts in ((), "b")
    )
    assert both.query("expert == 'b'").reset_index(drop=True).equals(alone)
    assert len(both.merge(reviews)) == len(reviews) and both[both["artificial"]]["time"].isna().all()
    l2d_jax.write_table(both, tmp_path / "filled.csv")
    layout = l2d_jax.Layout(split_time="2026-05-01")
    before, after = (
        l2d_jax.check(WORLD.cases, log, layout=layout) for log in (reviews, tmp_path / "filled.csv")
    )
    assert after["splits"] == before["splits"] and after["splits"]["test"]
