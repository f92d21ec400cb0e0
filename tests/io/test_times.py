"""A column that is merely called `time` may say when, or how long."""

import numpy as np
import pandas as pd
import pytest

from l2d_jax import Layout
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.log import Log
from tests.io.log import CASES, REVIEWS

RANDOM, COUNT = np.random.default_rng(0), len(REVIEWS)
DURATIONS = {
    "with a long tail": RANDOM.lognormal(2, 0.6, COUNT),
    "sorted": np.sort(RANDOM.lognormal(2, 0.6, COUNT)),
    "even": RANDOM.integers(5, 60, COUNT),
    "milliseconds": RANDOM.normal(9000, 1500, COUNT).round(),
    "nanoseconds": RANDOM.integers(2 * 10**9, 4 * 10**10, COUNT),
    "on a clock": [f"00:{number % 7:02}:{number % 60:02}" for number in range(COUNT)],
    "timedeltas": pd.to_timedelta(RANDOM.integers(5, 60, COUNT), unit="s"),
}
MOMENTS = {
    "since 1970": 1.7e9 + RANDOM.exponential(1e6, COUNT),
    "a spreadsheet's days": 45_000 + RANDOM.integers(300, size=COUNT),
    "in the file's order": np.arange(COUNT) // 30,
    "a count": RANDOM.permutation(COUNT),
    "the day of the case": np.tile(RANDOM.integers(30, size=60), 3),
}


def read(reviews, **layout):
    return Log.read(CASES, reviews, InputSources(), Layout(**layout)).reviews.time


@pytest.mark.parametrize("kind", DURATIONS)
def test_durations_are_no_times(kind, caplog):
    assert read(REVIEWS.assign(time=DURATIONS[kind])) is None and "not used" in caplog.text


def test_nor_are_they_in_a_short_log():
    assert read(REVIEWS.assign(time=DURATIONS["with a long tail"])[:30]) is None


@pytest.mark.parametrize("kind", MOMENTS)
def test_numbers_that_say_when_are_times(kind):
    np.testing.assert_allclose(read(REVIEWS.assign(time=MOMENTS[kind])), MOMENTS[kind])


def test_any_numbers_are_times_if_the_user_says_so():
    days = DURATIONS["even"]
    np.testing.assert_array_equal(read(REVIEWS.assign(day=days), time_column="day"), days)
    np.testing.assert_array_equal(read(REVIEWS.assign(time=days), split_time=10), days)


@pytest.mark.parametrize(("rule", "answer"), [("first", "cat"), ("last", "dog")])
def test_the_first_and_the_last_answer_go_by_time(rule, answer):
    newest_first = pd.DataFrame(
        {"case": "c00", "expert": "ann", "answer": ["dog", "cat"], "time": ["2025-02-01", "2025-01-01"]}
    )
    log = Log.read(CASES, newest_first, InputSources(), Layout(conflicts=rule))
    assert [log.classes[number] for number in log.reviews.answer] == [answer]


@pytest.mark.parametrize(
    "written",
    [
        ("1/15/2025 9:05:00 PM", "1/16/2025 12:05:00 AM"),
        ("15/1/2025 9:05 pm", "16/1/2025 12:05 am"),
        ("Wed Jan 15 13:05:00 PST 2025", "Wed Jan 15 17:05:00 PDT 2025"),
        ("2025/01/15 10:05:00 PM GMT+1", "2025/01/16 5:35:00 AM GMT+5:30"),
        ("2025-01-15 21:05:00 UTC", "2025-01-16 00:05:00.000001 UTC"),
    ],
)
def test_afternoons_and_zones(written):
    times = read(REVIEWS.assign(time=np.resize(written, COUNT)))
    np.testing.assert_allclose(times[:2], [1736975100, 1736975100 + 3 * 3600], rtol=0, atol=1e-3)


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_date_splits_unix_times_of_any_unit(per_second):
    new_year = 1735689600
    cases = CASES.assign(time=(new_year + 86400 * np.arange(60)) * per_second)
    log = Log.read(cases, REVIEWS, InputSources(), Layout(split_time="2025-01-25"))
    assert log.is_test.tolist() == [False] * 24 + [True] * 36
