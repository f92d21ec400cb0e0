"""The study of Hemmer et al.: deferral from a few of an expert's answers and many artificial ones."""

import functools
from collections.abc import Callable, Iterator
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
from l2d_jax.deferral.validation import route_held_out
from l2d_jax.expertise.predictor import Pool, Predictor, PredictorJob, as_probabilities
from l2d_jax.expertise.predictors.registry import COMPLETE
from l2d_jax.expertise.selection import draw_per_class
from l2d_jax.expertise.suggestion import suggest_cases
from l2d_jax.randomness import generator
from l2d_jax.report.gaps import AGE_BINS, largest_gap, mean_gap
from l2d_jax.routing.calibration import equal_bins
from l2d_jax.studies.embedded import CaseSource, Embedded
from l2d_jax.studies.limited.settings import LimitedStudy, problem_rows, with_kinds_of_answers
from l2d_jax.studies.plan import Wanted
from l2d_jax.studies.scored import Scored
from l2d_jax.studies.study import ExpertVariant, Row, expert_label
from l2d_jax.studies.tuning import fit_sweep
from l2d_jax.training.trainer import Trainer

_HELD_OUT: tuple[Split, ...] = ("validation", "test")


class _Problem(NamedTuple):
    """One expert's answers, real or artificial, as a deferral method gets them."""

    row: Row
    experts: KnownExperts
    f05: float | None

    @property
    def planned(self) -> Row:
        return self.row


class _Fit(NamedTuple):
    """One fit of a predictor."""

    row: Row
    predictor: Predictor
    problems: list[Row]  # that its answers serve: hard, soft or both


