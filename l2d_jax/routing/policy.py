"""The one policy: who gets which case (`hand_over`), what to decide (`least_risk`), whom to ask (`ask_next`).

`route`, `decide`, the dispatcher, the replay of `evaluate` and the studies all choose here. A pair is a case
and an expert, and pairs are always sorted by case.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from l2d_jax.core.arguments import namespace_of
from l2d_jax.core.arrays import Array
from l2d_jax.errors import require
from l2d_jax.io.limits import within_limit
from l2d_jax.routing.assignment import assign, best_pairs, case_lots, pair_lots

NOBODY = -1
_ROUNDING = 1e-6
_PAIRS_AT_ONCE = 5_000_000

Pairs = tuple[np.ndarray, np.ndarray]
Worth = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Handover(NamedTuple):
    """[pair], if the expert's answer takes the place of the model's."""

    gain: np.ndarray  # the expected fall in cost, before any fee
    p_expert: np.ndarray | None = None


class Decisions(NamedTuple):
    """[case]."""

    decision: np.ndarray
    p_decision: np.ndarray
    risk: np.ndarray
    avoidable: np.ndarray  # the part of the risk that knowing the label would remove


class Choice(NamedTuple):
    """[case]."""

    expert: np.ndarray  # who gets the case, or NOBODY
    shown: np.ndarray  # whose figures follow: that expert, or else the best one who has room, or NOBODY
    margin: np.ndarray
    p_expert: np.ndarray
    is_waiting: np.ndarray  # a review would pay, but the capacities or the budget allow none
    is_audited: np.ndarray


class _Offers(NamedTuple):
    """[pair]."""

    case: np.ndarray
    expert: np.ndarray
    margin: np.ndarray
    p_expert: np.ndarray

    def at(self, rows: np.ndarray) -> "_Offers":
        return _Offers(self.case[rows], self.expert[rows], self.margin[rows], self.p_expert[rows])


def least_risk(probs: np.ndarray, costs: np.ndarray) -> Decisions:
    """The class with the least expected cost, from `probs` [case, label] and `costs` [label, decision]."""
    risks, rows = probs @ costs, np.arange(len(probs))
    decision = risks.argmin(axis=1)
    risk = risks[rows, decision]
    return Decisions(decision, np.minimum(probs[rows, decision], 1), risk, risk - probs @ costs.min(axis=1))


def rounding(avoidable: Array, dearest_error: Array) -> Array:
    """[case]: an answer's margin below it is none. A dear error counts only where the case risks it."""
    xp = namespace_of(avoidable, dearest_error)
    return _ROUNDING * xp.maximum(avoidable, xp.minimum(dearest_error, 1))


def require_shares(budget: float, audit: float = 0.0) -> None:
    require(0 <= budget <= 1, f"--budget is a share of the cases from 0 to 1, such as 0.2, not {budget}.")
    require(
        0 <= audit <= budget,
        f"--audit is a share of the cases from 0 to the budget of {budget:g}, such as 0.02, not {audit}.",
    )


def most_deferred(budget: float, cases: int) -> int:
    return int(budget * cases + 1e-9)


