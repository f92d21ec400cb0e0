"""What a model refuses to claim: on leaks between splits, and on a classifier that saw its training cases."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import l2d_jax
from l2d_jax import Layout
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.log import Log
from l2d_jax.team.diagnostics import appraise_classifier, obstacle_to_trust
from l2d_jax.team.fitting import _is_validation
from tests.team.world import CLASSES, PAST, TODAY, make_world


def read(cases, reviews, probabilities, classes=()):
    return Log.read(cases, reviews, InputSources(probabilities), Layout(), classes=classes)


def obstacle(model, cases=TODAY.cases, reviews=TODAY.reviews, probabilities=TODAY.probabilities):
    return obstacle_to_trust(model, read(cases, reviews, probabilities, model.classes))


def split(train, test):
    return (
        pd.concat([train.cases.assign(split="train"), test.cases.assign(split="test")]),
        pd.concat([train.reviews, test.reviews]),
        pd.concat([train.probabilities, test.probabilities]),
    )


def in_groups(world, first):
    return world.cases.assign(group=first + np.arange(600) // 3)


def having_seen(world):
    """As sure as on new cases, but with its top class moved to the label in all but every tenth case."""
    values, labels = world.posterior.copy(), pd.Index(CLASSES).get_indexer(world.cases["label"])
    rows = np.flatnonzero(np.arange(len(labels)) % 10)
    top = values[rows].argmax(axis=1)
    values[rows, top], values[rows, labels[rows]] = values[rows, labels[rows]], values[rows, top]
    probabilities = world.probabilities.assign(**dict(zip(CLASSES, values.T, strict=True)))
    return type(world)(world.cases, world.reviews, probabilities, world.features)


def test_new_cases_raise_no_obstacle_and_those_of_the_fit_do(model, warnings):
    assert obstacle(model) is None and obstacle(model, *split(PAST, TODAY)) is None and not warnings
    assert "learnt from these" in obstacle(model, PAST.cases, PAST.reviews, PAST.probabilities)


def test_groups_are_remembered_through_saving_and_onboarding(tmp_path, warnings):
    fitted = l2d_jax.fit(in_groups(PAST, 0), PAST.reviews, probabilities=PAST.probabilities)
    later = make_world(2)
    onboarded = l2d_jax.onboard(
        fitted, in_groups(later, 1000), later.reviews, probabilities=later.probabilities
    )
    l2d_jax.save_model(onboarded, tmp_path)
    model = l2d_jax.load_model(tmp_path)
    assert obstacle(model, in_groups(TODAY, 200)) is obstacle(fitted, in_groups(TODAY, 1000)) is None
    assert "groups" in obstacle(model, in_groups(TODAY, 1000))
    assert "groups" in obstacle(model, in_groups(TODAY, 198)) and " 6 test cases" in warnings[-1]


def test_groups_that_cross_within_the_log_are_an_obstacle_and_empty_ones_are_not(model):
    cases, *others = split(PAST, TODAY)
    assert "groups" in obstacle(model, cases.assign(group=np.arange(1200) % 600), *others)
    assert obstacle(model, cases.assign(group=""), *others) is None


def test_no_validation_case_shares_a_group_with_a_training_case():
    def validation(group):
        cases = PAST.cases.assign(group=group, split=np.repeat(["train", "validation"], [400, 200]))
        return _is_validation(read(cases, PAST.reviews, PAST.probabilities))

    assert list(np.flatnonzero(validation(np.arange(600) // 3))) == list(range(402, 600))
    of_all_crossing = validation(np.arange(600) % 200).reshape(3, 200)
    assert (of_all_crossing == of_all_crossing[0]).all() and of_all_crossing.mean() == 0.2


def test_a_fit_on_circular_labels_is_an_obstacle_on_independent_ones():
    world = make_world(skill=dict.fromkeys("abc", (0.7,) * 3), answered=1)
    votes = world.reviews.groupby("case")["answer"].agg(lambda answers: answers.mode()[0])
    model = l2d_jax.fit(votes.rename("label").reset_index(), world.reviews, probabilities=world.probabilities)
    assert "own answers" in obstacle(model)


def test_a_seen_train_split_is_noticed_and_makes_the_model_no_surer(warnings):
    cases, reviews, probabilities = log = split(having_seen(PAST), TODAY)
    [message] = l2d_jax.check(cases, reviews, probabilities=probabilities)["warnings"]
    assert "Either it trained on" in message and "validation split" in message
    model = l2d_jax.fit(cases, reviews, probabilities=probabilities)
    assert warnings == [message]
    routes = l2d_jax.route(model, probabilities=TODAY.probabilities, budget=0)
    assert routes["p_model"].mean() == pytest.approx(TODAY.true_accuracy(routes), abs=0.03)
    assert "trained on" in obstacle(model, *log)


def test_features_do_not_make_a_flattered_classifier_surer_either():
    cases, reviews, probabilities = split(having_seen(PAST), TODAY)
    inputs = {"probabilities": probabilities, "features": pd.concat([PAST.features, TODAY.features])}
    routes = l2d_jax.route(l2d_jax.fit(cases, reviews, **inputs), TODAY.cases, **inputs, budget=0)
    assert routes["p_model"].mean() == pytest.approx(TODAY.posterior.max(axis=1).mean(), abs=0.03)


def test_a_seen_log_is_noticed_on_test_cases_in_a_file_of_their_own():
    model = l2d_jax.fit(PAST.cases, PAST.reviews, probabilities=having_seen(PAST).probabilities)
    assert "trained on" in obstacle(model)


def test_a_validation_split_mends_a_seen_train_split():
    cases, *others = split(having_seen(PAST), TODAY)
    cases["split"] = np.repeat(["train", "validation", "test"], [600, 300, 300])
    record, is_flattered = appraise_classifier(read(cases, *others))
    assert record.seen == 300 and not is_flattered


def test_harder_test_cases_on_which_the_classifier_is_duly_unsure_are_no_obstacle(model):
    hard = make_world(1, signal=0.3)
    assert (CLASSES[hard.posterior.argmax(axis=1)] == hard.cases["label"]).mean() < 0.5
    assert obstacle(model, hard.cases, hard.reviews, hard.probabilities) is None


def test_sound_logs_whose_groups_err_together_are_seldom_doubted():
    random, doubted = np.random.default_rng(0), 0
    group = np.arange(600) // 10
    cases = pd.DataFrame({"group": group, "split": np.where(group < 40, "train", "test")})
    for _ in range(40):
        labels = random.integers(3, size=60)
        logits = (np.eye(3)[labels] + random.standard_normal((60, 3)))[group]
        log = read(cases.assign(label=labels[group]), None, special.softmax(logits, axis=1))
        doubted += appraise_classifier(log)[1]
    assert doubted <= 1


def test_new_cases_under_old_ids_are_scored_and_onboarded_as_new(model):
    cases, reviews, probabilities = (
        table.assign(case=table["case"].str.replace("1-", "0-"))
        for table in (TODAY.cases, TODAY.reviews, TODAY.probabilities)
    )
    assert obstacle(model, cases, reviews, probabilities) is None
    onboarded = l2d_jax.onboard(model, cases, reviews, probabilities=probabilities)
    assert len(onboarded.history.reviews) == len(PAST.reviews) + len(reviews)
    assert "learnt from these" in obstacle(onboarded, cases, reviews, probabilities)
