"""A budget for cases that arrive one at a time, spent on those whose margins are high among recent ones."""

import array
import math
from collections.abc import Iterable

import numpy as np

_RECENT = 1000  # margins, from which the one that spends the budget is estimated
_CATCH_UP = 50  # cases over which a share that is behind the budget is made up
_AUDIT_RESERVE = 5  # cases of the budget, since audits come at random and cannot wait


class RunningBudget:
    """At most `share` of the cases so far are admitted, rounded up to a whole case."""

    def __init__(self, share: float, audit: float) -> None:
        self.share, self._audit = share, audit
        self.resume(0, 0, ())

    def resume(self, cases: int, deferred: int, recent: Iterable[float]) -> None:
        self.cases, self.deferred, self.recent = cases, deferred, array.array("d", recent)

    def admits(self, margin: float, is_audited: bool, is_new: bool) -> bool:
        """Whether the case may be deferred. One that is not new has been counted, and was not deferred."""
        self.cases += is_new
        is_admitted = margin > 0
        if self.share < 1:
            if is_new:
                self.recent.append(margin)
                del self.recent[:-_RECENT]
            unspent = self.share * self.cases - self.deferred
            if not is_audited:
                unspent -= min(_AUDIT_RESERVE, self._audit * self.cases)
            is_admitted = is_admitted and math.ceil(unspent - 1e-9) > 0
            if is_admitted:
                above = np.count_nonzero(np.frombuffer(self.recent) > margin)
                share_above = above / max(len(self.recent), 1)
                is_admitted = bool(share_above < self.share + unspent / _CATCH_UP)
        self.deferred += is_admitted
        return is_admitted
