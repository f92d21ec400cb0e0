"""Signs that a log will mislead, or that nothing can be learnt from it."""

import numpy as np
import pandas as pd

from l2d_jax.embedding.classifier import seems_trained_on
from l2d_jax.errors import require
from l2d_jax.io.case_table import TRAIN, VALIDATION
from l2d_jax.io.log import Log
from l2d_jax.notices import counted, some, warn

_FEWEST_OVERLAPS = 10  # cases with several answers
_REMEDY = "Add true labels for some of the reviewed cases, or have some cases answered by several reviewers."


def warn_if_only_unsure(log: Log, confidence: np.ndarray | None = None) -> None:
    """By the user's own probabilities where there are any, since those decided what was reviewed."""
    reviewed = log.reviewed
    of_all = confidence
    if matrix := log.inputs.probabilities:
        confidence = matrix.rows(log.ids).max(axis=1)
        of_all = matrix.values.max(axis=1) if reviewed.all() else confidence
    if confidence is None or of_all is None or reviewed.sum() < 20:
        return
    of_reviewed, upper_quartile = confidence[reviewed], np.quantile(of_all, 0.75)
    few_are_confident = (of_reviewed >= upper_quartile).mean() < 0.05
    # With no other cases to compare with, a cut still shows: confidences crowd up to it and then stop.
    near_highest = of_reviewed > of_reviewed.max() - 0.1 * np.ptp(of_reviewed)
    cut_off = of_reviewed.max() < 0.985 and near_highest.mean() > 0.08
    if few_are_confident or (cut_off and matrix):
        warn(
            "The log seems to cover only cases where the model was unsure: 95% of those reviewed have a "
            f"confidence of {np.quantile(of_reviewed, 0.95):.2f} or less. Figures hold for such cases "
            "alone, and reviewers' skill on the others is a guess. Have a random sample reviewed too."
        )


def warn_if_groups_cross(log: Log) -> None:
    column, splits = log.cases.optional("group"), log.splits
    if column is None or splits is None:
        return
    crossing = pd.Series(splits, column.index).groupby(column).nunique().drop("", errors="ignore") > 1
    if crossing.any():
        warn(
            f"{log.cases.table.name}: {counted(crossing.sum(), 'group')} lie in more than one split, which "
            f"flatters the results: {some(crossing.index[crossing])}."
        )


def unseen_by_classifier(log: Log) -> np.ndarray:
    """The cases whose probabilities can be trusted for recalibration."""
    everything, all_splits = np.ones(len(log.labels), bool), log.splits
    log = log.with_labels
    if not len(log.labels) or log.probabilities is None:
        return everything
    splits = log.splits
    correct = log.probabilities.argmax(axis=1) == log.labels
    if splits is not None and seems_trained_on(correct, splits == TRAIN, splits == VALIDATION):
        warn(
            f"The classifier is right on {correct[splits == TRAIN].mean():.1%} of the train split but "
            f"{correct[splits == VALIDATION].mean():.1%} of the validation split, so it seems to have "
            "trained on the first. Only the second recalibrates it."
        )
        return np.asarray(all_splits == VALIDATION)
    if len(correct) >= 100 and correct.mean() > 0.998:
        warn(
            f"The classifier is right on {correct.mean():.1%} of the cases. If it trained on them, next to "
            "nothing will be deferred: use cases that it has not seen."
        )
    elif len(correct) >= 100 and correct.mean() < 1 / len(log.classes) + 0.02:
        warn(
            f"The classifier is right on only {correct.mean():.1%} of the cases. Are its columns named "
            "correctly?"
        )
    return everything


def warn_of_absent_classes(log: Log) -> None:
    of_unlabelled = log.reviews.answer[log.labels[log.reviews.case] < 0]
    absent = ~np.isin(range(len(log.classes)), np.append(log.labels, of_unlabelled))
    if absent.any():
        what = "label or answer" if len(of_unlabelled) else "label"
        warn(
            f"No case has the {what} {some(np.array(log.classes)[absent])}, so the model learns not to "
            "predict it. If it does occur, add such cases."
        )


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
