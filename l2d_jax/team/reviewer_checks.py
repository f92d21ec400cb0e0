"""Warnings of a supposed reviewer who is none, or whose answers do not mean what the labels do."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # which loads `special` on first use: routing never needs it

from l2d_jax.bayes.drift import Change
from l2d_jax.core.reviews import Reviews
from l2d_jax.io.log import Log
from l2d_jax.io.times import as_written, is_date
from l2d_jax.notices import counted, some, warn
from l2d_jax.report.intervals import proportion

USES_RECENT = "Their answers since then count for more."
IGNORES_TIME = "Only --method=bayes counts recent answers for more."
_MOST_CHANGES = 5  # to describe
_WAY_OUT = (
    "To score each reviewer against the others alone, evaluate with --against_others. To learn without "
    "these labels, fit with --label_column=none."
)
_BY_CHANCE = 0.05  # that anyone in a log of ordinary reviewers is taken for a copy
_DERIVED = re.compile("gold|truth|true|major|vote|consensus|final|pred|model", re.IGNORECASE)
_LEAVE_OUT = "If that is no reviewer, leave it out with --reviewer_columns or --drop_rows."


def warn_of_reviewers(log: Log) -> None:
    reviews, names, labelled = log.reviews, log.experts, log.with_labels
    of_label, of_model = warn_if_circular(labelled).copies, np.zeros(len(names), bool)
    left = reviews.at(~of_label[reviews.expert])
    if log.probabilities is not None:
        of_model = _copy(left, log.probabilities.argmax(axis=1)[left.case], names)
    left = left.at(~of_model[left.expert])
    # A vote is computed for most cases. In a crowd, someone with a few answers may well never dissent.
    answered_most = 2 * np.bincount(left.expert, minlength=len(names)) >= log.reviewed.sum()
    of_vote = _copy(left, vote_of_the_others(left), names) & answered_most
    for message, chosen in {
        f"Always the classifier's top class: {{}}. {_LEAVE_OUT}": of_model,
        f"Always the majority vote of the other reviewers: {{}}. {_LEAVE_OUT}": of_vote,
        "No better than guessing: {}. Do these answers use the classes as the labels do, or answer another "
        f"question? {_LEAVE_OUT}": _guess(labelled),
    }.items():
        if chosen.any():
            warn(message.format(some(np.array(log.experts)[chosen])))
    _warn_of_classes_never_given(labelled)


class Circularity(NamedTuple):
    copies: np.ndarray  # [expert], whether the labels seem to be their answers
    follows_vote: bool

    def __bool__(self) -> bool:
        return bool(self.follows_vote or self.copies.any())


def warn_if_circular(log: Log) -> Circularity:
    """On labelled cases."""
    copies = copy_the_label(log.reviews, log.labels, log.experts)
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
    votes, (right, seen) = (
        reviews.votes(cases, classes),
        reviews.counts(log.labels, len(log.experts), classes),
    )
    leads = votes == votes.max(axis=1, keepdims=True)
    accuracy = (right.sum(axis=1) + 2 * log.correct.mean()) / (seen.sum(axis=1) + 2)
    weight = scipy.special.logit(accuracy.clip(1e-4, 1 - 1e-4)) + np.log(classes - 1)
    cells = reviews.case.astype(int) * classes + reviews.answer
    logits = np.bincount(cells, weight[reviews.expert], votes.size).reshape(votes.shape)
    # Errors that come together on a case make its answers count as fewer, by Kish's design effect.
    residual, count = log.correct - accuracy[reviews.expert], votes.sum(axis=1)
    products = (np.bincount(reviews.case, residual) ** 2).sum() - residual @ residual
    correlation = products / max(count @ (count - 1), 1) / (residual.var() + 1e-9)
    logits = logits / (1 + np.clip(correlation, 0, 0.5) * (count[:, None] - 1))
    posterior = scipy.special.softmax(
        logits + np.log(np.bincount(log.labels, minlength=classes) + 0.5), axis=1
    )
    return int((~leads[np.arange(cases), log.labels]).sum()), float(posterior[~leads].sum())


def warn_of_changes(changes: Sequence[Change], names: Sequence[str], consequence: str) -> None:
    for change in changes[:_MOST_CHANGES]:
        warn(
            f"The reviewer {some([names[change.expert]])} has changed: right on {change.before:.0%} of their "
            f"cases before {as_written(change.time)}, and on {change.after:.0%} since. {consequence}"
        )
    if changes and not is_date(changes[0].time):
        warn("If the times do not say when each review was given, give --time_column=none.")
    if others := [names[change.expert] for change in changes[_MOST_CHANGES:]]:
        warn(f"Further reviewers have changed: {some(others)}.")


def copy_the_label(reviews: Reviews, labels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """[expert]. With nobody to compare with, only a long record without an error stands out."""
    is_long = np.bincount(reviews.expert, minlength=len(names)) >= 50
    return _copy(reviews, labels[reviews.case], names) | (is_long & reviews.correct(labels).all())


def _copy(reviews: Reviews, source: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Who always agrees with a `source` [review, or -1], if their name or others' rate rules out chance."""
    seen, agreed = (
        np.bincount(reviews.expert[mask], minlength=len(names))
        for mask in (source >= 0, source == reviews.answer)
    )
    rates = ((agreed + 1) / (seen + 2))[agreed < seen]
    is_unlikely = (np.median(rates) if len(rates) else 1.0) ** seen < _BY_CHANCE / len(names)
    has_such_a_name = np.array([bool(_DERIVED.search(name)) for name in names], bool)
    return (agreed == seen) & (seen >= 10) & (is_unlikely | has_such_a_name)


def vote_of_the_others(reviews: Reviews, fewest_others: int = 2) -> np.ndarray:
    """[review]: the answer of over half of the other reviewers of its case, or -1."""
    if not len(reviews):
        return reviews.answer
    votes = pd.DataFrame({"case": reviews.case, "answer": reviews.answer}).value_counts().reset_index()
    others, vote = np.bincount(reviews.case)[reviews.case] - 1, np.full(len(reviews), -1)
    for place in (0, 1):  # without one vote, only the runner-up can overtake
        ranked = (
            votes.groupby("case")
            .nth(place)
            .set_index("case")
            .reindex(range(reviews.case.max() + 1), fill_value=-1)
        )
        answer, count = ranked["answer"].to_numpy()[reviews.case], ranked["count"].to_numpy()[reviews.case]
        vote = np.where(
            (2 * (count - (answer == reviews.answer)) > others) & (others >= fewest_others), answer, vote
        )
    return vote


def _guess(log: Log) -> np.ndarray:
    """Those near a blind guess's accuracy, or near that of their shuffled answers while others are not."""
    experts, classes, reviews = len(log.experts), len(log.classes), log.reviews
    right, by_label = reviews.counts(log.labels, experts, classes)
    by_answer = np.bincount(
        reviews.expert.astype(int) * classes + reviews.answer, minlength=experts * classes
    )
    right, seen = right.sum(axis=1), by_label.sum(axis=1)
    by_chance = (by_label * by_answer.reshape(experts, classes)).sum(axis=1) / seen.clip(1)
    gain, room = right - by_chance, seen - by_chance
    kappa_of_others = (gain.sum() - gain) / (room.sum() - room).clip(1)
    deviation = np.sqrt(by_chance * room / seen.clip(1)) + 0.5
    is_unrelated = (gain < 2 * deviation) & (kappa_of_others * room - gain > 3 * deviation)
    is_blind = np.zeros(experts, bool)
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
