"""Supposed reviewers who only copy the label, the classifier or the others' vote."""

import fnmatch
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import require
from l2d_jax.io.case_table import CaseTable
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.matrices import Matrix
from l2d_jax.io.names import Names, class_key, fold, match, words
from l2d_jax.io.review_table import ReadReviews
from l2d_jax.notices import some

_OF_TRUTH = {"gold", "golden", "truth", "groundtruth", "gt"}
_OF_LABEL = _OF_TRUTH | {
    *("true", "correct", "actual", "target", "reference", "final", "adjudicated", "resolved"),
    *("majority", "vote", "voted", "mv", "mode", "consensus", "aggregate", "aggregated"),
}
_OF_MODEL = {"pred", "predicted", "prediction", "model", "classifier", "ai", "auto", "machine", "suggestion"}
# A last reader may be called `final`, and a language model that reviews `model_b`. Nobody is called so:
_OF_NOBODY = _OF_TRUTH | {"majority", "consensus", "aggregated", "predicted", "prediction"}
_FEWEST = 10  # answers, to tell anything
_BY_CHANCE = 0.05
_NEARLY_ALL = 0.98  # since a few labels may have been corrected after the copy was made
# How seldom an excellent person departs from a source: at most, as a share of how often the others do, and
# where the source is wrong.
_SELDOM, _OF_THE_OTHERS, _FROM_AN_ERROR = 0.015, 0.2, 0.3
# Whoever answers cases without a label is hardly a copy of that column, and needs a longer record.
_VERY_SELDOM = _SELDOM / 3


def without_copies(
    read: ReadReviews,
    cases: CaseTable,
    classes: Sequence[str],
    probabilities: Matrix | None,
    known: Sequence[str] = (),
    labels: np.ndarray | None = None,
    known_copies: Sequence[str] = (),
) -> ReadReviews:
    """Whoever is named by the layout is a reviewer in any case.

    Otherwise a model's `known_copies` are left out, and those who are `known` to a model or a rota stay.
    """
    names, reviews, reading = np.array(read.experts, object), read.reviews, read.reading
    is_known_copy = are_left_out(read.experts, known_copies, cases.layout)
    is_named = (match(read.experts, list(known)) >= 0) & ~is_known_copy
    is_named |= np.array([_is_kept(name, cases.layout) for name in names], bool)
    if len(cases.layout.reviewer_columns) or is_named.all():
        return read
    labels = np.full(len(cases), -1) if labels is None else labels
    is_left_out = np.zeros(len(names), bool)

    def leave_out(copies: np.ndarray, of_what: str, remark: str = "") -> Reviews:
        is_left_out[copies] = True
        reading.leave_out(
            copies[reviews.expert].sum(),
            f"by {some(names[copies])}, a copy of {of_what}",
            f".{remark} If that is a real reviewer, name them in --keep_reviewers.",
        )
        return reviews.at(~copies[reviews.expert])

    def copies_of(source: np.ndarray, telling: set[str], seldom: np.ndarray | float = _SELDOM) -> np.ndarray:
        by_name = _by_name(reviews, source, read.experts, telling) & ~is_named
        return (
            by_name if by_name.any() else _by_record(reviews, source, labels, len(names), seldom) & ~is_named
        )

    def copies_of_the_vote() -> np.ndarray:
        """A good reviewer seldom contradicts two others who agree, so only a name can tell with so few."""
        vote = vote_of_the_others(reviews)
        by_name = _by_name(reviews, vote, read.experts, _OF_LABEL) & ~is_named
        has_three = np.bincount(reviews.case)[reviews.case] > 3
        return by_name if by_name.any() else copies_of(np.where(has_three, vote, -1), set())

    if is_known_copy.any():
        reviews = leave_out(is_known_copy, "another column in the model's own log")
    seldom = np.where(goes_beyond_labels(reviews, labels, len(names), 0), _VERY_SELDOM, _SELDOM)
    while (copies := copies_of(labels[reviews.case], _OF_LABEL, seldom)).any():
        reviews = leave_out(copies, "the label", " To judge it by the labels would be circular.")
    is_unchecked = _count(reviews, labels[reviews.case] >= 0, len(names)) == 0
    if (copies := is_unchecked & ~is_left_out & ~is_named & _is_called(read.experts, _OF_TRUTH)).any():
        reviews = leave_out(copies, "the label, to judge by its name")
    top = _top_classes(probabilities, cases, classes)
    while (copies := copies_of(top[reviews.case], _OF_MODEL)).any():
        reviews = leave_out(copies, "the classifier's top class")
    while (copies := copies_of_the_vote()).any():
        # One at a time, since the copy's own vote can make a real reviewer look like one.
        reviews = leave_out(np.arange(len(names)) == np.flatnonzero(copies)[-1], "the others' majority vote")

    require(
        len(reviews) or not len(read.reviews) or len(known),
        f"{reading.name} has no answers but those of {some(names[is_left_out])}, which seem to be copies. "
        "If that is a real reviewer, name them in --keep_reviewers.",
    )
    reading.stop_using("reviewers", names[is_left_out])
    number = np.cumsum(~is_left_out, dtype=np.int32) - 1
    real, artificial = (
        part.replace(expert=number[part.expert]).at(~is_left_out[part.expert])
        for part in (reviews, read.artificial)
    )
    return ReadReviews(tuple(names[~is_left_out]), real, reading, artificial)


