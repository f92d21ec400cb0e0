"""`Dispatcher`: one case at a time, under a running budget and running capacities."""

import collections
import dataclasses
import functools
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import L2DError, require
from l2d_jax.io.copies import are_left_out
from l2d_jax.io.layout import Layout
from l2d_jax.io.names import Names, fold
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import Directory
from l2d_jax.notices import some, warn
from l2d_jax.routing.policy import Choice, Policy, least_risk, require_shares
from l2d_jax.routing.running_budget import RunningBudget
from l2d_jax.team.bookings import Answers, Booking, RecentCases
from l2d_jax.team.decisions import decide_cases, weigh
from l2d_jax.team.model import Model, Predictions
from l2d_jax.team.queue import DECIDE_FEE, Terms
from l2d_jax.team.rows import Columns, as_row, decision_columns, route_columns
from l2d_jax.team.saved_counts import SavedCounts
from l2d_jax.team.single_case import CaseReader
from l2d_jax.team.storage.folder import as_model


class Dispatcher:
    """Routes or decides cases as they arrive, for a service. One dispatcher can serve many threads.

    Args:
      budget: the largest share of the cases so far that is sent to a reviewer, rounded up to a whole case.
      rota: its capacities last until `new_shift`.
      costs, surcharge, audit: as for `route` and `decide`.
      fee: by default that of `route`, or that of `decide` for a call with `answers`.
      images: the folder of the cases' images, unless each call gives its `image`.
      resume: a file that `save` wrote, whose counts it goes on from.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        *,
        budget: float = 1.0,
        rota: Source | None = None,
        costs: Source | None = None,
        fee: float | None = None,
        surcharge: float = 0.0,
        audit: float = 0.0,
        images: str | os.PathLike[str] | None = None,
        resume: str | os.PathLike[str] | None = None,
        layout: Layout = Layout(),
    ) -> None:
        require_shares(budget, audit)
        self._model, self._layout = as_model(model), layout
        self._fees = (0.0, DECIDE_FEE) if fee is None else (fee, fee)  # to route, and to decide
        self._surcharge, self._audit = surcharge, audit
        self._reader = CaseReader(self._model, images, layout)
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self._budget, self._recent = RunningBudget(budget, audit), RecentCases()
        self._begin(Terms.read(self._model, rota, costs, layout))
        if resume is not None:
            self._resume(resume)

    def __call__(
        self,
        probabilities: Mapping[Any, float] | Sequence[float] | np.ndarray | None = None,
        *,
        features: Mapping[str, float] | Sequence[float] | np.ndarray | None = None,
        image: Any = None,
        columns: Mapping[str, Any] | None = None,
        case: object = None,
        answers: Mapping[Any, Any] | None = None,
        available: Iterable[Any] | None = None,
    ) -> dict[str, Any]:
        """A row of `route` or, with `answers`, one of `decide`. An empty cell is None.

        A case with a `note` waits for capacity or budget: call again later. A case is counted once, and a
        repeated call with the same answers names the same reviewer, as long as they may get it.

        Args:
          probabilities: by class, or a list in the order of the fit's columns.
          features: by name, or a list.
          image: its pixels, as uint8 [height, width] or [height, width, 3].
          columns: the case's cells that the model reads: covariates, its text, or its image's name.
          case: its id, by which a repeated call is known, and from which the audit and any tie are drawn.
          answers: the class that each reviewer has given so far. `{}` asks whom to ask first. A copy that the
            fit left out is left out here too.
          available: the only reviewers who may get it.
        """
        inputs = self._reader(probabilities, features, image, columns, case)
        predicted = self._model.predict_arrays(inputs, self._terms.costs)
        case = None if case is None else str(case)
        require(answers is None or isinstance(answers, Mapping), "Give answers as {reviewer: class}.")
        if answers and self._model.copies:
            is_copy = are_left_out(map(str, answers), self._model.copies, self._layout)
            answers = dict(itertools.compress(answers.items(), ~is_copy))
        with self._lock:  # so that no other thread takes the room that this call counts on
            policy, reviews = self._policy(case, available, answers)
            asked_with = None if answers is None else self._as_answers(policy, reviews)
            earlier = None if case is None else self._recent.bookings.get(case)
            policy = self._limited(policy, earlier, bool(answers))
            repeated = self._repeated(policy, earlier or (), asked_with)
            if answers is None:
                row = as_row(self._route(predicted, policy, repeated))
            else:
                row = as_row(self._decide(predicted, policy, reviews, repeated))
            booking = None if repeated else self._booking(row, asked_with, earlier or ())
            # An unknown case that comes with answers is not counted, so its first call may be yet to come.
            if case is not None and (booking or earlier is not None or not answers):
                self._recent.remember(case, booking)
        if case is None and answers and self._audit:
            row["audit"] = None  # without an id, the draw of its first call is not known
        return row | {"case": case}

    @property
    def counts(self) -> dict[str, Any]:
        """The `cases` so far, how many were `deferred`, and each reviewer's `loads` in this shift."""
        with self._lock:
            return {
                "cases": self._budget.cases,
                "deferred": self._budget.deferred,
                "loads": dict(self._loads),
            }

    def new_shift(self, rota: Source | None = None) -> None:
        """Renews the capacities, from this rota or else the last one. The budget runs on."""
        terms = self._terms
        self._begin(terms if rota is None else Terms.with_rota(self._model, rota, terms.costs, self._layout))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the counts as JSON in one step, for `resume`."""
        with self._saving:  # so that older counts cannot replace newer ones
            with self._lock:
                saved = SavedCounts.model_construct(
                    format_version=2,
                    budget=self._budget.share,
                    cases=self._budget.cases,
                    deferred=self._budget.deferred,
                    loads=dict(self._loads),
                    recent_margins=list(self._budget.recent),
                    recent_cases=dict(self._recent.bookings.items()),
                )
            saved.write(path)

    def _begin(self, terms: Terms) -> None:
        policies = {fee: terms.policy([], fee, self._surcharge) for fee in self._fees}
        with self._lock:
            self._terms, self._policies, self._names = terms, policies, Names(terms.directory.names)
            self._room, self._loads = terms.capacity, collections.Counter[str]()

    def _resume(self, path: str | os.PathLike[str]) -> None:
        saved = SavedCounts.read(path)
        if is_same_budget := saved.budget == self._budget.share:
            self._budget.resume(saved.cases, saved.deferred, saved.recent_margins)
        else:  # or a lower budget would defer nothing until it had made up for the past
            warn(f"{path} was saved under the budget {saved.budget:g}, so the count of cases begins anew.")
        self._recent = RecentCases(
            (case, bookings) for case, bookings in saved.recent_cases.items() if bookings or is_same_budget
        )
        for name, load in saved.loads.items():
            self._book(name, load)

    def _route(self, predicted: Predictions, policy: Policy, repeated: Choice | None) -> Columns:
        handover = functools.partial(self._model.handover, predicted, costs=self._terms.costs)
        choice = repeated or policy.hand_over(handover)
        return route_columns(self._model, policy, predicted.prediction, predicted.p_model, choice)

    def _decide(
        self, predicted: Predictions, policy: Policy, reviews: Reviews, repeated: Choice | None
    ) -> Columns:
        model, cases, costs = self._model, predicted.cases, self._terms.cost_matrix
        if repeated is None:
            decisions, choice = decide_cases(model, policy, cases, reviews, costs)
        else:
            decisions, choice = least_risk(weigh(model, cases, reviews).probs, costs), repeated
        return decision_columns(model, policy, reviews, decisions, choice)

    def _as_answers(self, policy: Policy, reviews: Reviews) -> Answers:
        classes = (self._model.classes[answer] for answer in reviews.answer)
        return tuple(sorted(zip(map(fold, policy.names[reviews.expert]), classes, strict=True)))

    def _limited(self, policy: Policy, earlier: tuple[Booking, ...] | None, has_answers: bool) -> Policy:
        """Under the running budget, unless the case is in it already. It keeps the room that it booked."""
        if not (earlier or has_answers):
            return policy._replace(running=functools.partial(self._budget.admits, is_new=earlier is None))
        if earlier and policy.capacity is not None:
            room = policy.capacity.copy()
            room[[expert for booking in earlier if (expert := self._names.find(booking.expert)) >= 0]] += 1
            return policy._replace(capacity=room)
        return policy

    def _repeated(self, policy: Policy, earlier: tuple[Booking, ...], answers: Answers) -> Choice | None:
        """The choice of an earlier call with these answers, if its reviewer may still get the case."""
        for booking in reversed(earlier):
            if booking.answers == answers:
                expert = Names(policy.names.tolist()).find(booking.expert)
                is_available = policy.available is None or expert in policy.available[1]
                if expert >= 0 and is_available and policy.on_duty[expert]:
                    return booking.choice(expert)
        return None

    def _policy(
        self, case: str | None, available: Iterable[Any] | None, answers: Mapping[Any, Any] | None
    ) -> tuple[Policy, Reviews]:
        """For one case, with the room that is left. Also its answers, numbered as the policy has them."""
        fee, answers = self._fees[answers is not None], answers or {}
        known = self._names.known
        strangers: dict[str, tuple[int, str]] = {}  # by key, each with a number and a name

        def numbers(reviewers: Iterable[Any]) -> Iterator[int]:
            for reviewer in reviewers:
                name = str(reviewer)
                require(reviewer is not None and name.strip(), "A reviewer in this call has no name.")
                if (number := self._names.find(name)) < 0:
                    number, _ = strangers.setdefault(fold(name), (len(known) + len(strangers), name))
                yield number

        pairs, expert = None, np.fromiter(numbers(answers), int)
        if len(set(expert)) < len(expert):
            raise L2DError(f"The answers name a reviewer twice: {some(answers, 8)}.")
        given = np.fromiter(map(self._reader.class_number, answers.values()), int)
        if available is not None:
            is_several = isinstance(available, Iterable) and not isinstance(available, str)
            free = np.array(sorted(set(numbers(available if is_several else [available]))), int)
            pairs = np.zeros_like(free), free
        policy, room = self._policies[fee], self._room
        if strangers:  # who are numbered for this call alone, so that memory stays flat
            directory = Directory([*known, *(name for _, name in strangers.values())])
            policy = dataclasses.replace(self._terms, directory=directory).policy([], fee, self._surcharge)
            room = None if room is None else np.pad(room, (0, len(strangers)))
        ids = np.array([str(self._budget.cases if case is None else case)], object)
        policy = policy._replace(ids=ids, capacity=room, available=pairs, audit=self._audit)
        return self._model.without_copies(policy, self._layout), Reviews(np.zeros_like(expert), expert, given)

    def _booking(self, row: dict[str, Any], answers: Answers, earlier: tuple[Booking, ...]) -> Booking | None:
        """Books the row's reviewer, unless they have this case already."""
        if (name := row["expert"]) is None:
            return None
        if all(booking.expert != name for booking in earlier):
            self._book(name)
        return Booking(answers, name, row["margin"], row.get("p_expert"), row.get("audit", False))

    def _book(self, name: str, cases: int = 1) -> None:
        self._loads[name] += cases
        if self._room is not None and (expert := self._names.find(name)) >= 0:
            self._room[expert] = max(self._room[expert] - cases, 0)
