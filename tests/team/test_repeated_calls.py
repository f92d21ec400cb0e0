"""A dispatcher books a case once, however often it is called."""

import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import l2d_jax
from l2d_jax.team import bookings
from tests.team.world import TODAY

UNSURE, SURE = [0.34, 0.33, 0.33], [1, 0, 0]
ONE_EACH = pd.DataFrame({"expert": ["a", "b", "007"], "capacity": 1})
BOTH_KINDS = pytest.mark.parametrize("answers", [None, {}])


@BOTH_KINDS
def test_calling_every_case_again_changes_nothing(model, answers, tmp_path):
    flags = {"rota": ONE_EACH.assign(capacity=4), "budget": 0.3, "audit": 0.1}
    once, again = (l2d_jax.Dispatcher(model, **flags) for _ in range(2))
    for case, row in enumerate(TODAY.posterior[:60]):
        expected = once(row, case=case, answers=answers)
        assert again(row, case=case, answers=answers) == expected
        again.save(tmp_path / "counts.json")
        again = l2d_jax.Dispatcher(model, **flags, resume=tmp_path / "counts.json")
        assert again(row, case=case, answers=answers) == expected
    assert again.counts == once.counts == {"cases": 60, "deferred": 12, "loads": {"a": 4, "b": 4, "007": 4}}


def test_each_round_books_once_in_any_order_and_spelling(model, tmp_path):
    dispatcher = l2d_jax.Dispatcher(model, rota=ONE_EACH, fee=0.001)
    rounds = [{}]
    for answer in "cat", "dog":
        rounds.append(rounds[-1] | {dispatcher(UNSURE, case="t", answers=rounds[-1])["expert"]: answer})
    rows = [dispatcher(UNSURE, case="t", answers=answers) for answers in rounds]
    assert {row["expert"] for row in rows} == set(ONE_EACH["expert"])
    dispatcher.save(tmp_path / "counts.json")
    dispatcher = l2d_jax.Dispatcher(model, rota=ONE_EACH, fee=0.001, resume=tmp_path / "counts.json")
    for answers, row in zip(rounds[::-1], rows[::-1], strict=True):
        respelt = {f" {name.upper()}": answer.upper() for name, answer in reversed(answers.items())}
        assert dispatcher(UNSURE, case="t", answers=respelt) == row
    assert dispatcher.counts == {"cases": 1, "deferred": 1, "loads": {"a": 1, "b": 1, "007": 1}}


def test_a_corrected_answer_keeps_the_place_that_was_booked(model):
    dispatcher = l2d_jax.Dispatcher(model, rota=ONE_EACH[:1], fee=0)
    for answer in "dog", "émeu":
        assert dispatcher(UNSURE, case="t", answers={"b": answer})["expert"] == "a"
    assert dispatcher.counts["loads"] == {"a": 1}


@BOTH_KINDS
def test_a_case_that_waits_for_capacity_gets_it_in_the_next_shift(model, answers):
    dispatcher = l2d_jax.Dispatcher(model, rota=ONE_EACH[:1])

    def experts():
        return [dispatcher(UNSURE, case=case, answers=answers)["expert"] for case in "xyz"]

    assert experts() == experts() == ["a", None, None]
    dispatcher.new_shift()
    assert experts() == ["a", "a", None]
    assert dispatcher.counts == {"cases": 3, "deferred": 2, "loads": {"a": 1}}


@BOTH_KINDS
def test_a_case_that_waits_for_budget_earns_none_by_asking_again(model, answers):
    dispatcher = l2d_jax.Dispatcher(model, budget=0.25)
    assert dispatcher(UNSURE, case="first", answers=answers)["expert"]
    assert all(dispatcher(UNSURE, case="second", answers=answers)["note"] for _ in range(10))
    for case in range(3):
        dispatcher(SURE, case=case, answers=answers)
    row = dispatcher(UNSURE, case="second", answers=answers)
    assert row["expert"] and not row["note"]
    assert (dispatcher.counts["cases"], dispatcher.counts["deferred"]) == (5, 2)


def test_a_case_whose_reviewer_has_gone_gets_another_and_stays_in_the_budget(model):
    dispatcher = l2d_jax.Dispatcher(model, budget=0.01)
    for available, expert in ("zed", "zed"), (["a", "ZED"], "ZED"), ("a", "a"), (None, "a"):
        assert dispatcher(UNSURE, case="t", available=available)["expert"] == expert
    assert dispatcher.counts == {"cases": 1, "deferred": 1, "loads": {"zed": 1, "a": 1}}
    dispatcher.new_shift(ONE_EACH[1:2])
    assert dispatcher(UNSURE, case="t")["expert"] == "b"


def test_threads_that_repeat_a_call_book_it_once(model):
    dispatcher = l2d_jax.Dispatcher(model, rota=ONE_EACH)
    with ThreadPoolExecutor(8) as pool:
        [expert] = set(pool.map(lambda _: dispatcher(UNSURE, case="t")["expert"], range(40)))
    assert dispatcher.counts == {"cases": 1, "deferred": 1, "loads": {expert: 1}}


def test_only_the_cases_that_were_last_called_are_remembered(model, monkeypatch, tmp_path):
    monkeypatch.setattr(bookings, "_MOST_CASES", 3)
    dispatcher = l2d_jax.Dispatcher(model)
    for case in [*"uvwuxy", None]:
        dispatcher(UNSURE, case=case)
    dispatcher.save(tmp_path / "counts.json")
    assert list(json.loads((tmp_path / "counts.json").read_text())["recent_cases"]) == list("uxy")
    assert dispatcher.counts["cases"] == 6
