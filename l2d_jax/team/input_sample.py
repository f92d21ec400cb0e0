"""Whether today's input is of the kind that the model was fitted on."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from l2d_jax.core.arrays import Array
from l2d_jax.core.cases import Cases
from l2d_jax.errors import require
from l2d_jax.io.log import Log
from l2d_jax.io.matrices import Matrix
from l2d_jax.io.names import class_key
from l2d_jax.notices import counted, warn
from l2d_jax.routing.assignment import hashed

LARGE_BATCH = 200  # cases
_MOST_CASES, _FEWEST_TO_COMPARE = 4096, 50
_ROUNDING = 0.1  # one decimal moves a probability by half of this, in either file
_FEWEST_CHANGED, _SHARE_CHANGED = 5, 0.03  # fewer are corrections of single cases
_NEIGHBOURS = 20
# No rounding to one decimal moves a confidence across the first ten of these, and none to two across any.
_LEVELS = np.append(np.arange(0.05, 1, 0.1), 0.995)
_FUZZ = 0.12  # of all cases: a cut by margin, entropy or cost is no sharp cut in confidence
_AUDITED = 0.2  # a selection of doubtful cases holds at most this share of the confident ones
_REMEDY = "If the classifier or the encoder has changed, fit again on its outputs for the logged cases."


@dataclasses.dataclass(frozen=True)
class InputSample:
    """Some rows of the fit's probabilities, chosen by their ids' hashes. No label plays a part.

    Attributes:
      id_hashes: [case], those hashes in ascending order.
      top_class, confidence: [case], the likeliest class and its probability, as given.
      is_whole_queue: whether many cases had neither a label nor an answer, and so were not picked for doubt.
    """

    id_hashes: Array
    top_class: Array
    confidence: Array
    is_whole_queue: bool

    @classmethod
    def of(cls, log: Log, classes: Sequence[str]) -> Self | None:
        """From the whole log, for a model that numbers the `classes` so."""
        if not (matrix := log.inputs.probabilities):
            return None
        keys = hashed(matrix.ids)
        rows = np.argsort(keys)[:_MOST_CASES]
        values = _rows(matrix, rows, classes)
        top_class = values.argmax(axis=1).astype(np.int32)
        informative = int(((log.labels >= 0) | log.reviewed).sum())
        return cls(keys[rows], top_class, values.max(axis=1), informative < 0.8 * len(keys))

    def require_same_classifier(self, matrix: Matrix, classes: Sequence[str]) -> None:
        """Refuses other outputs for the cases of the sample. Other cases under their ids are let through."""
        assert matrix.ids is not None
        known = pd.Index(self.id_hashes).get_indexer(hashed(matrix.ids))
        rows = np.flatnonzero(known >= 0)
        ids = matrix.ids.iloc[rows].to_numpy(str)
        rows = rows[np.lexsort([ids, np.char.str_len(ids)])]  # as numbers are ordered
        top_class, then = self.top_class[known[rows]], self.confidence[known[rows]]
        now = _rows(matrix, rows, classes)
        changed = int((abs(now[np.arange(len(rows)), top_class] - then) > _ROUNDING).sum())
        require(
            changed < max(_FEWEST_CHANGED, _SHARE_CHANGED * len(rows))
            or not _are_same_cases(now, top_class, then),
            f"{matrix.name} is not from the classifier that the model was fitted on: of "
            f"{counted(len(rows), 'case')} that the model remembers, {changed:,} now have other "
            "probabilities. Give that classifier's outputs, or run l2d fit again with this one's outputs "
            "for the logged cases.",
        )

    def warn_if_unlike(self, probabilities: np.ndarray) -> None:
        """Either side may hold only the doubtful cases of a queue, which is no change of the classifier."""
        then, now = self.confidence, probabilities.max(axis=1)
        if len(now) < LARGE_BATCH or len(then) < _FEWEST_TO_COMPARE:
            return
        difference = None
        if _differ(then, now) and not (
            _is_doubtful_part(now, then) or (not self.is_whole_queue and _is_doubtful_part(then, now))
        ):
            difference = f"the classifier's mean confidence is {now.mean():.1%}, and was {then.mean():.1%}"
        elif _class_mix_differs(self.top_class, then, probabilities.argmax(axis=1), now):
            difference = "the classifier predicts a very different mix of classes"
        if difference:
            _warn(len(now), difference)


def warn_if_features_unlike(cases: Cases) -> None:
    """The features are standardised as in the fit, which may have had only the doubtful cases."""
    if (count := len(cases.features)) < LARGE_BATCH:
        return
    doubtful = np.argsort(cases.log_probs.max(axis=1))[: max(count // 10, _FEWEST_TO_COMPARE)]
    if _are_off_standard(cases.features) and _are_off_standard(cases.features[doubtful]):
        _warn(count, "their features have other means or another spread")


def _warn(count: int, difference: str) -> None:
    warn(
        f"These {count:,} cases are unlike those of the fit: {difference}. The model's probabilities may not "
        f"hold for them. {_REMEDY} If the cases have changed, have a random sample labelled, and fit again."
    )


def _rows(matrix: Matrix, rows: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    part = dataclasses.replace(matrix, ids=None, values=matrix.values[rows])
    return part.in_order(classes, "classes", class_key).values


def _are_same_cases(now: np.ndarray, top_class: np.ndarray, confidence: np.ndarray) -> bool:
    """Whether today's rows agree more with the old ones of their own ids than with those of the next ids.

    Neighbours are the yardstick, and not chance, since a file may be numbered by class or by confidence.
    """
    rows, others = np.arange(len(now)), now.shape[1] - 1
    rank_then, rank_now = (
        pd.Series(values).rank(pct=True).to_numpy() - 0.5 for values in (confidence, now.max(axis=1))
    )

    def agreement(lag: int) -> np.ndarray:
        """[2, case]: in the class, and in which cases are hard."""
        paired = np.roll(rows, lag)
        today = now[paired, top_class]
        return np.array(
            [today * confidence + (1 - today) * (1 - confidence) / others, rank_then * rank_now[paired]]
        )

    lags = range(1, min(_NEIGHBOURS, len(now) // 2) + 1)
    gains = agreement(0) - np.array([agreement(lag) for lag in lags])
    is_clear = gains.mean(axis=2) > 3.5 * gains.std(axis=2, ddof=1) / len(now) ** 0.5 + 1e-6
    return bool(is_clear.all(axis=0).any())


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the Kolmogorov-Smirnov distance between two sets of confidences is clearly above 0.05."""
    has_one_decimal = any(np.allclose(part, part.round(1), atol=1e-3) for part in (first, second))
    levels = _LEVELS[:-1] if has_one_decimal else _LEVELS
    below = [np.searchsorted(np.sort(part), levels) / len(part) for part in (first, second)]
    return bool(abs(below[0] - below[1]).max() > 0.05 + 1.7 * (1 / len(first) + 1 / len(second)) ** 0.5)


