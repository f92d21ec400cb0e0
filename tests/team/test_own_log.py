"""A queue that is fitted on what it asked for, with few true labels. All reviewers are simulated."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.bayes.hidden_labels import completed
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.classifier import InputArrays, classes_shown, fit_classifier
from tests.team.world import CLASSES, PAST, TODAY, make_world

GOOD = dict.fromkeys("abc", (0.9,) * 3)


def misleading(seed):
    """One case in seven looks like another class, to the classifier and to every reviewer alike."""
    world, random = make_world(seed, skill=GOOD, answered=1), np.random.default_rng(seed + 100)
    apparent = np.searchsorted(CLASSES, world.cases["label"])
    world.cases["label"] = CLASSES[(apparent + (random.random(600) < 1 / 7) * random.integers(1, 3, 600)) % 3]
    return world


def with_labels(cases, share):
    return cases.assign(label=cases["label"].where(np.random.default_rng(0).random(len(cases)) < share))


@pytest.mark.parametrize("share", [1, 0.2])
def test_decide_claims_the_errors_that_the_classifier_and_the_reviewers_share(share):
    past, today = misleading(10), misleading(11)
    model = l2d_jax.fit(with_labels(past.cases, share), past.reviews, probabilities=past.probabilities)
    decisions = l2d_jax.decide(model, reviews=today.reviews, probabilities=today.probabilities)
    errors, claimed = (
        (decisions["decision"] != today.cases["label"]).sum(),
        (1 - decisions["p_decision"]).sum(),
    )
    assert 0.75 < errors / claimed < 1.33


def test_true_labels_that_show_no_shared_errors_leave_the_posterior_nearly_alone(model):
    assert 1 <= model.router.answers.temperature < 1.12


@pytest.fixture(scope="module")
def doubtful_quarter():
    """Sixteen classes, a classifier that is far too sure, 80 labels, and one answer to 200 cases."""
    random, count, classes = np.random.default_rng(0), 4800, 16
    labels = random.integers(classes, size=count)
    logits = 2.8 * (random.standard_normal((count, classes)) + 2.8 * np.eye(classes)[labels])
    given = np.exp(1.6 * (logits - logits.max(axis=1, keepdims=True)))
    given /= given.sum(axis=1, keepdims=True)
    asked = given[:800].max(axis=1).argsort()[:200]
    answers = np.where(random.random(200) < 0.7, labels[asked], random.integers(classes, size=200))
    cases = pd.DataFrame({"case": range(800), "label": pd.Series(labels[:800], dtype="str")})
    reviews = pd.DataFrame({"case": asked, "expert": np.arange(200) % 20, "answer": answers})
    table = pd.DataFrame(given, columns=map(str, range(classes))).rename_axis("case").reset_index()
    model = l2d_jax.fit(with_labels(cases, 0.1), reviews, probabilities=table[:800])
    return model, l2d_jax.route(model, probabilities=table[800:], fee=0.02), labels[800:]


def test_hidden_labels_do_not_confirm_a_classifier_that_is_too_sure(doubtful_quarter):
    _, routes, labels = doubtful_quarter
    errors = (routes["prediction"].astype(int) != labels).sum()
    assert 0.75 < errors / (1 - routes["p_model"]).sum() < 1.33


def test_route_counts_what_an_answer_teaches_where_labels_are_few(doubtful_quarter, routes):
    _, thin, _ = doubtful_quarter
    taught = thin["margin"] - (thin["p_expert"] - thin["p_model"] - 0.02)
    assert taught.to_numpy() == pytest.approx(0.08 * 0.9 * (1 - thin["p_model"]), abs=0.005)
    assert thin["expert"][thin["p_model"] < 0.5].notna().mean() > 0.9  # the reviewers are right on 0.72
    assert routes["margin"].to_numpy() == pytest.approx(routes["p_expert"] - routes["p_model"])


def test_copies_of_a_case_keep_each_labels_chance():
    chances = np.tile([[0.6, 0.3, 0.1], [0.01, 0.96, 0.03], [0, 0, 1]], (1000, 1))
    case = np.arange(3000).repeat(2)
    log = completed(Cases(None, np.log(chances + 1e-9)), Reviews(case, case % 2, 0 * case), chances)
    totals = np.zeros((3, 3))
    np.add.at(totals, (log.origin % 3, log.cases.labels), log.weight / 1000)
    assert totals == pytest.approx(chances[:3], abs=0.005)
    assert np.bincount(log.origin[log.reviews.case], log.reviews.weight) == pytest.approx(2)
    assert len(log.origin) < 4500


@pytest.mark.parametrize("share", [1, 0.3])
def test_a_class_that_the_log_lacks_keeps_its_probability(share, tmp_path, warnings):
    cases = PAST.cases[PAST.cases["label"] != "émeu"]
    reviews = PAST.reviews[PAST.reviews["case"].isin(cases["case"])]
    model = l2d_jax.fit(with_labels(cases, share), reviews, probabilities=PAST.probabilities)
    l2d_jax.save_model(model, tmp_path)
    routes, given = l2d_jax.route(tmp_path, probabilities=TODAY.probabilities), TODAY.probabilities["émeu"]
    assert (routes["prediction"][given > 0.5] == "émeu").all()
    assert routes["p_model"][given > 0.5].to_numpy() == pytest.approx(given[given > 0.5], abs=1e-4)
    assert any("'émeu'" in warning and "kept" in warning for warning in warnings)


def test_the_other_classes_are_still_recalibrated_among_themselves():
    """The classifier takes cats for dogs by a factor of 20, which the log shows."""
    biased = PAST.posterior * (1, 20, 1)
    biased, labels = biased / biased.sum(axis=1, keepdims=True), np.searchsorted(CLASSES, PAST.cases["label"])
    seen = labels < 2
    classifier, _ = fit_classifier("matrix", InputArrays(biased[seen]), labels[seen], 3, seen[seen])
    log_probs = classifier(InputArrays(biased)).log_probs
    odds = log_probs[:, 0] - log_probs[:, 1]
    assert np.median(abs(odds - np.log(PAST.posterior[:, 0] / PAST.posterior[:, 1]))) < 0.4


def test_labels_of_only_one_class_leave_it_to_the_answers_which_others_occur():
    answers = np.array([1, 1, 0])
    assert classes_shown(np.zeros(40, int), answers, 3).tolist() == [True, True, False]
    assert classes_shown(np.arange(40) % 2 * 2, answers, 3).tolist() == [True, False, True]