class LimitedExperiment:
    def __init__(self, study: LimitedStudy, trainer: Trainer, data: Dataset) -> None:
        self._study, self._trainer, self._data = study, trainer, data
        self.source = CaseSource(study, trainer, data)
        self._variants = study.expert_variants()
        for name, _, registered in self._variants.values():
            if registered:
                registered.check(data)
            elif not is_real(data, name) and not self._needs_clusters:
                check_expert(name, data)

    @property
    def _needs_clusters(self) -> bool:
        return self._data.is_folder and self._data.subclasses is None

    @functools.cached_property
    def experts(self) -> dict[str, Expert]:
        """By `expert_label`."""
        return {label: self._answers_of(variant) for label, variant in self._variants.items()}

    def _answers_of(self, variant: ExpertVariant) -> Expert:
        data = self._data
        if is_real(data, variant.name):
            answers = real_answers(data, variant.name)
            return Expert(answers, answers == data.labels)
        features = self.source.features
        if variant.registered:
            return variant.registered.simulate(data, features)
        return simulate_expert(variant.name, self._with_subclasses, features)

    @functools.cached_property
    def _with_subclasses(self) -> Dataset:
        if not self._needs_clusters:
            return self._data
        return with_clusters_as_subclasses(self._data, self.source.features)

    def asked(self, seed: int, per_class: int, label: str) -> np.ndarray:
        """The random training cases within a label budget, of those that the expert has answered."""
        labels = self._data.labels[self._data.rows("train")]
        return draw_per_class(generator("asked", seed), labels, self._answered(label, "train"), per_class)

    def _answered(self, label: str, split: Split) -> np.ndarray:
        return self.experts[label].answers[self._data.rows(split)] >= 0

    def run_seed(self, seed: int, wanted: Wanted) -> Iterator[Scored]:
        study = self._study

        def wanted_problems(row: Row) -> list[Row]:
            return [
                each for each in with_kinds_of_answers(study, row) if wanted.has_problem(study.run_name(each))
            ]

        for embedded in self.source.embedded(seed):
            validation, test = (
                embedded.to_defer.at(self._data.rows(split)).on_device() for split in _HELD_OUT
            )
            asked = self._asking(embedded)
            problems: list[_Problem] = []
            for predictor in (COMPLETE, *study.predictor):
                fits = [
                    _Fit(row, settings, served)
                    for row, settings in problem_rows(study, embedded.row, predictor)
                    if (served := wanted_problems(row))
                ]
                if fits and predictor == COMPLETE:
                    problems += [self._complete(fit.problems[0], validation) for fit in fits]
                elif fits:
                    problems += self._artificial(embedded, validation, fits, asked)
            for method in study.methods:
                yield from self._run_method(embedded, test, method, problems, wanted)

    def _asking(self, embedded: Embedded) -> Callable[[Row], np.ndarray]:
        """From a problem's row to the training cases that its expert is asked about."""
        study, seed = self._study, embedded.row["seed"]

        @functools.cache
        def pool_of(label: str | None) -> tuple[Pool, np.ndarray]:
            """The cases that the expert has answered, and their rows. None stands for all."""
            if label is None:
                return embedded.pool, np.arange(self._data.sizes[0])
            rows = np.flatnonzero(self._answered(label, "train"))
            return Pool(embedded.pool.cases.at(rows)), rows

        @functools.cache
        def suggested(
            label: str | None, per_class: int, asked: tuple[int, ...], correct: tuple[bool, ...]
        ) -> np.ndarray:
            pool, rows = pool_of(label)
            known = np.searchsorted(rows, asked), np.array(correct, bool)
            return rows[suggest_cases(pool, generator("asked", seed), per_class, *known, per_class=True)]

        def cases_for(row: Row) -> np.ndarray:
            per_class, label = row["labels_per_class"], _label_of(row)
            asked = self.asked(seed, per_class if row["selection"] == "random" else 0, label)
            if row["selection"] == "suggested":
                among = None if self._answered(label, "train").all() else label
                for this_round in filter(len, np.array_split(range(per_class), study.rounds)):
                    correct = self._target(label)[asked]
                    asked = np.append(asked, suggested(among, len(this_round), tuple(asked), tuple(correct)))
            return asked

        return cases_for

    def _complete(self, row: Row, validation: Cases) -> _Problem:
        everything = self.asked(row["seed"], self._data.sizes[0], _label_of(row))
        correct = self.experts[_label_of(row)].answers == self._data.labels
        return _Problem(row, self._known_expert(row, everything, correct, validation), None)

    def _artificial(
        self, embedded: Embedded, validation: Cases, fits: list[_Fit], asked: Callable[[Row], np.ndarray]
    ) -> Iterator[_Problem]:
        """For fits of one predictor."""
        seed, cases, jobs = embedded.row["seed"], embedded.cases, []
        for row, settings, _ in fits:
            answered = asked(row)
            target = self._target(_label_of(row))[answered]
            jobs.append(PredictorJob(self._study.run_name(row), seed, settings, answered, target))
        fitted = settings.fit(jobs, embedded.pool, self._trainer, f"seed_{seed}/{row['predictor']}")
        test = self._data.rows("test")
        known_cases, test_cases = (
            cases.at(slice(test.start)).on_device(),
            cases.at(test).unlabelled().on_device(),
        )
        unlabelled_validation = cases.at(self._data.rows("validation")).unlabelled()
        for fit, job, expertise in zip(fits, jobs, fitted, strict=True):
            label, on_known, on_test = _label_of(fit.row), expertise(known_cases), expertise(test_cases)
            for row in fit.problems:
                # The losses read only whether an answer is right, so Equation 4's wrong class is not drawn.
                if row["artificial"] == "hard":
                    correct, says_right = np.array(on_known > 0.5, float), on_test > 0.5
                else:
                    cut = best_cut(as_probabilities(expertise, expertise(unlabelled_validation)))
                    correct = np.array(as_probabilities(expertise, on_known), float)
                    says_right = as_probabilities(expertise, on_test) > cut
                correct[job.rows] = self.experts[label].answers[job.rows] == self._data.labels[job.rows]
                answered = self._answered(label, "test")
                f05 = f_beta(np.asarray(says_right)[answered], self._target(label)[test][answered])
                yield _Problem(row, self._known_expert(row, job.rows, correct, validation), f05)

    def _target(self, label: str) -> np.ndarray:
        expert = self.experts[label]
        return expert.strong if self._study.target == "strength" else expert.answers == self._data.labels

    def _known_expert(
        self, row: Row, asked: np.ndarray, correct: np.ndarray, validation: Cases
    ) -> KnownExperts:
        """The `asked` cases are the context. Elsewhere, `correct` may be artificial."""
        data, most = self._data, self._study.context_per_class
        answers = self.experts[_label_of(row)].answers

        def reviews_of(cases: np.ndarray) -> Reviews:
            return Reviews(cases, np.zeros_like(cases), answers[cases])

        is_complete = row["predictor"] == COMPLETE

        def outcomes(split: Split) -> Outcomes:
            is_known = self._answered(_label_of(row), split) | (not is_complete)
            return _of_one_expert(correct[data.rows(split)], is_known)

        real = np.flatnonzero(answers[: data.rows("test").start] >= 0) if is_complete else asked
        return KnownExperts(
            count=1,
            reviews=reviews_of(real),
            context=GivenContext(reviews_of(asked), min(row["labels_per_class"] or most, most)),
            training=outcomes("train"),
            validation=HeldOut(validation, outcomes("validation")),
        )

    def _run_method(
        self, embedded: Embedded, test: Cases, method: str, problems: list[_Problem], wanted: Wanted
    ) -> Iterator[Scored]:
        rows, known = self._data.rows("test"), embedded.known(self._data.sizes)
        labels = self._data.labels[rows]
        classifier_correct = embedded.to_defer.log_probs[rows].argmax(axis=1) == labels
        for name, problem, row, fitted, routing in fit_sweep(
            self._study, method, wanted, problems, known, self._trainer
        ):
            answers = self.experts[_label_of(row)].answers[rows]
            routed = route_held_out(
                fitted.router, HeldOut(test, _of_one_expert(answers == labels, answers >= 0))
            )
            deferred = routed.deferred(fitted.validated.threshold(routing), routing)
            team_correct, cases = routed.team_correct(deferred), rows.start + routed.case
            scores = {
                "f05": problem.f05,
                "system_accuracy": team_correct.mean(),
                "classifier_accuracy": classifier_correct[routed.case].mean(),
                "expert_accuracy": routed.expert_correct.mean(),
                "coverage": 1 - deferred.mean(),
                "validation_accuracy": fitted.validated.net_accuracy(routing),
                **self._gaps(team_correct, cases),
            }
            if self._data.is_folder:  # elsewhere a budget is always met
                scores["expert_labels_used"] = len(problem.experts.reviews)
            yield Scored(name, row | scores, fitted.trained, cases, routed, deferred)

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
