"""A column that copies the label, the classifier or the vote is no reviewer. All reviewers are simulated."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax import L2DError, Layout
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.log import Log
from tests.io.log import CASES, PROBABILITIES, RIGHT, TOP, WIDE, check
from tests.team.world import CLASSES, make_world

VOTE = WIDE.drop(columns="case").mode(axis=1)[0]
CROWD = make_world(3, skill=dict.fromkeys("abc", (0.75,) * 3), answered=1)
ANSWERS = CROWD.reviews.pivot(index="case", columns="expert", values="answer").reset_index()
SOURCES = {
    "the label": CROWD.cases["label"],
    "the classifier's top class": CLASSES[CROWD.posterior.argmax(axis=1)],
    "the others' majority vote": ANSWERS[list("abc")].mode(axis=1)[0],
}


def long(table):
    return table.melt("case", var_name="expert", value_name="answer")


def read(reviews, cases=CROWD.cases, known=(), **layout):
    return Log.read(cases, reviews, InputSources(CROWD.probabilities), Layout(**layout), known=known)


@pytest.mark.parametrize("form", [pd.DataFrame, long])
@pytest.mark.parametrize("source", SOURCES)
def test_a_copy_is_left_out_whatever_its_name(source, form, caplog):
    log, clean = read(form(ANSWERS.assign(b2=SOURCES[source]))), read(CROWD.reviews)
    assert log.experts == clean.experts
    for part in ("case", "expert", "answer"):
        np.testing.assert_array_equal(getattr(log.reviews, part), getattr(clean.reviews, part))
    assert log.reading.left_out == {f"by 'b2', a copy of {source}": 600} and len(caplog.messages) == 1


@pytest.mark.parametrize("source", SOURCES)
def test_a_copy_stays_if_it_is_named_or_the_model_knows_it(source, caplog):
    table = ANSWERS.assign(d=SOURCES[source])
    for log in (
        read(table, reviewer_columns=list("abcd")),
        read(long(table), keep_reviewers="D"),
        read(table, known=["d"]),
    ):
        assert log.experts == tuple("abcd") and len(log.reviews) == 2400
    assert not caplog.messages


def test_a_telling_name_needs_few_cases_and_survives_a_correction():
    gold = CASES["label"].mask(CASES.index == 0, "dog")
    summary = check(WIDE.assign(GoldLabel=gold, model_pred=TOP, majority=VOTE), probabilities=PROBABILITIES)
    assert summary["right"] == RIGHT and summary["warnings"].count("left out 60 answers") == 3
    assert summary["files"]["reviews"]["unused"] == ["GoldLabel", "model_pred", "majority"]
    assert "Never wrong" not in summary["warnings"]


def test_a_name_alone_makes_no_copy_of_somebody_who_differs():
    names = {"ann": "gold", "bob": "model_b", "cyd": "final"}
    summary = check(WIDE.rename(columns=names), probabilities=PROBABILITIES)
    assert summary["right"] == {names[name]: RIGHT[name] for name in RIGHT}
    assert "final" in check(WIDE.assign(final=CASES["label"].mask(CASES.index == 0, "dog")))["right"]
    assert "Goldberg" in check(WIDE.assign(Goldberg=CASES["label"]))["right"]


def test_without_labels_gold_is_known_by_its_name_and_a_vote_by_its_record():
    table = ANSWERS.assign(gold=CROWD.cases["label"], d=SOURCES["the others' majority vote"])
    assert read(table, label_column="none").experts == tuple("abc")


@pytest.mark.parametrize("labelled", [15, 60, 300])
def test_an_excellent_reviewer_who_has_not_erred_on_the_labelled_cases_stays(labelled):
    errs = (ANSWERS.index >= labelled) & (ANSWERS.index % 50 == 0)
    star = CROWD.cases["label"].mask(errs, "cat")
    cases = CROWD.cases.assign(label=CROWD.cases["label"].where(ANSWERS.index < labelled))
    assert "star" in read(ANSWERS.assign(star=star), cases).experts


def test_on_easy_cases_everyone_may_be_right():
    table = ANSWERS.assign(b=CROWD.cases["label"], c=CROWD.cases["label"])
    assert read(table).experts == tuple("abc")


def test_a_log_of_nothing_but_copies_is_refused():
    with pytest.raises(L2DError, match="no answers but those of 'gold'"):
        check(CASES.rename(columns={"label": "gold"}))


def test_labels_from_a_column_that_is_left_out_are_circular_only_if_it_is_the_vote():
    def is_circular(labels):
        found = l2d_jax.check(CROWD.cases.assign(label=labels), ANSWERS.assign(final=labels))["warnings"]
        assert "'final', a copy of the label" in found[0]
        return any("seem circular" in warning for warning in found[1:])

    assert is_circular(SOURCES["the others' majority vote"]) and not is_circular(CROWD.cases["label"])
