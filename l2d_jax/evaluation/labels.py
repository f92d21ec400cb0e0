"""Whether the labelled cases are a random sample of all, and what each stands for where they are not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from l2d_jax.evaluation.replay import Replay
from l2d_jax.notices import counted, warn
from l2d_jax.randomness import generator
from l2d_jax.report.intervals import Sample
from l2d_jax.routing.calibration import equal_bins
from l2d_jax.routing.promise import effective_count

_BY_CHANCE = 0.001  # that a random sample is taken for a chosen one, for each kind of choice
_CONFIDENCE_BINS = 4
_MOST_LEFT_OUT = 0.1  # of the reviewed cases, for the others still to speak for the queue


class Bias(NamedTuple):
    """What labels that were not drawn at random rule out, as clauses.

    Attributes:
      surplus: rows of the log, without which the labelled cases are like a random sample.
    """

    surplus: Sequence[int] = ()
    obstacle_to_promise: str | None = None
    caveat: str | None = None


def reweighted(replay: Replay, rows: np.ndarray) -> tuple[Replay, np.ndarray, Bias]:
    """So that the labels stand for all cases. Those of a stratum with no label leave it, and its `rows`."""
    stratum, is_labelled = _strata(replay), replay.is_labelled
    if not stratum.any():
        return replay, rows, Bias()
    kept, weights = np.isin(stratum, stratum[is_labelled]), _weights(stratum, is_labelled)
    is_surplus = is_labelled & (generator("surplus labels").random(len(rows)) > weights / weights.max())
    bias = Bias(rows[is_surplus].tolist(), "the labelled cases were not drawn at random")
    left_out = (
        f" Left out {counted((~kept).sum(), 'case')} of kinds that have none." if not kept.all() else ""
    )
    warn(
        "The labels are not a random sample of the test cases, so each counts for the cases of its own kind, "
        f"such as disputed or doubtful ones.{left_out} Label a random sample too."
    )
    if (~kept[replay.is_reviewed]).mean() > _MOST_LEFT_OUT:
        caveat = "only certain kinds of case have labels, and a random sample needs them"
        bias = bias._replace(surplus=rows[is_labelled].tolist(), caveat=caveat)
    replay = replay.replace(sample=Sample(replay.sample.groups, weights), left_out=int((~kept).sum()))
    return replay.at(np.flatnonzero(kept), replay.reviews.of_cases(kept)), rows[kept], bias


def _strata(replay: Replay) -> np.ndarray:
    """[case], from 0. Labels look random within each, so a random sample of all cases has only one.

    People mostly label the cases that were reviewed or disputed, the doubtful ones, or those of one class.
    """
    found, is_labelled = np.zeros(len(replay), int), replay.is_labelled
    if is_labelled.all():
        return found
    predicted = replay.predicted
    for kind in _disputes(replay), equal_bins(predicted.p_model, _CONFIDENCE_BINS), predicted.prediction:
        is_covered = np.isin(found, found[is_labelled])
        weights = _weights(found, is_labelled)[is_covered]
        if _is_uneven(kind[is_covered], weights, replay.sample.groups[is_covered]):
            found = np.unique(found * (kind.max() + 1) + kind, return_inverse=True)[1]
    return found


def _weights(stratum: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """[case], how many cases of its stratum each label stands for."""
    return is_labelled * (np.bincount(stratum) / np.bincount(stratum, is_labelled).clip(1))[stratum]


def _disputes(replay: Replay) -> np.ndarray:
    """[case]: 0 with no answer, 1 if all agree with the model, 2 if all give another class, or else 3."""
    votes, rows = replay.reviews.votes(*replay.truth.shape), np.arange(len(replay))
    answers = votes.sum(axis=1)
    kinds = answers == 0, votes[rows, replay.predicted.prediction] == answers, votes.max(axis=1) == answers
    return np.select(kinds, range(3), 3)


def _is_uneven(kind: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> bool:
    """Whether some kind of case has too few labels or too many, by binomial tests."""
    kind, count = np.unique(kind, return_inverse=True)[1], effective_count(groups, weights)
    shares, hits = np.bincount(kind) / len(kind), count * np.bincount(kind, weights) / weights.sum()
    misses = (count - hits).clip(0)
    tails = [
        special.betainc(hits + 1e-9, misses + 1, shares),
        special.betaincc(hits + 1, misses + 1e-9, shares),
    ]
    return bool(np.min(tails) < _BY_CHANCE / (2 * len(shares)))