def are_left_out(names: Iterable[str], known_copies: Sequence[str], layout: Layout) -> np.ndarray:
    """[name]: who is among a model's `known_copies`, and is not named by the layout."""
    copies = Names(known_copies)
    return np.array([copies.find(name) >= 0 and not _is_kept(name, layout) for name in names], bool)


def goes_beyond_labels(reviews: Reviews, labels: np.ndarray, experts: int, share: float = 0.1) -> np.ndarray:
    """[expert]: who gives this `share` of their answers to unlabelled cases. Fewer may be a backlog."""
    unlabelled = _count(reviews, labels[reviews.case] < 0, experts)
    return (unlabelled >= _FEWEST) & (unlabelled >= share * np.bincount(reviews.expert, minlength=experts))


def copy_the_label(
    reviews: Reviews, labels: np.ndarray, names: Sequence[str], beyond_labels: Collection[str]
) -> np.ndarray:
    """[expert]: who may well have given the labels. That takes less evidence than to leave them out."""
    source = labels[reviews.case]
    seen, wrong = (_count(reviews, mask, len(names)) for mask in (source >= 0, _departs(reviews, source)))
    # With nobody to compare with, a long record without an error is enough.
    usual = wrong.sum() / seen[wrong > 0].sum() if wrong.any() else 1.0
    seldom = np.minimum(usual / 3, [_VERY_SELDOM if name in beyond_labels else 1 for name in names])
    is_unlikely = _is_unlikely(seen * np.log1p(-seldom), reviews, source, seen)
    by_name = _by_name(reviews, source, names, _OF_LABEL)
    return (by_name & (seen >= _FEWEST)) | ((wrong == 0) & (seen >= 5 * _FEWEST) & is_unlikely)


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


def _by_name(reviews: Reviews, source: np.ndarray, names: Sequence[str], telling: set[str]) -> np.ndarray:
    """[expert]: who is called after a `source` [review, or -1], and agrees with it."""
    seen, agreed = (_count(reviews, mask, len(names)) for mask in (source >= 0, source == reviews.answer))
    is_plain = _is_called(names, telling & _OF_NOBODY) & (seen > 0) & (agreed >= _NEARLY_ALL * seen)
    return is_plain | (_is_called(names, telling) & (seen >= _FEWEST) & (agreed == seen))


def _by_record(
    reviews: Reviews, source: np.ndarray, labels: np.ndarray, experts: int, seldom: np.ndarray | float
) -> np.ndarray:
    """[expert]: who agrees with a `source` for longer than even an excellent person would."""
    is_seen, departs = source >= 0, _departs(reviews, source)
    seen = _count(reviews, is_seen, experts)
    always = (seen >= _FEWEST) & (_count(reviews, departs, experts) == 0)
    if not always.any() or 2 * always.sum() > (seen > 0).sum():  # where most agree, the cases are easy
        return np.zeros(experts, bool)
    # The others' rate on the same cases, as somebody may have been given only easy ones.
    others, departing = (
        np.bincount(reviews.case, mask)[reviews.case] for mask in (is_seen & ~always[reviews.expert], departs)
    )
    rate = np.where(others > 0, departing / others.clip(1), 0)
    usual = np.bincount(reviews.expert, rate * is_seen, experts) / seen.clip(1)
    label = labels[reviews.case]
    errors = _count(reviews, is_seen & (label >= 0) & (label != source), experts)
    log_chance = (seen - errors) * np.log1p(-np.minimum(_OF_THE_OTHERS * usual, seldom))
    log_chance += errors * np.log1p(-_FROM_AN_ERROR)
    varies = pd.Series(reviews.answer).groupby(reviews.expert).nunique().reindex(range(experts)) > 1
    return always & varies.to_numpy() & _is_unlikely(log_chance, reviews, source, seen)


def _is_unlikely(
    log_chance: np.ndarray, reviews: Reviews, source: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """The fewer of the cases somebody answers, the more such people a log has, each with their own luck."""
    cases = np.count_nonzero(np.bincount(reviews.case[source >= 0]))
    return np.asarray(np.exp(log_chance) * cases < _BY_CHANCE * seen)


def _top_classes(probabilities: Matrix | None, cases: CaseTable, classes: Sequence[str]) -> np.ndarray:
    """[case], and -1 for a tie or a case without probabilities."""
    if probabilities is None or probabilities.ids is None or probabilities.columns is None:
        return np.full(len(cases), -1)
    values = probabilities.values
    top = match(probabilities.columns, classes, class_key)[values.argmax(axis=1)]
    is_tied = (values == values.max(axis=1, keepdims=True)).sum(axis=1) > 1
    return np.append(np.where(is_tied, -1, top), -1)[match(cases.table.ids, probabilities.ids)]


def _is_kept(name: str, layout: Layout) -> bool:
    patterns = map(fold, (*as_names(layout.keep_reviewers), *as_names(layout.reviewer_columns)))
    return any(pattern == fold(name) or fnmatch.fnmatchcase(fold(name), pattern) for pattern in patterns)


def _is_called(names: Sequence[str], telling: set[str]) -> np.ndarray:
    return np.array([bool(words(name) & telling) for name in names], bool)


def _departs(reviews: Reviews, source: np.ndarray) -> np.ndarray:
    return np.asarray((source >= 0) & (source != reviews.answer))


def _count(reviews: Reviews, mask: np.ndarray, experts: int) -> np.ndarray:
    return np.bincount(reviews.expert[mask], minlength=experts)
