"""Real reviewers as a study's experts: one at a time, pooled, or dealt into cohorts."""

import dataclasses

import numpy as np

from l2d_jax.datasets.dataset import Cohort, Dataset, Roster
from l2d_jax.errors import require
from l2d_jax.randomness import generator
from l2d_jax.settings import static

POOLED = "pooled"


@dataclasses.dataclass(frozen=True)
class PeopleSettings:
    """Attributes:
    fewest_answers: to training cases. A reviewer with fewer is left out.
    most: of those with the most answers; 0 for all.
    """

    fewest_answers: int = static(0, 0)
    most: int = static(0, 0)


def is_real(data: Dataset, name: str) -> bool:
    return name in data.reviewers or (name == POOLED and bool(data.reviewers))


def real_answers(data: Dataset, name: str) -> np.ndarray:
    """[case], of a reviewer or of all pooled, with -1 where there is none."""
    return data.answers_of(name) if name in data.reviewers else pooled_answers(data)


def pooled_answers(data: Dataset) -> np.ndarray:
    """[case]: the answer of one of its reviewers, taken at random, or -1."""
    reviews = data.reviews.at(generator(POOLED).permutation(len(data.reviews)))
    cases, first = np.unique(reviews.case, return_index=True)
    answers = np.full(len(data.labels), -1, np.int32)
    answers[cases] = reviews.answer[first]
    return answers


def chosen_people(data: Dataset, settings: PeopleSettings) -> np.ndarray:
    """Their numbers, the busiest first."""
    counts = data.answer_counts()
    busiest = np.argsort(-counts.sum(axis=1), kind="stable")
    return busiest[counts[busiest, 0] >= settings.fewest_answers][: settings.most or None]


def as_cohort(data: Dataset, people: np.ndarray) -> Cohort:
    names = tuple(data.reviewers[person] for person in people)
    answers = np.stack([data.answers_of(name) for name in names])
    return Cohort(names, answers.clip(0), answers >= 0)


def fewest_people(data: Dataset) -> int:
    """One for each cohort that has people of its own."""
    return 3 if data.shift is None else 2


def deal_people(data: Dataset, settings: PeopleSettings, seed: int) -> Roster:
    """With a shift in the cases, `ood` is the unseen half of the people on the higher half of its levels.

    Without one, `ood` is the third who are least accurate on training cases. The others are halved at random.
    """
    people = as_cohort(data, np.sort(chosen_people(data, settings)))

    def cohort(members: np.ndarray, cases: np.ndarray | bool = True) -> Cohort:
        members = np.sort(members)
        names = tuple(people.names[member] for member in members)
        return Cohort(names, people.answers[members], people.answered[members] & cases)

    shuffled = generator("people", seed).permutation(len(people.names))
    if data.shift is not None:
        levels = np.unique(data.shift)
        require(len(levels) > 1, f"In {data.name}, the column that files.shift_column names has one value.")
        familiar, (training, unseen) = data.shift < levels[len(levels) // 2], np.array_split(shuffled, 2)
        return Roster(
            cohort(training, familiar), {"id": cohort(unseen, familiar), "ood": cohort(unseen, ~familiar)}
        )
    answered = people.answered & (data.splits == 0)
    accuracy = ((answered & (people.answers == data.labels)).sum(axis=1) + 1) / (answered.sum(axis=1) + 2)
    weakest = np.argsort(accuracy, kind="stable")[: len(accuracy) // 3]
    training, unseen = np.array_split(shuffled[~np.isin(shuffled, weakest)], 2)
    return Roster(cohort(training), {"id": cohort(unseen), "ood": cohort(weakest)})
