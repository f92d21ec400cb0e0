"""The experts of the limited-expert study: what they are asked, and how a team with them is scored."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from l2d_jax.core.arrays import take
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import GivenContext, HeldOut, KnownExperts, Outcomes
from l2d_jax.core.reviews import Reviews
from l2d_jax.core.scores import best_cut, f_beta
from l2d_jax.datasets.dataset import Dataset, Expert, Split
from l2d_jax.datasets.people import is_real, real_answers
from l2d_jax.datasets.simulated import check_expert, simulate_expert, with_clusters_as_subclasses
from l2d_jax.deferral.candidates import Candidate
from l2d_jax.deferral.validation import ScoredPairs
from l2d_jax.expertise.predictor import Expertise, Pool, as_probabilities
from l2d_jax.expertise.selection import asked_cases, suggest_cases
from l2d_jax.randomness import generator
from l2d_jax.report.intervals import AGE_BINS, largest_gap, mean_gap
from l2d_jax.routing.calibration import equal_bins
from l2d_jax.routing.threshold import Routing
from l2d_jax.studies.embedded import CaseSource, Embedded
from l2d_jax.studies.limited.settings import LimitedStudy
from l2d_jax.studies.plan import PlannedProblem
from l2d_jax.studies.scores import blocks_of, luck_of, luck_of_mean, team_scores
from l2d_jax.studies.study import ExpertVariant, Row, expert_label
from l2d_jax.studies.trial import Problem, Scored


class _Scores(NamedTuple):
    """Of a predictor, on the test cases."""

    values: Row
    luck: dict[str, np.ndarray]


_NO_PREDICTOR = _Scores({"f05": None, "expertise_accuracy": None}, {})


class LimitedExperts:
    """They are the same for every seed."""

    def __init__(self, study: LimitedStudy, source: CaseSource) -> None:
        self._study, self._source, self._data = study, source, source.dataset
        self._needs_clusters = self._data.is_folder and self._data.subclasses is None
        for name, _, registered in study.expert_variants().values():
            if registered:
                registered.check(self._data)
            elif not is_real(self._data, name) and not self._needs_clusters:
                check_expert(name, self._data)

    def __call__(self, embedded: Embedded) -> "LimitedTrial":
        return LimitedTrial(self._study, self._data, self._by_label, embedded)

    @functools.cached_property
    def _by_label(self) -> dict[str, Expert]:
        return {label: self._answers_of(variant) for label, variant in self._study.expert_variants().items()}

    def _answers_of(self, variant: ExpertVariant) -> Expert:
        data = self._data
        if is_real(data, variant.name):
            answers = real_answers(data, variant.name)
            return Expert(answers, answers == data.labels)
        if variant.registered:
            return variant.registered.simulate(data, self._source.features)
        return simulate_expert(variant.name, self._with_subclasses, self._source.features)

    @functools.cached_property
    def _with_subclasses(self) -> Dataset:
        data = self._data
        return with_clusters_as_subclasses(data, self._source.features) if self._needs_clusters else data


class LimitedTrial:
    def __init__(
        self, study: LimitedStudy, data: Dataset, experts: dict[str, Expert], embedded: Embedded
    ) -> None:
        self._study, self._data, self._experts, self._embedded = study, data, experts, embedded
        self._validation, self._test = (
            embedded.to_defer.cases.at(data.rows(split)).on_device() for split in ("validation", "test")
        )
        # Many runs ask about the same cases, and a fit's hard and soft answers come one after the other.
        self._asked, self._suggested = functools.cache(self._draw), functools.cache(self._suggest)
        self._pool_of, self._predicted = functools.cache(self._pool), functools.lru_cache(1)(self._predict)
        self._tested = functools.cache(self._on_test)

    def answered(self, row: Row) -> tuple[np.ndarray, np.ndarray]:
        asked = self._asked(_label_of(row), row["labels_per_class"], row["selection"])
        return asked, self._target(_label_of(row))[asked]

    def problem(self, planned: PlannedProblem, expertises: Sequence[Expertise]) -> Problem:
        """The cases that were asked about are the context. Elsewhere, the answers may be artificial."""
        data, row, most = self._data, planned.row, self._study.context_per_class
        answers, (asked, _) = self._experts[_label_of(row)].answers, self.answered(row)
        correct, real, expertise = answers == data.labels, asked, _NO_PREDICTOR
        if expertises:
            artificial, expertise = self._artificial(expertises[0], row)
            artificial[asked], is_known = correct[asked], np.ones(len(answers), bool)
            correct = artificial
        else:
            is_known = answers >= 0
            real = np.flatnonzero(is_known[: data.rows("test").start])

        def reviews_of(cases: np.ndarray) -> Reviews:
            return Reviews(cases, np.zeros_like(cases), answers[cases])

        experts = KnownExperts(
            count=1,
            reviews=reviews_of(real),
            context=GivenContext(reviews_of(asked), min(row["labels_per_class"] or most, most)),
            training=_of_one_expert(*take((correct, is_known), data.rows("train"))),
            validation=HeldOut(
                self._validation, _of_one_expert(*take((correct, is_known), data.rows("validation")))
            ),
        )
        return Problem(self._embedded.known, experts, functools.partial(self._score, expertise))

    def _draw(self, label: str, per_class: int | None, selection: str | None) -> np.ndarray:
        """The training cases within a label budget, of those that the expert has answered."""
        labels, answered = self._embedded.pool.cases.labels, self._answered(label, "train")
        if selection != "suggested":
            return asked_cases(self._embedded.seed, labels, answered, per_class)
        asked, among = np.zeros(0, int), None if answered.all() else label
        for this_round in filter(len, np.array_split(range(per_class or 0), self._study.rounds)):
            correct = self._target(label)[asked]
            asked = np.append(asked, self._suggested(among, len(this_round), tuple(asked), tuple(correct)))
        return asked

    def _suggest(
        self, among: str | None, per_class: int, asked: tuple[int, ...], correct: tuple[bool, ...]
    ) -> np.ndarray:
        pool, rows = self._pool_of(among)
        known = np.searchsorted(rows, asked), np.array(correct, bool)
        return rows[
            suggest_cases(pool, generator("asked", self._embedded.seed), per_class, *known, per_class=True)
        ]

    def _pool(self, label: str | None) -> tuple[Pool, np.ndarray]:
        """The cases that the expert has answered, and their rows. None stands for all."""
        if label is None:
            return self._embedded.pool, np.arange(self._data.sizes[0])
        rows = np.flatnonzero(self._answered(label, "train"))
        return Pool(self._embedded.pool.cases.at(rows)), rows

    def _artificial(self, expertise: Expertise, row: Row) -> tuple[np.ndarray, _Scores]:
        """How far each known case's artificial answer is right, and the predictor's scores.

        The losses read only whether an answer is right, so Equation 4's wrong class is not drawn.
        """
        (on_known, on_test), cut, label = self._predicted(expertise), 0.5, _label_of(row)
        if row["artificial"] == "hard":
            on_known = on_known > cut
        else:
            values = on_known, on_test, expertise(self._for_predictors["validation"])
            on_known, on_test, on_validation = (as_probabilities(expertise, each) for each in values)
            cut = best_cut(on_validation)
        tested = np.flatnonzero(self._answered(label, "test"))
        cases, on_test = self._data.rows("test").start + tested, np.asarray(on_test)[tested]
        target, blocks, says_right = self._target(label)[cases], blocks_of(self._data, cases), on_test > cut
        agrees = (on_test > 0.5) == target
        scores = _Scores(
            {"f05": f_beta(says_right, target), "expertise_accuracy": agrees.mean()},
            {
                "f05": luck_of(lambda kept: f_beta(says_right & kept, target & kept), blocks),
                "expertise_accuracy": luck_of_mean(agrees, blocks),
            },
        )
        return np.array(on_known, float), scores

    def _predict(self, expertise: Expertise) -> tuple[np.ndarray, np.ndarray]:
        return expertise(self._for_predictors["known"]), expertise(self._for_predictors["test"])

    @functools.cached_property
    def _for_predictors(self) -> dict[str, Cases]:
        cases, data = self._embedded.cases, self._data
        return {
            "known": cases.at(slice(data.rows("test").start)).on_device(),
            "validation": cases.at(data.rows("validation")).unlabelled(),
            "test": cases.at(data.rows("test")).unlabelled().on_device(),
        }

    def _answered(self, label: str, split: Split) -> np.ndarray:
        return self._experts[label].answers[self._data.rows(split)] >= 0

    def _target(self, label: str) -> np.ndarray:
        expert = self._experts[label]
        return expert.strong if self._study.target == "strength" else expert.answers == self._data.labels

    def _on_test(self, label: str) -> tuple[HeldOut, float]:
        """The test cases that the expert has answered, and the accuracy there of the classifier alone."""
        test = self._data.rows("test")
        labels, answers = self._data.labels[test], self._experts[label].answers[test]
        alone = self._embedded.to_defer.cases.log_probs[test].argmax(axis=1)
        outcomes = _of_one_expert(answers == labels, answers >= 0)
        return HeldOut(self._test, outcomes), (alone == labels)[outcomes.case].mean()

    def _score(self, expertise: _Scores, row: Row, best: Candidate, routing: Routing) -> Iterator[Scored]:
        """The scores are the other columns of results.csv."""
        held_out, classifier_accuracy = self._tested(_label_of(row))
        threshold = best.validated.threshold(routing)
        routed = ScoredPairs.of(best.router, held_out).routed(routing, threshold)
        cases = self._data.rows("test").start + routed.case
        luck = {"system_accuracy": luck_of_mean(routed.team_correct, blocks_of(self._data, cases))}
        scores = {
            **expertise.values,
            **team_scores(routed, routing),
            "classifier_accuracy": classifier_accuracy,
            "expert_accuracy": routed.expert_correct.mean(),
            "validation_accuracy": best.validated.routed(routing, threshold).net_correct(routing).mean(),
            **self._gaps(routed.team_correct, cases),
            "details": {"luck": expertise.luck | luck},
        }
        if self._data.is_folder:  # elsewhere a budget is always met
            scores["expert_labels_used"] = len(best.job.experts.reviews)
        yield Scored(row | scores, best.trained, cases, routed, [row["expert"]])

    def _gaps(self, correct: np.ndarray, cases: np.ndarray) -> Row:
        if not (attributes := take(self._data.attributes, cases)):
            return {}
        return {
            "gender_gap": largest_gap(correct, attributes["sex"]),
            "age_gap": mean_gap(correct, equal_bins(attributes["age"], AGE_BINS)),
        }


def _label_of(row: Row) -> str:
    return expert_label(row["expert"], row)


def _of_one_expert(correct: np.ndarray, is_known: np.ndarray) -> Outcomes:
    cases = np.flatnonzero(is_known).astype(np.int32)
    return Outcomes(cases, np.zeros_like(cases), correct[cases])
