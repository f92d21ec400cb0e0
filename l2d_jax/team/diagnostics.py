"""Signs that a log will mislead, or that nothing can be learnt from it."""

import dataclasses

import numpy as np
import pandas as pd

from l2d_jax.embedding.classifier import classes_shown, seems_trained_on
from l2d_jax.errors import require
from l2d_jax.io.case_table import TRAIN, VALIDATION
from l2d_jax.io.log import Log
from l2d_jax.notices import counted, some, warn
from l2d_jax.routing.assignment import hashed
from l2d_jax.team import classifier_record
from l2d_jax.team.classifier_record import ClassifierRecord, scored
from l2d_jax.team.model import History, Model

_FEWEST_OVERLAPS = 10  # cases with several answers
_FEWEST_REUSED, _MOST_KAPPA = 20, 0.3  # ids, and the agreement beyond chance of their old and new labels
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
            "alone, and reviewers' skill on the others is a guess. Have a random sample reviewed too, with "
            "--audit."
        )


def obstacle_to_trust(model: Model, log: Log) -> str | None:
    """Why no promise and no gain may be claimed from the test cases of this whole log, if so.

    It warns of every reason, and returns the first as a clause.
    """
    test, history = log.only(log.is_test) if log.is_test.any() else log, model.history
    obstacles = []
    is_fitted = history.positions(apart_from_reused_ids(history, test).lasting_ids) >= 0
    if is_fitted.any():
        obstacles.append("the model has learnt from these cases")
        warn(
            f"The model has learnt from {is_fitted.sum():,} of these {len(is_fitted):,} cases, so the "
            "figures are too good. Add a split column with test cases, and fit again."
        )
    if len(leaked := _leaked_groups(history, log, test.only(~is_fitted))):
        obstacles.append("test cases share their groups with cases that the model has learnt from")
        warn(
            f"{log.cases.table.name}: {counted(len(leaked), 'test case')} are of groups that lie in more "
            f"than one split, so the figures are too good: {some(leaked)}. Keep each group in one split, "
            "for the classifier too, and fit again."
        )
    # A model of an earlier release has no record, but the log may still hold what it learnt from.
    record = model.classifier_record or (_record(log) if log.is_test.any() else None)
    if refutation := record and record.refutation(test):
        obstacles.append(
            "the classifier is far worse on the test cases than on those that the model has learnt from, "
            "as if it had trained on those"
        )
        warn(f"{refutation} {classifier_record.REMEDY}")
    if history.is_circular:
        obstacles.append("the model was fitted on labels that seem to follow the reviewers' own answers")
        warn(
            "The model was fitted on labels that seem circular, so it overrates the reviewers. Fit again "
            "with independent labels, or with --label_column=none."
        )
    return obstacles[0] if obstacles else None


def apart_from_reused_ids(history: History, log: Log) -> Log:
    """Cases under known ids whose labels are unrelated to the known ones are new: their input names them."""
    positions = history.positions(log.lasting_ids)
    compared = (positions >= 0) & (log.labels >= 0)
    then, now = history.labels[positions[compared]], log.labels[compared]
    if len(now) < _FEWEST_REUSED:
        return log
    by_chance = np.bincount(then, minlength=len(log.classes))[now].mean() / len(then)
    is_reused = (then == now).mean() - by_chance < _MOST_KAPPA * (1 - by_chance)
    return dataclasses.replace(log, by_position=True) if is_reused else log


def group_keys(log: Log, earlier: np.ndarray | None = None) -> np.ndarray | None:
    """What a model remembers of these cases' groups, and of `earlier` ones."""
    keys = hashed(_named_groups(log))
    keys = np.unique(keys if earlier is None else np.append(earlier, keys))
    return keys if len(keys) else None


def _named_groups(log: Log) -> pd.Series:
    column = log.cases.optional("group")
    return pd.Series(dtype="str") if column is None else column[column != ""]


def _leaked_groups(history: History, log: Log, test: Log) -> pd.Series:
    """The group of each test case that shares it with a case of the fit, or of the log's other splits."""
    known = group_keys(log.only(~log.is_test), history.groups) if log.is_test.any() else history.groups
    groups = _named_groups(test)
    return groups[:0] if known is None else groups[np.isin(hashed(groups), known)]


def warn_if_groups_cross(log: Log) -> None:
    column, splits = log.cases.optional("group"), log.splits
    if column is None or splits is None:
        return
    crossing = pd.Series(splits, column.index).groupby(column).nunique().drop("", errors="ignore") > 1
    if crossing.any():
        warn(
            f"{log.cases.table.name}: {counted(crossing.sum(), 'group')} lie in more than one split, which "
            f"would flatter the results: {some(crossing.index[crossing])}. If they reach into the test "
            "split, evaluate claims nothing. Keep each group in one split, for the classifier too."
        )


def appraise_classifier(log: Log) -> tuple[ClassifierRecord | None, bool]:
    """From the whole log: its record where it is recalibrated, and whether those cases seem to flatter it."""
    learnt = scored(log.only(~log.is_test))
    if learnt.probabilities is None or not len(learnt.labels):
        return None, False
    correct, splits = learnt.probabilities.argmax(axis=1) == learnt.labels, learnt.splits
    if not unseen_by_classifier(learnt).all():
        warn(
            f"The classifier is right on {correct[splits == TRAIN].mean():.1%} of the train split but "
            f"{correct[splits == VALIDATION].mean():.1%} of the validation split, so it seems to have "
            "trained on the first. Only the second recalibrates it."
        )
    if (record := _record(learnt)) is None:
        return None, False
    accuracy, limit = record.right / record.seen, "fit therefore makes it no surer than it is as given"
    if refutation := record.refutation(log.only(log.is_test)):
        warn(f"{refutation} {limit}, which may still be too sure. {classifier_record.REMEDY}")
    elif record.is_too_good:
        warn(
            f"The classifier is right on {accuracy:.1%} of the cases, as if it had trained on them. {limit}. "
            "If it did, too little will still be deferred: use cases that it has not seen."
        )
    elif record.seen >= 100 and accuracy < 1 / len(log.classes) + 0.02:
        warn(f"The classifier is right on only {accuracy:.1%} of the cases. Are its columns named correctly?")
    return record, bool(refutation) or record.is_too_good


def _record(log: Log) -> ClassifierRecord | None:
    learnt = scored(log.only(~log.is_test))
    return ClassifierRecord.of(learnt.only(unseen_by_classifier(learnt)))


def unseen_by_classifier(log: Log) -> np.ndarray:
    """The cases whose probabilities can be trusted for recalibration."""
    labelled, everything = log.with_labels, np.ones(len(log.labels), bool)
    if log.splits is None or not len(labelled.labels) or labelled.probabilities is None:
        return everything
    correct = labelled.probabilities.argmax(axis=1) == labelled.labels
    splits = log.splits[log.labels >= 0]
    is_seen = seems_trained_on(correct, splits == TRAIN, splits == VALIDATION)
    return np.asarray(log.splits == VALIDATION) if is_seen else everything


def warn_of_absent_classes(log: Log) -> None:
    of_unlabelled = log.reviews.answer[log.labels[log.reviews.case] < 0]
    absent = ~classes_shown(log.labels[log.labels >= 0], of_unlabelled, len(log.classes))
    if absent.any():
        consequence = (
            "the model learns not to predict it. If it does occur, add such cases"
            if log.probabilities is None
            else "your classifier's probability of it is kept as it is"
        )
        warn(f"No case has the label {some(np.array(log.classes)[absent])}, so {consequence}.")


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
