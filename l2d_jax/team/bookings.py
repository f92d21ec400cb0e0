"""What a dispatcher remembers of its last cases, so that a repeated call books nothing twice."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from l2d_jax.routing.policy import Choice

_MOST_CASES = 50_000
_MOST_A_CASE = 64  # bookings

Answers = tuple[tuple[str, str], ...] | None  # sorted pairs of a reviewer and a class. A route has None


class Booking(NamedTuple):
    """A call that named a reviewer: the answers that it came with, and the figures of its row."""

    answers: Answers
    expert: str
    margin: float
    p_expert: float | None
    is_audited: bool

    def choice(self, expert: int) -> Choice:
        """The same again. `expert` is the reviewer's number now."""
        figures = np.array([[self.margin], [self.p_expert]], float)
        return Choice(*np.full((2, 1), expert), *figures, *np.array([[False], [self.is_audited]]))


class RecentCases:
    """The bookings of the cases that were last called, by id. A case without any is settled or waits."""

    def __init__(self, cases: Iterable[tuple[str, tuple[Booking, ...]]] = ()) -> None:
        self.bookings = collections.OrderedDict(cases)

    def remember(self, case: str, booking: Booking | None) -> None:
        earlier = self.bookings.pop(case, ())
        self.bookings[case] = earlier if booking is None else (*earlier, booking)[-_MOST_A_CASE:]
        if len(self.bookings) > _MOST_CASES:
            self.bookings.popitem(last=False)
