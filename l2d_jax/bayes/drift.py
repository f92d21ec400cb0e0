"""Experts whose skill changes: how much each answer still says of how they are now.

An expert's level on the logit holds for a while and is then drawn anew, at a rate that is learnt from all
experts. An answer's weight is the posterior chance that no change has come after it.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads `special` on first use: routing never needs it

from l2d_jax.core.reviews import Reviews

_PERIODS = 48
_LEVELS = np.linspace(-4, 3, 22)
_LOG_LEVEL_PRIOR = -(_LEVELS**2) / 2 - np.logaddexp.reduce(-(_LEVELS**2) / 2)
# Changes for each expert over the whole log, and their prior. Most logs have none.
_RATES, _RATE_PRIOR = (
    np.array([1e-9, 0.01, 0.05, 0.2, 0.6, 2.0]),
    np.array([0.8, 0.06, 0.05, 0.04, 0.03, 0.02]),
)
_FEWEST_ANSWERS = 20  # of an expert, for a change to show
_SURE = 0.95  # the chance of a change from which an expert is named
_LEAST_WEIGHT = 0.01  # since old answers still say how hard their cases were
_EXPERTS_AT_ONCE = 256


class Change(NamedTuple):
    expert: int
    time: float  # of the first answer after it
    before: float  # the share of right answers
    after: float


class Drift(NamedTuple):
    weight: np.ndarray  # [review]
    changes: list[Change]  # those that are all but certain, the largest first


def find_drift(reviews: Reviews, labels: np.ndarray, p_label: np.ndarray | None) -> Drift:
    """Reviews without a time count as the oldest.

    Args:
      labels: [case], -1 where unknown. Answers to those cases get a weight, and show no change.
      p_label: [case], the classifier's chance of the label, so that harder cases do not pass for a change.
    """
    time = np.nan_to_num(reviews.time, nan=-np.inf)
    edges = np.unique(np.quantile(time, np.arange(1, _PERIODS) / _PERIODS, method="higher"))
    period, periods = np.searchsorted(edges, time, side="right"), len(edges) + 1
    is_scored, correct = labels[reviews.case] >= 0, reviews.correct(labels)
    answers = np.bincount(reviews.expert, is_scored)
    experts = np.flatnonzero(answers >= _FEWEST_ANSWERS)
    weight = np.ones((len(answers), periods), np.float32)
    if not len(experts):
        return Drift(weight[reviews.expert, period], [])
    used = is_scored & np.isin(reviews.expert, experts)
    logits = _expected_logits(reviews.at(used), labels, p_label)
    cell = np.searchsorted(experts, reviews.expert[used]) * periods + period[used]
    sign = np.where(correct[used], 1, -1)
    log_likelihood = np.stack(
        [
            np.bincount(cell, -np.logaddexp(0, -sign * (logits + level)), len(experts) * periods)
            for level in _LEVELS
        ],
        axis=-1,
    ).reshape(len(experts), periods, -1)
    parts = np.array_split(log_likelihood, -(-len(experts) // _EXPERTS_AT_ONCE))
    last_change = _posterior_of_last_change(np.concatenate([_log_joint(part) for part in parts]))
    weight[experts] = last_change.cumsum(axis=1).clip(_LEAST_WEIGHT, 1)
    changes = []
    for expert, chances in zip(experts, last_change, strict=True):
        if chances[0] < 1 - _SURE:
            own, is_after = used & (reviews.expert == expert), period >= chances.argmax()
            before, after = own & ~is_after, own & is_after
            if before.any() and after.any():
                changes.append(
                    Change(int(expert), time[after].min(), correct[before].mean(), correct[after].mean())
                )
    changes.sort(key=lambda change: -abs(change.after - change.before))
    return Drift(weight[reviews.expert, period], changes)


def _expected_logits(reviews: Reviews, labels: np.ndarray, p_label: np.ndarray | None) -> np.ndarray:
    """Of a right answer, from the label, the classifier's chance of it and the expert's strength in it."""
    correct, label = reviews.correct(labels), labels[reviews.case]
    band = np.zeros(len(labels)) if p_label is None else p_label
    band = np.searchsorted([0.1, 0.3, 0.5, 0.7, 0.9, 0.99], band, side="right")[reviews.case]
    strength = np.unique(reviews.expert.astype(int) * (label.max() + 1) + label, return_inverse=True)[1]
    factors = [(band, 1.0), (label, 1.0), (reviews.expert, 1.0), (strength, 0.5)]  # with prior variances
    effects = [np.zeros(factor.max() + 1) for factor, _ in factors]
    logits = np.full(len(correct), scipy.special.logit((correct.sum() + 1) / (len(correct) + 2)))
    for _ in range(6):  # Newton steps, on one factor at a time
        for effect, (factor, variance) in zip(effects, factors, strict=True):
            chance = scipy.special.expit(logits)
            gradient = np.bincount(factor, correct - chance) - effect / variance
            step = (gradient / (np.bincount(factor, chance * (1 - chance)) + 1 / variance)).clip(-1, 1)
            effect += step
            logits += step[factor]
    return logits


def _log_joint(log_likelihood: np.ndarray) -> np.ndarray:
    """[expert, rate, period]: of the answers, and of the last change coming just before that period."""
    experts, periods, _ = log_likelihood.shape
    totals = np.pad(log_likelihood.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    log_change, log_stay = np.log(-np.expm1(-_RATES / periods)), -_RATES / periods
    up_to_change = np.zeros((experts, len(_RATES), periods + 1))
    for end in range(1, periods + 1):
        steady = scipy.special.logsumexp(totals[:, end, None] - totals[:, :end] + _LOG_LEVEL_PRIOR, axis=2)
        joint = up_to_change[..., :end] + steady[:, None] + log_stay[:, None] * np.arange(end)[::-1]
        up_to_change[..., end] = scipy.special.logsumexp(joint, axis=2) + log_change
    return joint


def _posterior_of_last_change(log_joint: np.ndarray) -> np.ndarray:
    """[expert, period], averaged over the rate's posterior. The first period stands for no change."""
    evidence = scipy.special.logsumexp(log_joint, axis=2, keepdims=True)
    of_rate = scipy.special.softmax(np.log(_RATE_PRIOR) + evidence.sum(axis=(0, 2)))
    return np.einsum("r,erp->ep", of_rate, np.exp(log_joint - evidence))