def _is_doubtful_part(part: np.ndarray, whole: np.ndarray) -> bool:
    """Whether these confidences could be those of the whole below a cut, with an audit of the others.

    Placed among the whole's, they are then dense up to the cut, and evenly thin beyond it. Those of a
    less sure classifier taper off.
    """
    ordered = np.sort(whole)
    place = (np.searchsorted(ordered, part) + np.searchsorted(ordered, part, "right")) / (2 * len(whole))
    cut = 2 * np.median(place) + 1e-9
    beyond = cut + min(0.4 * cut, _FUZZ)
    if beyond > 0.8:  # a cut so high leaves no room to tell
        return bool((place > 0.9).mean() < 0.005)
    thin = (place > (1 + beyond) / 2).mean()
    taper = (place > beyond).mean() - 2 * thin
    is_thinned = 2 * thin / (1 - beyond) < _AUDITED / cut
    return bool(is_thinned and taper < 0.05 * (1 - beyond) + 2 * ((place > beyond).mean() / len(part)) ** 0.5)


def _class_mix_differs(
    classes_then: np.ndarray, then: np.ndarray, classes_now: np.ndarray, now: np.ndarray
) -> bool:
    """By total variation, among all cases and also among those that any selection for doubt would keep."""

    def differs(first: np.ndarray, second: np.ndarray) -> bool:
        if min(len(first), len(second)) < _FEWEST_TO_COMPARE:
            return False
        pooled = np.bincount(np.append(first, second)) / (len(first) + len(second))
        shares = [np.bincount(part, minlength=len(pooled)) / len(part) for part in (first, second)]
        by_chance = np.sqrt(pooled * (1 - pooled) * (1 / len(first) + 1 / len(second)))
        return bool((abs(shares[0] - shares[1]) - by_chance).sum() / 2 > 0.3)

    cut = min(np.median(then), np.median(now))
    return differs(classes_then, classes_now) and differs(classes_then[then <= cut], classes_now[now <= cut])


def _are_off_standard(features: np.ndarray) -> bool:
    """A column of zeros was constant in the fit."""
    features = features[:, features.any(axis=0)]
    if not features.size:
        return False
    shifts, spread = features.mean(axis=0), features.var(axis=0).mean() ** 0.5
    return bool((shifts**2).mean() ** 0.5 > 0.7 or abs(shifts).max() > 4 or not 0.1 < spread < 2.5)
