"""`Dispatcher`: one case at a time, under a running budget and running capacities."""

import collections
import dataclasses
import functools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pydantic

from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import L2DError, require
from l2d_jax.files import local_path, write_text
from l2d_jax.io.layout import Layout
from l2d_jax.io.names import Names, fold
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import Directory
from l2d_jax.notices import some, warn
from l2d_jax.routing.policy import Policy, require_shares
from l2d_jax.routing.running_budget import RunningBudget
from l2d_jax.team.decisions import decide_cases
from l2d_jax.team.model import Model, Predictions
from l2d_jax.team.queue import DECIDE_FEE, Terms
from l2d_jax.team.rows import Columns, as_row, decision_columns, route_columns
from l2d_jax.team.single_case import CaseReader
from l2d_jax.team.storage.folder import as_model


class _Saved(pydantic.BaseModel):
    format_version: Literal[1]
    budget: float
    cases: pydantic.NonNegativeInt
    deferred: pydantic.NonNegativeInt
    loads: dict[str, pydantic.NonNegativeInt]
    recent_margins: list[pydantic.FiniteFloat]


class Dispatcher:
    """Routes or decides cases as they arrive, for a service. One dispatcher can serve many threads.

    Args:
      budget: the largest share of the cases so far that is sent to a reviewer, rounded up to a whole case.
      rota: its capacities last until `new_shift`.
      costs, surcharge, audit: as for `route`.
      fee: by default that of `route`, or that of `decide` for a call with `answers`.
      images: the folder of the cases' images, for a model that reads images.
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
        self._budget = RunningBudget(budget, audit)
        self._begin(Terms.read(self._model, rota, costs, layout))
        if resume is not None:
            self._resume(resume)

    def __call__(
        self,
        probabilities: Mapping[Any, float] | Sequence[float] | np.ndarray | None = None,
        *,
        features: Mapping[str, float] | Sequence[float] | np.ndarray | None = None,
        columns: Mapping[str, Any] | None = None,
        case: object = None,
        answers: Mapping[Any, Any] | None = None,
        available: Iterable[Any] | None = None,
    ) -> dict[str, Any]:
        """A row of `route` or, with `answers`, one of `decide`. An empty cell is None.

        Args:
          probabilities: by class, or a list in the order of the fit's columns.
          features: by name, or a list.
          columns: the case's cells that the model reads: covariates, its text, or its image's name.
          case: its id, which is returned, and from which the audit and any tie are drawn.
          answers: the class that each reviewer has given so far. `{}` asks whom to ask first.
          available: the only reviewers who may get it.
        """
        inputs = self._reader(probabilities, features, columns, case)
        predicted = self._model.predict_arrays(inputs, self._terms.costs)
        with self._lock:  # so that no other thread takes the room that this call counts on
            if answers is None:
                found = self._route(predicted, case, available)
            else:
                found = self._decide(predicted, case, available, answers)
            row = as_row(found) | {"case": None if case is None else str(case)}
            if row["expert"] is not None:
                self._book(row["expert"])
        return row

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
                saved = _Saved(
                    format_version=1,
                    budget=self._budget.share,
                    cases=self._budget.cases,
                    deferred=self._budget.deferred,
                    loads=self._loads,
                    recent_margins=list(self._budget.recent),
                )
            write_text(local_path(path), saved.model_dump_json() + "\n")

    def _begin(self, terms: Terms) -> None:
        policies = {fee: terms.policy([], fee, self._surcharge) for fee in self._fees}
        with self._lock:
            self._terms, self._policies, self._names = terms, policies, Names(terms.directory.names)
            self._room, self._loads = terms.capacity, collections.Counter[str]()

    def _resume(self, path: str | os.PathLike[str]) -> None:
        file = local_path(path)
        require(file.is_file(), f"{file} does not exist. Leave resume out to begin anew.")
        try:
            saved = _Saved.model_validate_json(file.read_bytes())
        except pydantic.ValidationError as error:
            raise L2DError(
                f"{file} is damaged, or holds no counts that this release of l2d_jax can read."
            ) from error
        if saved.budget == self._budget.share:
            self._budget.resume(saved.cases, saved.deferred, saved.recent_margins)
        else:  # or a lower budget would defer nothing until it had made up for the past
            warn(f"{file} was saved under the budget {saved.budget:g}, so the count of cases begins anew.")
        for name, load in saved.loads.items():
            self._book(name, load)

    def _route(self, predicted: Predictions, case: object, available: Iterable[Any] | None) -> Columns:
        policy, _ = self._policy(self._fees[0], case, available)
        policy = policy._replace(running=self._budget.admits, audit=self._audit)
        choice = policy.hand_over(functools.partial(self._model.handover, predicted, costs=self._terms.costs))
        return route_columns(self._model, policy, predicted, choice)

    def _decide(
        self,
        predicted: Predictions,
        case: object,
        available: Iterable[Any] | None,
        answers: Mapping[Any, Any],
    ) -> Columns:
        require(isinstance(answers, Mapping), "Give answers as {reviewer: class}.")
        policy, expert = self._policy(self._fees[1], case, available, answers)
        require(len(set(expert)) == len(expert), f"The answers name a reviewer twice: {some(answers, 8)}.")
        given = np.array([self._reader.class_number(answer) for answer in answers.values()], int)
        reviews = Reviews(np.zeros_like(expert), expert, given)
        policy = policy._replace(audit=self._audit)
        if not answers:  # a case that has some is in the budget already
            policy = policy._replace(running=self._budget.admits)
        decisions, choice = decide_cases(
            self._model, policy, predicted.cases, reviews, self._terms.cost_matrix
        )
        return decision_columns(self._model, policy, reviews, decisions, choice)

    def _policy(
        self, fee: float, case: object, available: Iterable[Any] | None, answered: Iterable[Any] = ()
    ) -> tuple[Policy, np.ndarray]:
        """For one case, with the room that is left. Also the numbers of those who have answered."""
        known = self._names.known
        strangers: dict[str, tuple[int, str]] = {}  # by key, each with a number and a name

        def numbers(reviewers: Iterable[Any]) -> Iterator[int]:
            for reviewer in reviewers:
                name = str(reviewer)
                require(reviewer is not None and name.strip(), "A reviewer in this call has no name.")
                if (number := self._names.find(name)) < 0:
                    number, _ = strangers.setdefault(fold(name), (len(known) + len(strangers), name))
                yield number

        pairs, expert = None, np.fromiter(numbers(answered), int)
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
        return policy._replace(ids=ids, capacity=room, available=pairs), expert

    def _book(self, name: str, cases: int = 1) -> None:
        self._loads[name] += cases
        if self._room is not None and (expert := self._names.find(name)) >= 0:
            self._room[expert] = max(self._room[expert] - cases, 0)
