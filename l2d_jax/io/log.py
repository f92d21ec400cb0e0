"""A user's cases, reviews and input, read and joined."""

import dataclasses
import functools
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import require
from l2d_jax.io.arrays import row_keys
from l2d_jax.io.case_table import TEST, TRAIN, CaseTable, read_cases
from l2d_jax.io.copies import goes_beyond_labels, without_copies
from l2d_jax.io.inputs import Inputs, InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.matrices import Matrix
from l2d_jax.io.names import class_key
from l2d_jax.io.reading import Reading
from l2d_jax.io.review_table import answered_classes, read_reviews
from l2d_jax.io.sheets import is_positional
from l2d_jax.io.times import as_written, read_split_time, read_times
from l2d_jax.notices import counted, some, warn


@dataclasses.dataclass(frozen=True)
class Log:
    """Attributes:
    labels: -1 for a case without one.
    by_position: whether the cases have no ids but their numbers.
    reading: of the reviews.
    splits: [case], from the split column or `layout.split_time`, if there is either.
    artificial: the answers that `impute` made up, if they were asked for. They are not among the `reviews`.
    copies: the supposed reviewers who were left out as copies.
    beyond_labels: the reviewers who also answer cases without a label, in the whole log as it was read.
    """

    cases: CaseTable
    classes: tuple[str, ...]
    labels: np.ndarray
    experts: tuple[str, ...]
    reviews: Reviews
    inputs: Inputs
    by_position: bool = False
    reading: Reading | None = None
    splits: np.ndarray | None = None
    artificial: Reviews = dataclasses.field(default_factory=Reviews.empty)
    copies: tuple[str, ...] = ()
    beyond_labels: frozenset[str] = frozenset()

    @classmethod
    def read(
        cls,
        cases: Any,
        reviews: Any,
        sources: InputSources,
        layout: Layout,
        further: Sequence[str] = (),
        classes: tuple[str, ...] = (),
        with_artificial: bool = False,
        known: Sequence[str] = (),
        known_copies: Sequence[str] = (),
    ) -> "Log":
        """In the order of the ids. The classes are those given, or the probabilities', or the labels'.

        Where there are none of these, they are those that the reviewers answer. The reviewers who
        are `known` to a model are never taken for copies, and its `known_copies` always are.
        """
        table = read_cases(
            cases, layout, [*further, *sources.columns], sources.images is not None, drops=True
        )
        inputs = sources.read(layout, classes or table.named_classes(), table.table)
        classes = classes or (inputs.probabilities and inputs.probabilities.columns) or ()
        if not classes:
            is_unnamed = reviews is not None and not table.named_classes()
            classes = answered_classes(reviews, table) if is_unnamed else table.class_names()
        table.require_no_overlooked_labels(classes)
        labels, order = table.labels(classes), table.by_id()
        experts: tuple[str, ...] = ()
        copies: tuple[str, ...] = ()
        answers, reading, artificial = Reviews.empty(), None, Reviews.empty()
        if reviews is not None:
            read = read_reviews(reviews, table, classes, False, with_artificial)
            experts, answers, reading, artificial = without_copies(
                read, table, classes, inputs.probabilities, known, labels, known_copies
            )
            copies = tuple(sorted(set(read.experts) - set(experts)))
        beyond_labels = frozenset(compress(experts, goes_beyond_labels(answers, labels, len(experts))))
        new_case = np.argsort(order).astype(np.int32)
        answers, artificial = (part.replace(case=new_case[part.case]) for part in (answers, artificial))
        by_position = is_positional(cases, layout.case_names)
        log = cls(table.at(order), classes, labels[order], experts, answers, inputs, by_position, reading)
        return dataclasses.replace(
            log,
            artificial=artificial,
            copies=copies,
            beyond_labels=beyond_labels,
            splits=log.cases.splits() if layout.split_time == "" else log._split_by_time(),
        )

    def times(self, purpose: str) -> np.ndarray:
        """[case], from the cases' own column of times or else of each one's first review. NaN for none."""
        table, name = self.cases.table, self.cases.layout.time_column
        times = read_times(table, name, are_needed=True) if table.find(name) else None
        if times is None:
            require(
                self.reviews.time is not None,
                f"{purpose} needs a column of times in the reviews or the cases.",
            )
            times = np.full(len(self.labels), np.nan)
            np.fmin.at(times, self.reviews.case, self.reviews.time)
        return times

    def _split_by_time(self) -> np.ndarray:
        times = self.times("--split_time")
        start = read_split_time(self.cases.layout.split_time, like=np.nanmax(times))
        if untimed := int(np.isnan(times).sum()):
            warn(
                f"{counted(untimed, 'case')} without a time count as before --split_time. "
                "Give the cases a column of times."
            )
        first, last = np.nanmin(times), np.nanmax(times)
        require(
            start <= last,
            f"No case is as late as --split_time. They run from {as_written(first)} to {as_written(last)}. "
            "If their times are plain numbers, give such a number.",
        )
        return np.where(times >= start, TEST, TRAIN)

    @property
    def ids(self) -> pd.Series:
        return self.cases.table.ids

    @property
    def lasting_ids(self) -> list[str]:
        """A number means nothing in another call, so such a case is known by its label and its input."""
        matrix = self.inputs.features or self.inputs.probabilities
        if not matrix and isinstance(images := self.inputs.images, Matrix):
            matrix = dataclasses.replace(images, values=row_keys(images.values)[:, None])
        columns = [*filter(None, [self.inputs.text_column]), *self.inputs.feature_columns]
        if not (self.by_position and (matrix or columns)):
            return list(self.ids)
        cells = (
            matrix.rows(self.ids) if matrix else np.column_stack(list(map(self.cases.table.column, columns)))
        )
        rows = pd.DataFrame(cells).assign(label=np.array([*self.classes, ""])[self.labels])
        hashes = pd.util.hash_pandas_object(rows, index=False)
        return list(hashes.astype("str") + ":" + hashes.groupby(hashes).cumcount().astype("str"))

    @functools.cached_property
    def probabilities(self) -> np.ndarray | None:
        """[case, class], of the user's own classifier, if there is one."""
        matrix = self.inputs.probabilities
        return matrix.in_order(self.classes, "classes", class_key).rows(self.ids) if matrix else None

    @property
    def correct(self) -> np.ndarray:
        return self.reviews.correct(self.labels)

    @property
    def reviewed(self) -> np.ndarray:
        return self.reviews.covers(len(self.labels))

    @property
    def is_test(self) -> np.ndarray:
        return np.zeros(len(self.labels), bool) if self.splits is None else self.splits == TEST

    def only(self, kept: np.ndarray) -> "Log":
        return dataclasses.replace(
            self,
            cases=self.cases.at(kept),
            labels=self.labels[kept],
            reviews=self.reviews.of_cases(kept),
            artificial=self.artificial.of_cases(kept),
            splits=None if self.splits is None else self.splits[kept],
        )

    @property
    def with_labels(self) -> "Log":
        """The labelled cases, which may be none."""
        return self.only(self.labels >= 0)

    def labelled(self) -> "Log":
        """As `with_labels`, for what can use no others, and so tells of them."""
        unlabelled, name = self.ids[self.labels < 0], self.cases.table.name
        require(
            len(unlabelled) < len(self.labels), f"{name} has no labels for the cases that are to be used."
        )
        if len(unlabelled):
            warn(f"{name}: left out {counted(len(unlabelled), 'case')} without a label: {some(unlabelled)}.")
        self.cases.table.reading.leave_out(len(unlabelled), "without a label", quietly=True)
        if self.reading:
            of_unlabelled = (self.labels[self.reviews.case] < 0).sum()
            self.reading.leave_out(of_unlabelled, "whose case has no label", quietly=True)
        return self.with_labels

    def informative(self) -> "Log":
        """The cases with a label or an answer."""
        kept = (self.labels >= 0) | self.reviewed
        require(kept.any(), f"{self.cases.table.name}: no case that is to be used has a label or a review.")
        self.cases.table.reading.leave_out((~kept).sum(), "without a label or a review", quietly=True)
        return self.only(kept)

    def to_learn_from(self, needs_labels: bool = True) -> "Log":
        """The cases outside the test split."""
        require(
            not self.is_test.all(),
            f"{self.cases.table.name} has only test cases, which are never learnt from.",
        )
        log = self.only(~self.is_test)
        return log.labelled() if needs_labels else log.informative()

    def in_canonical_order(self) -> "Log":
        """Numbers classes and reviewers by what the data says of them, so that their names cannot matter."""
        first_case = np.full(len(self.classes), len(self.labels))
        np.minimum.at(first_case, self.labels[self.labels >= 0], np.flatnonzero(self.labels >= 0))
        where_answered = np.zeros(len(self.classes), np.uint64)
        np.add.at(where_answered, self.reviews.answer, pd.util.hash_array(self.reviews.case.astype(int)))
        mass = first_case if self.probabilities is None else self.probabilities.sum(axis=0, dtype=float)
        classes = np.lexsort([where_answered, mass, first_case])
        new_class = np.argsort(classes).astype(np.int32)
        case, expert, answer = self.reviews.case, self.reviews.expert, new_class[self.reviews.answer]
        signature = np.zeros(len(self.experts), np.uint64)
        np.add.at(signature, expert, pd.util.hash_array(case.astype(int) * len(classes) + answer))
        experts = np.argsort(signature, kind="stable")
        new_expert = np.argsort(experts).astype(np.int32)
        reviews, artificial = (
            part.replace(expert=new_expert[part.expert], answer=new_class[part.answer]).sorted()
            for part in (self.reviews, self.artificial)
        )
        return dataclasses.replace(
            self,
            classes=tuple(self.classes[k] for k in classes),
            labels=np.append(new_class, np.int32(-1))[self.labels],
            experts=tuple(self.experts[e] for e in experts),
            reviews=reviews,
            artificial=artificial,
        )
