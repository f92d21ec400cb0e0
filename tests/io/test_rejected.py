"""Work that is marked as rejected is left out and counted."""

import numpy as np
import pytest

from tests.io.log import CASES, NUMBERS, REVIEWS, RIGHT, WIDE, check

BY_CYD = REVIEWS["expert"] == "cyd"


@pytest.mark.parametrize(
    ("column", "bad", "good"),
    [
        ("AssignmentStatus", "Rejected", "Approved"),
        ("RejectionTime", "Tue Mar 04 10:00:00 PST 2025", ""),
        ("Reject", "did not follow the instructions", ""),
        ("ASSIGNMENT:status", "EXPIRED", "APPROVED"),
        ("Status", "RETURNED", "AWAITING REVIEW"),
        ("_tainted", "true", "false"),
        ("was_cancelled", "1", "0"),
        ("topic.responses.status", "discarded", "submitted"),
    ],
)
def test_rejected_work_is_left_out_unless_it_is_asked_for(column, bad, good):
    table = REVIEWS.assign(**{column: np.where(BY_CYD, bad, good)})
    summary = check(table)
    assert summary["right"] == {name: RIGHT[name] for name in ("ann", "bob")}
    assert summary["files"]["reviews"]["left_out"] == {f"marked as rejected in {column!r}": 60}
    assert "--rejected=keep" in summary["warnings"]
    kept = check(table, rejected="keep")
    assert kept["right"] == RIGHT and not kept["warnings"]


def test_work_that_was_done_again_is_no_conflict_and_two_marks_count_once():
    first = REVIEWS[BY_CYD].assign(answer="cat", AssignmentStatus="Rejected", RejectionTime="2025-03-04")
    summary = check(first.merge(REVIEWS.assign(AssignmentStatus="Approved"), how="outer"))
    assert summary["right"] == RIGHT and sum(summary["files"]["reviews"]["left_out"].values()) == 60


def test_a_wide_table_loses_the_answers_of_a_cancelled_row():
    summary = check(WIDE.assign(cancelled=NUMBERS < 10))
    assert summary["reviews"] == 150 and list(summary["right"]) == list(RIGHT)


def test_a_status_of_the_case_is_not_that_of_the_work():
    of_some_cases = np.where(REVIEWS["case"] < "c20", "rejected", "open")
    assert check(REVIEWS.assign(status=of_some_cases))["right"] == RIGHT
    assert check(REVIEWS.assign(loan_status=np.where(BY_CYD, "Rejected", "Paid")))["right"] == RIGHT
    decided = REVIEWS.replace("fox", "rejected")
    assert check(decided.assign(status=decided["answer"]), CASES.replace("fox", "rejected"))["right"] == RIGHT