class Policy(NamedTuple):
    """The terms under which some cases go to experts.

    Attributes:
      ids, names: of the cases and of the experts. Audits and ties are drawn from them.
      fees, on_duty: [expert].
      capacity: [expert], the cases that each can still take, if that is limited. A case waits for one who is
        on duty and has none left. It waits for one who is off duty only if nobody on duty may get it.
      available: the only pairs that may be chosen, if not all may.
      budget: the largest share of these cases that goes to an expert. Those with an answer have gone already.
      running: the budget of a stream, for its one next case: `RunningBudget.admits`.
      audit: the share of the cases that go first to an expert at random, before all other cases. They keep
        the next log from being only of doubtful cases.
      dearest_error: the scale of the margins.
    """

    ids: np.ndarray
    names: np.ndarray
    fees: np.ndarray
    on_duty: np.ndarray
    capacity: np.ndarray | None = None
    available: Pairs | None = None
    budget: float = 1.0
    running: Callable[[float, bool], bool] | None = None
    audit: float = 0.0
    dearest_error: float = 1.0

    def hand_over(self, handover: Callable[[np.ndarray, np.ndarray], Handover]) -> Choice:
        """A case goes to an expert whose gain, which `handover(case, expert)` gives, exceeds their fee."""

        def offers(case: np.ndarray, expert: np.ndarray) -> _Offers:
            gain, p_expert = handover(case, expert)
            p_expert = np.full(len(case), np.nan) if p_expert is None else p_expert
            return _Offers(case, expert, gain - self.fees[expert], p_expert)

        is_open = np.ones(len(self.ids), bool)
        return self._choose((offers(*pairs) for pairs in self._candidates(is_open)), self._drawn(), is_open)

    def ask_next(self, decisions: Decisions, answered: Pairs, worth: Worth) -> Choice:
        """The rule for asking: someone on duty who has not answered, and whose worth exceeds their fee.

        `worth(case, expert, fee)` is the expected fall in risk from each pair's answer. It gets all of a
        case's candidates together, so that it can look ahead to the answers of the others.
        """
        experts, avoidable = len(self.names), decisions.avoidable
        answered_pairs = np.sort(answered[0].astype(int) * experts + answered[1])
        is_new, is_drawn = np.bincount(answered[0], minlength=len(self.ids)) == 0, self._drawn()
        is_due, least = is_drawn & is_new, rounding(avoidable, self.dearest_error)  # an audit is one answer

        def margins(case: np.ndarray, expert: np.ndarray) -> np.ndarray:
            return worth(case, expert, self.fees[expert]) - self.fees[expert]

        def offers(case: np.ndarray, expert: np.ndarray) -> _Offers:
            pairs = case.astype(int) * experts + expert
            is_unasked = answered_pairs.searchsorted(pairs) == answered_pairs.searchsorted(pairs, "right")
            may_pay = is_unasked & ((avoidable[case] > self.fees[expert]) | is_due[case])
            case, expert = case[may_pay], expert[may_pay]
            if np.count_nonzero(has_room := self._has_room[expert]) == len(expert):
                margin = margins(case, expert)
            else:  # a plan counts only on those with room. The others show whether a case without one waits
                margin = np.zeros(len(case))
                margin[has_room] = margins(case[has_room], expert[has_room])
                may_wait = np.zeros(len(self.ids), bool)
                may_wait[case[~has_room]], may_wait[case[margin > least[case]]] = True, False
                again, best = may_wait[case], np.zeros(len(self.ids))
                np.maximum.at(best, case[again], margins(case[again], expert[again]))
                margin[~has_room] = best[case[~has_room]]
            pays = margin > least[case]
            return _Offers(case, expert, margin, np.full(len(case), np.nan)).at(pays | is_due[case])

        is_open = (avoidable > self.fees.min(initial=np.inf)) | is_due
        choice = self._choose((offers(*pairs) for pairs in self._candidates(is_open)), is_due, is_new)
        return choice._replace(is_audited=choice.is_audited | (is_drawn & ~is_new))

    def _drawn(self) -> np.ndarray:
        """[case], for the audit."""
        return case_lots(self.ids) < self.audit if self.audit else np.zeros(len(self.ids), bool)

    @property
    def _has_room(self) -> np.ndarray:
        """[expert]."""
        return self.on_duty if self.capacity is None else self.on_duty & (self.capacity > 0)

    def _candidates(self, is_open: np.ndarray) -> Iterator[Pairs]:
        """The available pairs of an open case and an expert whom it may get or wait for, a part at a time."""
        if self.available:
            case, expert = self.available
            is_staffed = np.zeros(len(self.ids), bool)
            is_staffed[case[self.on_duty[expert]]] = True
            is_kept = is_open[case] & (self.on_duty[expert] | ~is_staffed[case])
            self._require_solvable(int(np.count_nonzero(is_kept & self._has_room[expert])))
            yield case[is_kept], expert[is_kept]
            return
        [cases], [experts] = is_open.nonzero(), self.on_duty.nonzero()
        experts = experts if len(experts) else np.arange(len(self.names))
        self._require_solvable(len(cases) * int(np.count_nonzero(self._has_room)))
        step = _PAIRS_AT_ONCE // max(len(experts), 1)
        for start in range(0, max(len(cases), 1), step):
            part = cases[start : start + step]
            yield part.repeat(len(experts)), experts[None].repeat(len(part), axis=0).ravel()

    def _require_solvable(self, pairs: int) -> None:
        if self.capacity is not None:
            what = "pairs of a case and a reviewer under a rota"
            within_limit(pairs, what, "This routing", "Give --available, or split it.")

    def _choose(self, parts: Iterable[_Offers], is_drawn: np.ndarray, is_new: np.ndarray) -> Choice:
        """The offers with the largest total margin that the capacities and the budget allow.

        Cases that are drawn come first, and only those that are new need room in the budget.
        """
        count = len(self.ids)
        (expert, shown), (margin, p_expert) = np.full((2, count), NOBODY), np.full((2, count), np.nan)
        is_wanted, useful = np.zeros(count, bool), []

        def show(offers: _Offers) -> None:
            shown[offers.case], margin[offers.case], p_expert[offers.case] = offers[1:]

        for offers in parts:
            is_wanted[offers.case[(offers.margin > 0) | is_drawn[offers.case]]] = True
            if np.count_nonzero(has_room := self._has_room[offers.expert]) < len(has_room):
                offers = offers.at(has_room)
            best = best_pairs(offers.case, offers.margin, self._lots(offers))
            show(offers.at(best))
            # Only a capacity or an audit can pass over a case's best offer, so a large batch keeps no others.
            is_kept = np.full(len(offers.case), self.capacity is not None)
            is_kept[best] = True
            useful.append(offers.at((is_kept & (offers.margin > 0)) | is_drawn[offers.case]))
        offers = useful[0] if len(useful) == 1 else _Offers(*map(np.concatenate, zip(*useful, strict=True)))
        chosen = self._within_limits(offers, is_drawn, is_new)
        show(chosen)
        expert[chosen.case] = chosen.expert
        is_sent = expert != NOBODY
        return Choice(expert, shown, margin, p_expert, is_wanted & ~is_sent, is_drawn & is_sent)

    def _within_limits(self, offers: _Offers, is_drawn: np.ndarray, is_new: np.ndarray) -> _Offers:
        priority, lots = offers.margin.astype(float), self._lots(offers)
        if len(audited := is_drawn[offers.case].nonzero()[0]):
            priority[audited] = 2 * self.dearest_error + 1 + lots(audited)
        most = max(most_deferred(self.budget, len(self.ids)) - int(np.count_nonzero(~is_new)), 0)
        chosen = assign(offers.case, offers.expert, priority, most, self.capacity, lots, is_new)
        if self.running and not self.running(float(priority[chosen].sum()), bool(is_drawn[0])):
            chosen = chosen[:0]
        return offers.at(chosen)

    def _lots(self, offers: _Offers) -> Callable[[np.ndarray], np.ndarray]:
        return lambda rows: pair_lots(self.ids, self.names, offers.case[rows], offers.expert[rows])
