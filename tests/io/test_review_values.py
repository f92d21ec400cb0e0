"""Which columns are reviewers, and which values are dropped or rewritten."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax import L2DError
from tests.io.log import CASES, CLASSES, NUMBERS, PROBABILITIES, REVIEWS, RIGHT, WIDE, check

NUMBER = {name: number for number, name in enumerate(CLASSES)}


@pytest.mark.parametrize(
    ("column", "warning"),
    [(CASES["label"], "Never wrong: 'dan'"), (CLASSES[NUMBERS // 3 % 3], "guessing: 'dan'")],
)
def test_a_column_that_may_be_no_reviewer_is_named_and_can_be_left_out(column, warning):
    table = WIDE.assign(dan=column)
    warnings = check(table, probabilities=PROBABILITIES)["warnings"]
    assert warning in warnings and "\n" not in warnings
    summary = check(table, probabilities=PROBABILITIES, reviewer_columns=["ANN", "[bc]*"])
    assert (summary["right"], summary["warnings"], summary["files"]["reviews"]["unused"]) == (
        RIGHT,
        "",
        ["dan"],
    )


def test_text_is_no_reviewer_and_another_column_gets_the_flag_to_give():
    summary = check(WIDE.assign(text="a short note", site="north"))
    assert summary["right"] == RIGHT and "'text', 'site' is not taken" in summary["warnings"]
    with pytest.raises(L2DError, match="--expert_column"):
        check(REVIEWS.set_axis(["case", "worker", "choice"], axis=1))
    with pytest.raises(L2DError, match="--reviewer_columns=ann,bob,cyd"):
        check(WIDE.assign(site=["cat", *["north"] * 59]))


def test_invisible_padding_makes_no_second_reviewer():
    assert check(REVIEWS.assign(expert=REVIEWS["expert"].mask(REVIEWS.index == 0, "ann\0")))["right"] == RIGHT


def test_a_reviewer_may_be_called_expert():
    assert check(WIDE.rename(columns={"ann": "Expert"}))["right"]["Expert"] == RIGHT["ann"]


def test_a_long_table_is_not_read_as_wide_because_its_workers_look_like_classes():
    table = pd.DataFrame({"case": CASES["case"], "worker": NUMBERS % 2, "label": WIDE["bob"].map(NUMBER)})
    with pytest.raises(L2DError, match=r"read as wide.*15 rows.*--expert_column"):
        check(table, CASES.assign(label=NUMBERS % 3))


@pytest.mark.parametrize("first_label", [0, 1])
@pytest.mark.parametrize("probabilities", [None, PROBABILITIES.rename(columns=NUMBER)])
def test_aliases_leave_labels_that_are_classes_and_say_what_they_did(first_label, probabilities):
    reviews, cases = (
        REVIEWS.assign(answer=REVIEWS["answer"].map(NUMBER) + 1),
        CASES.assign(label=NUMBERS % 3 + first_label),
    )
    summary = check(reviews, cases, probabilities, aliases={1: 0, 2: 1, 3: 2})
    assert summary["right"] == RIGHT and summary["classes"] == {"0": 20, "1": 20, "2": 20}
    assert ("renamed 60 true labels" if first_label else "only answers") in summary["warnings"]


def test_labels_can_have_aliases_of_their_own():
    summary = check(cases=CASES.assign(label=NUMBERS % 3), label_aliases=dict(enumerate(CLASSES)))
    assert summary["right"] == RIGHT and not summary["warnings"]


@pytest.mark.parametrize("layout", [{"skip": -1}, {"aliases": {-1: "NA"}}])
@pytest.mark.parametrize("probabilities", [None, PROBABILITIES])
def test_a_mark_for_no_label_is_taken_for_a_gap_and_named(layout, probabilities):
    summary = check(
        cases=CASES.assign(label=CASES["label"].mask(NUMBERS < 6, "-1")),
        probabilities=probabilities,
        **layout,
    )
    assert summary["classes"] == dict.fromkeys(CLASSES, 18) and "'-1' for a gap" in summary["warnings"]


def test_an_answer_that_is_taken_for_a_gap_is_named():
    summary = check(WIDE.assign(ann=WIDE["ann"].mask(NUMBERS < 4, "None")))
    assert summary["reviews"] == 176 and "4 answers marked as missing: 'None'" in summary["warnings"]


@pytest.mark.parametrize("joined", ["cat#dog", "cat; dog", "['cat', 'dog']"])
def test_several_classes_in_one_cell(joined):
    assert (
        "joins other classes"
        in check(cases=CASES.assign(label=CASES["label"].mask(NUMBERS == 0, joined)))["warnings"]
    )
    with pytest.raises(L2DError, match="several classes"):
        check(REVIEWS.assign(answer=REVIEWS["answer"].mask(REVIEWS.index == 0, joined)))


def test_a_class_that_nobody_gives_is_named():
    assert "ever answers 'fox'" in check(REVIEWS.replace("fox", "cat"))["warnings"]


def test_rows_can_be_dropped_by_a_value():
    table = REVIEWS.assign(Round=np.where(REVIEWS["expert"] == "cyd", "Practice", "Main"))
    assert check(table, drop_rows="round=practice")["right"] == {name: RIGHT[name] for name in ("ann", "bob")}
    assert "no row has" in check(table, drop_rows="Round=Trial")["warnings"]


def test_none_is_a_class_of_a_log_without_labels_as_it_is_of_one_with_them():
    summary = l2d_jax.check(CASES[["case"]], REVIEWS.replace("fox", "None"))
    assert set(summary["classes"]) == {"None", "cat", "dog"} and summary["reviews"] == 180


def test_one_readers_findings_are_not_taken_for_reviewers():
    cases = pd.DataFrame({"case": CASES["case"], "crack": NUMBERS % 2, "rust": NUMBERS // 2 % 2, "dent": 0})
    with pytest.raises(L2DError, match=r"one reviewer's answers.*--reviewer_columns=rust"):
        check(cases.assign(rust=cases["rust"] * cases["crack"]), cases, label_column="rust")


@pytest.mark.parametrize("gap", ["", "NA"])
def test_one_file_may_give_each_label_once(gap):
    table = REVIEWS.merge(CASES)
    table.loc[table["expert"] != "bob", "label"] = gap
    assert check(table, table)["right"] == RIGHT
