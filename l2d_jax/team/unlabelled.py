"""Learning from cases that have answers but no true label."""

import dataclasses

import numpy as np

from l2d_jax.bayes.hidden_labels import LatentLabels, draw_labels
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.deferral.settings import FOR_A_LOG
from l2d_jax.embedding.classifier import Classifier, InputArrays, fit_classifier
from l2d_jax.errors import require
from l2d_jax.io.log import Log

_ROUNDS = 2  # of the reviewers' fit and the classifier's in turn
_FEWEST_OVERLAPS = 10  # cases with several answers
_LEAST_START = 1e-6  # of a given probability
_REMEDY = "Add true labels for some of the reviewed cases, or have some cases answered by several reviewers."


def obstacle_to_learning(log: Log) -> str | None:
    """Why nobody's skill can be told from this log, if so."""
    if (log.labels[log.reviews.case] >= 0).any():
        return None
    votes = log.reviews.votes(len(log.labels), len(log.classes))
    votes = votes[votes.sum(axis=1) > 1]
    if len(votes) < _FEWEST_OVERLAPS:
        return (
            f"No reviewed case has a true label, and {len(votes) or 'none'} of them "
            f"{'has' if len(votes) < 2 else 'have'} several answers, where {_FEWEST_OVERLAPS} are needed. A "
            f"reviewer's errors cannot then be told from the classifier's. {_REMEDY}"
        )
    count = votes.sum(axis=1)
    agreement = (votes * (votes - 1)).sum(axis=1) / (count * (count - 1))
    shares = (votes / count[:, None]).mean(axis=0)
    by_chance = (shares**2).sum()
    # Each case's excess, less what its own answers' commonness accounts for, gives the standard error.
    excess = agreement - 2 * (votes / count[:, None]) @ shares
    if agreement.mean() - by_chance <= 2 * excess.std() / len(votes) ** 0.5 + 1e-9:
        return (
            f"No reviewed case has a true label, and two answers to a case agree {agreement.mean():.0%} of "
            f"the time, which is not clearly above the {by_chance:.0%} of chance. Add true labels for some "
            "of the reviewed cases."
        )
    return None


def require_learnable(log: Log) -> None:
    require(len(log.reviews), "No review is of a case outside the test split, so there is nothing to fit.")
    obstacle = obstacle_to_learning(log)
    require(obstacle is None, f"There is nothing to learn from. {obstacle}")


def fit_with_latent_labels(
    log: Log, inputs: InputArrays, is_trusted: np.ndarray, groups: np.ndarray
) -> tuple[Classifier, Cases]:
    """The classifier under which the log is likeliest, and its cases with a draw for each missing label."""
    classes, reviews = len(log.classes), log.reviews.sorted()
    latent = LatentLabels(log.labels, reviews, len(log.experts), classes)
    given = (
        np.ones((len(log.labels), classes), np.float32)
        if inputs.probabilities is None
        else inputs.probabilities
    )
    given = given.clip(_LEAST_START)
    log_probs = np.log(given / given.sum(axis=1, keepdims=True))
    for _ in range(_ROUNDS):
        evidence = latent.log_evidence(log_probs)
        classifier, cases = fit_classifier(
            FOR_A_LOG.calibration, inputs, evidence, classes, is_trusted, groups
        )
        log_probs = cases.log_probs
    return classifier, dataclasses.replace(cases, labels=draw_labels(log_probs + evidence))


def under_each_label(cases: Cases, reviews: Reviews, probs: np.ndarray) -> tuple[Cases, Reviews]:
    """A copy of each case for each of its likely labels, whose reviews count by that label's chance."""
    is_likely = (probs >= 0.02) | (probs == probs.max(axis=1, keepdims=True))
    copy_number = is_likely.cumsum().reshape(probs.shape) - 1
    (case, label), (review, label_of_review) = np.nonzero(is_likely), np.nonzero(is_likely[reviews.case])
    copies = reviews.at(review)
    chance = probs[copies.case, label_of_review] * (1 if copies.weight is None else copies.weight)
    copies = copies.replace(case=copy_number[copies.case, label_of_review].astype(np.int32), weight=chance)
    return cases.at(case).replace(labels=label.astype(np.int32)), copies
