"""`Dispatcher`: one case at a time, under a running budget and running capacities."""

import collections
import dataclasses
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pydantic

from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import L2DError, require
from l2d_jax.files import local_path, write_text
from l2d_jax.io.layout import Layout
from l2d_jax.io.sheets import Source
from l2d_jax.notices import some, warn
from l2d_jax.routing.audit import Audit
from l2d_jax.routing.running_budget import RunningBudget
from l2d_jax.team.decisions import Standing
from l2d_jax.team.model import Model, Predictions
from l2d_jax.team.queue import DECIDE_FEE, Terms, require_budget
from l2d_jax.team.routes import NO_HISTORY
from l2d_jax.team.single_case import CaseReader, Names
from l2d_jax.team.storage.folder import as_model


class _Saved(pydantic.BaseModel):
    format_version: Literal[1]
    budget: float
    cases: pydantic.NonNegativeInt
    deferred: pydantic.NonNegativeInt
    loads: dict[str, pydantic.NonNegativeInt]
    recent_margins: list[pydantic.FiniteFloat]


@dataclasses.dataclass(frozen=True)
class _Shift:
    """What is fixed from one rota to the next. A reviewer without a number is the last one: a stranger."""

    terms: Terms
    names: Names
    route_fees: np.ndarray
    decide_fees: np.ndarray
    room: np.ndarray  # which alone changes, under the lock

    def has_room(self, number: int | None) -> bool:
        """A stranger is on duty only where there is no rota."""
        return self.terms.rota is None if number is None else bool(self.room[number] > 0)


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
        require_budget(budget)
        Audit.require_share(audit, budget)
        self._model, self._layout = as_model(model), layout
        self._fee, self._surcharge, self._audit = fee, surcharge, audit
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
          case: its id, which is returned, and from which the audit is drawn.
          answers: the class that each reviewer has given so far. `{}` asks whom to ask first.
          available: the only reviewers who may get it.
        """
        shift = self._shift
        predicted = self._model.predict_arrays(
            self._reader(probabilities, features, columns, case), shift.terms.costs
        )
        names, expert = self._candidates(shift, available)
        row = {"case": None if case is None else str(case)}
        if answers is None:
            return row | self._route(shift, predicted, names, expert, row["case"])
        return row | self._decide(shift, predicted, names, expert, answers)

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
        terms = self._shift.terms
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
        route_fees, decide_fees = self._fees(terms, 0.0), self._fees(terms, DECIDE_FEE)
        capacity = np.full(len(terms.on_duty), np.inf) if terms.capacity is None else terms.capacity
        with self._lock:
            self._shift = _Shift(
                terms, Names(terms.directory.names), route_fees, decide_fees, capacity.astype(float)
            )
            self._loads: collections.Counter[str] = collections.Counter()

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
        self._loads.update(saved.loads)
        for name, load in saved.loads.items():
            if (expert := self._shift.names.find(name)) is not None:
                self._shift.room[expert] -= load

    def _candidates(self, shift: _Shift, available: Iterable[Any] | None) -> tuple[list[str], np.ndarray]:
        """Those who have room now. Another thread may yet take it."""
        known = shift.terms.directory.names
        if available is None:
            expert = np.flatnonzero(shift.room > 0)
            return [known[number] for number in expert], expert
        found = {}
        is_several = isinstance(available, Iterable) and not isinstance(available, str)
        for given in available if is_several else [available]:
            name = str(given)
            require(given is not None and name.strip(), "A reviewer in available has no name.")
            number = shift.names.find(name)
            if not shift.has_room(number):
                continue
            if number is None:
                found[name] = len(known)
            else:
                found[known[number]] = number
        return list(found), np.array(list(found.values()), int)

    def _fees(self, terms: Terms, default: float) -> np.ndarray:
        fee = default if self._fee is None else self._fee
        return np.append(terms.fees(fee, self._surcharge), fee + self._surcharge)

    def _route(
        self, shift: _Shift, predicted: Predictions, names: list[str], expert: np.ndarray, case: str | None
    ) -> dict[str, Any]:
        only_case = np.zeros(len(expert), int)
        p_expert, gain = self._model.handover(predicted, only_case, expert, shift.terms.costs)
        priority = margin = gain - shift.route_fees[expert]
        is_audited = False
        if self._audit:
            drawn_from = str(self._budget.cases) if case is None else case
            sample = Audit.draw(
                self._audit, [drawn_from], np.array(names, object), shift.terms.cost_matrix.max()
            )
            priority, is_audited = (
                sample.priority(only_case, np.arange(len(names)), margin),
                bool(sample.is_drawn[0]),
            )
        chosen = self._take(names, priority, True, is_audited)
        shown = chosen if chosen is not None or not names else int(margin.argmax())
        row = {
            "expert": None if chosen is None else names[chosen],
            "prediction": self._model.classes[predicted.prediction[0]],
            "p_model": float(predicted.p_model[0]),
            "p_expert": None if shown is None else float(p_expert[shown]),
            "margin": None if shown is None else float(margin[shown]),
        }
        if self._audit:
            row["audit"] = is_audited and chosen is not None
        if shown is not None and self._model.numbered(expert[[shown]])[0] == len(self._model.experts):
            row["note"] = NO_HISTORY
        return row

    def _decide(
        self,
        shift: _Shift,
        predicted: Predictions,
        names: list[str],
        expert: np.ndarray,
        answers: Mapping[Any, Any],
    ) -> dict[str, Any]:
        require(isinstance(answers, Mapping), "Give answers as {reviewer: class}.")
        stranger, answered = len(shift.names), Names(list(map(str, answers)))
        numbers = [shift.names.find(name) for name in answers]
        known = [number for number in numbers if number is not None]
        require(len(set(known)) == len(known), f"The answers name a reviewer twice: {some(answers, 8)}.")
        reviews = Reviews(
            np.zeros(len(answers), int),
            np.array([stranger if number is None else number for number in numbers], int),
            np.array([self._reader.class_number(answer) for answer in answers.values()], int),
        )
        standing = Standing.of(self._model, predicted.cases, reviews, shift.terms.cost_matrix)
        is_free = [
            answered.find(name) is None if number == stranger else number not in known
            for name, number in zip(names, expert.tolist(), strict=True)
        ]
        margin, free = np.zeros(len(names)), np.flatnonzero(is_free)
        margin[free] = standing.margins(0 * free, expert[free], shift.decide_fees[expert[free]])
        chosen = self._take(names, margin, not answers)
        row = {
            "decision": self._model.classes[standing.decision[0]],
            "p_decision": float(standing.p_decision[0]),
            "risk": float(standing.risk[0]),
            "answers": len(answers),
            "expert": None if chosen is None else names[chosen],
            "margin": None if chosen is None else float(margin[chosen]),
        }
        is_new = self._model.numbered(reviews.expert) == len(self._model.experts)
        if is_new.any():
            names = [name for name, new in zip(answered.names, is_new, strict=True) if new]
            row["note"] = f"no history for {some(names)}: the population's prior weighs their answers"
        return row

    def _take(
        self, names: list[str], priority: np.ndarray, is_new: bool, is_audited: bool = False
    ) -> int | None:
        """Books the best candidate who still has room. A case that has answers is in the budget already."""
        with self._lock:
            loads = np.array([self._loads[name] for name in names])  # of equals, the least busy comes first
            useful = np.lexsort([loads, -priority])[: (priority > 0).sum()].tolist()
            numbers = ((place, self._shift.names.find(names[place])) for place in useful)
            with_room = ((place, number) for place, number in numbers if self._shift.has_room(number))
            chosen, number = next(with_room, (None, None))
            if is_new and not self._budget.admits(
                0.0 if chosen is None else float(priority[chosen]), is_audited
            ):
                return None
            if chosen is not None:
                self._loads[names[chosen]] += 1
            if number is not None:
                self._shift.room[number] -= 1
            return chosen
