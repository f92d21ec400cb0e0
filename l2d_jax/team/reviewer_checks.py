"""Warnings of answers that the labels follow, or that do not mean what the labels do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # which loads its parts on first use: routing never needs them

from l2d_jax.bayes.drift import Change
from l2d_jax.io.copies import copy_the_label
from l2d_jax.io.log import Log
from l2d_jax.io.times import as_written
from l2d_jax.notices import counted, some, warn
from l2d_jax.report.intervals import proportion

USES_RECENT = "Their answers since then count for more."
IGNORES_TIME = "Only --method=bayes counts recent answers for more."
_MOST_CHANGES = 5  # to describe
_WAY_OUT = (
    "To score each reviewer against the others alone, evaluate with --against_others. To learn without "
    "these labels, fit with --label_column=none."
)
_LEAVE_OUT = "If that is no reviewer, leave it out with --reviewer_columns or --drop_rows."


def warn_of_reviewers(log: Log) -> "Circularity":
    labelled, names = log.with_labels, np.array(log.experts)
    circularity, record = warn_if_circular(labelled), _Record.of(labelled)
    if record.all_guess():
        warn(
            f"No better than guessing: {some(names[record.seen > 0])}, as far as their "
            f"{record.seen.sum():,} answers to labelled cases show. Of those, {record.right.sum():,} are "
            f"right, and chance gives about {record.by_chance.sum():,.0f}. Are the files joined on the "
            "right column (--case_column), and do the answers name the classes as the labels do (--aliases)?"
        )
    elif (guess := record.guess(len(log.classes))).any():
        warn(
            f"No better than guessing: {some(names[guess])}. Do these answers use the classes as the labels "
            f"do, or answer another question? {_LEAVE_OUT}"
        )
    _warn_of_classes_never_given(labelled)
    return circularity


class Circularity(NamedTuple):
    copies: np.ndarray  # [expert], whether the labels seem to be their answers
    follows_vote: bool

    def __bool__(self) -> bool:
        return bool(self.follows_vote or self.copies.any())


def warn_if_circular(log: Log) -> Circularity:
    """On labelled cases."""
    copies = copy_the_label(log.reviews, log.labels, log.experts, log.beyond_labels)
    if copies.any():
        warn(
            f"Never wrong: {some(np.array(log.experts)[copies])}. If the labels are these answers, the "
            f"figures are circular, and overrate the skill. {_LEAVE_OUT} {_WAY_OUT}"
        )
        return Circularity(copies, False)
    overruled, expected = _votes_overruled(log)
    follows_vote = overruled <= expected / 5 and scipy.special.pdtr(overruled, expected) < 1e-3
    if follows_vote:
        warn(
            f"The labels seem circular: they go against the reviewers' own vote in "
            f"{counted(overruled, 'case')}, where independent labels would in about {expected:,.0f}. "
            f"Reviewers are then judged by their own answers, and look better than they are. {_WAY_OUT}"
        )
    return Circularity(copies, bool(follows_vote))


def _votes_overruled(log: Log) -> tuple[int, float]:
    """The cases whose label has not the most votes, and how many reviewers this accurate should give."""
    log = log.only(log.reviewed)
    cases, classes, reviews = len(log.labels), len(log.classes), log.reviews
    if not cases:
        return 0, 0.0
    votes = reviews.votes(cases, classes)
    leads = votes == votes.max(axis=1, keepdims=True)
    accuracy = _accuracy_by_class(log).clip(1e-4, 1 - 1e-4)
    if_wrong = np.log((1 - accuracy) / (classes - 1))
    answered = scipy.sparse.csr_array(
        (np.ones(len(reviews)), (reviews.case, reviews.expert)), (cases, len(log.experts))
    )
    cells = reviews.case.astype(int) * classes + reviews.answer
    weight = (np.log(accuracy) - if_wrong)[reviews.expert, reviews.answer]
    logits = answered @ if_wrong + np.bincount(cells, weight, votes.size).reshape(votes.shape)
    # Errors that come together on a case make its answers count as fewer, by Kish's design effect.
    residual, count = log.correct - accuracy[reviews.expert, log.labels[reviews.case]], votes.sum(axis=1)
    products = (np.bincount(reviews.case, residual) ** 2).sum() - residual @ residual
    correlation = products / max(count @ (count - 1), 1) / (residual.var() + 1e-9)
    logits = logits / (1 + np.clip(correlation, 0, 0.5) * (count[:, None] - 1))
    posterior = scipy.special.softmax(
        logits + np.log(np.bincount(log.labels, minlength=classes) + 0.5), axis=1
    )
    return int((~leads[np.arange(cases), log.labels]).sum()), float(posterior[~leads].sum())


def _accuracy_by_class(log: Log) -> np.ndarray:
    """[expert, class], shrunk to each reviewer's own level unless the log shows specialists.

    Those who are strong in different classes seldom err together, so their vote is rightly seldom overruled.
    """
    right, seen = log.reviews.counts(log.labels, len(log.experts), len(log.classes))
    in_all = seen.sum(axis=1, keepdims=True)
    level = (right.sum(axis=1, keepdims=True) + 2 * log.correct.mean()) / (in_all + 2)
    # The method of moments for a beta-binomial: what Pearson's statistic has beyond its degrees of freedom.
    pearson = ((right - seen * level) ** 2 / (seen * level * (1 - level)).clip(1e-9)).sum()
    freedom = ((seen > 0).sum(axis=1) - 1).clip(0).sum()
    room = (in_all[:, 0] - (seen**2).sum(axis=1) / in_all[:, 0].clip(1)).sum() - freedom
    strength = 1 / np.clip((pearson - freedom) / max(room, 1), 1e-4, 0.5) - 1
    return (right + strength * level) / (seen + strength)


def warn_of_changes(changes: Sequence[Change], names: Sequence[str], consequence: str) -> None:
    for change in changes[:_MOST_CHANGES]:
        warn(
            f"The reviewer {some([names[change.expert]])} has changed: right on {change.before:.0%} of their "
            f"cases before {as_written(change.time)}, and on {change.after:.0%} since. {consequence}"
        )
    if others := [names[change.expert] for change in changes[_MOST_CHANGES:]]:
        warn(f"Further reviewers have changed: {some(others)}.")


class _Record(NamedTuple):
    """[expert]: the answers to labelled cases, the right ones, and as many if they were shuffled."""

    seen: np.ndarray
    right: np.ndarray
    by_chance: np.ndarray

    @classmethod
    def of(cls, log: Log) -> "_Record":
        experts, classes, reviews = len(log.experts), len(log.classes), log.reviews
        right, by_label = reviews.counts(log.labels, experts, classes)
        by_answer = np.bincount(
            reviews.expert.astype(int) * classes + reviews.answer, minlength=experts * classes
        ).reshape(experts, classes)
        seen = by_label.sum(axis=1)
        # Shuffled among all reviewers where one has too few, which shuffling would leave as they are.
        shares = np.where(
            seen[:, None] >= 20, by_answer / seen.clip(1)[:, None], by_answer.sum(axis=0) / max(seen.sum(), 1)
        )
        return cls(seen, right.sum(axis=1), (by_label * shares).sum(axis=1))

    @property
    def _variance(self) -> np.ndarray:
        return self.by_chance * (self.seen - self.by_chance) / self.seen.clip(1)

    def all_guess(self) -> bool:
        """Whether neither the answers together nor anyone's alone are clearly related to the labels."""
        gain, room = self.right - self.by_chance, (self.seen - self.by_chance).sum()
        is_unclear = gain.sum() < min(2.5 * self._variance.sum() ** 0.5, 0.3 * room)
        return bool(room >= 10 and is_unclear and (gain < 3 * self._variance**0.5 + 2).all())

    def guess(self, classes: int) -> np.ndarray:
        """Those near a blind guess, or near their shuffled answers while others are not."""
        seen, right, by_chance = self
        gain, room, deviation = right - by_chance, seen - by_chance, np.sqrt(self._variance) + 0.5
        kappa_of_others = (gain.sum() - gain) / (room.sum() - room).clip(1)
        is_unrelated = (gain < 2 * deviation) & (kappa_of_others * room - gain > 3 * deviation)
        is_blind = np.zeros(len(seen), bool)
        for expert in np.flatnonzero((seen >= 20) & (right < seen * (1 / classes + 0.1))):
            accuracy = proportion(right[expert], seen[expert])
            is_blind[expert] = accuracy is not None and accuracy["high"] < 1 / classes + 0.1
        return is_blind | (is_unrelated & (seen >= 20))


def _warn_of_classes_never_given(log: Log) -> None:
    asked, given = (
        np.bincount(classes, minlength=len(log.classes))
        for classes in (log.labels[log.reviews.case], log.reviews.answer)
    )
    if (never := (asked >= 5) & (given == 0)).any():
        warn(
            f"No reviewer ever answers {some(np.array(log.classes)[never])}. "
            "Do the answers name the classes as the labels do?"
        )
