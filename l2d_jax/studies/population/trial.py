"""The study of Strong et al.: routing among experts who were never seen in training."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownExperts
from l2d_jax.datasets.cohort import Cohort, Roster
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.people import as_cohort, chosen_people, deal_people
from l2d_jax.datasets.registry import REAL
from l2d_jax.datasets.specialists import Specialists
from l2d_jax.deferral.methods.profiles import profile
from l2d_jax.deferral.router import Router
from l2d_jax.deferral.validation import route_held_out
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import PredictorJob
from l2d_jax.randomness import generator
from l2d_jax.routing.threshold import Routing
from l2d_jax.studies.embedded import CaseSource, Embedded
from l2d_jax.studies.plan import Wanted
from l2d_jax.studies.population.known_answers import KnownAnswers, held_out
from l2d_jax.studies.population.settings import SHIFTS, PopulationStudy, problem_row
from l2d_jax.studies.scored import Scored
from l2d_jax.studies.study import ExpertVariant, Row, expert_label
from l2d_jax.studies.tuning import fit_sweep
from l2d_jax.training.trainer import Trainer

CURVE_POINTS = 51
PROFILES_KEPT = 4


class _Problem(NamedTuple):
    planned: Row
    answers: KnownAnswers  # of the experts that the method trains with
    shifts: tuple[str, ...] = SHIFTS  # whose unseen experts it serves
    filled_by: Row | None = None  # the predictor of its artificial answers, if it turns out to need any

    @property
    def row(self) -> Row:
        return self.planned | (self.filled_by or {})

    @property
    def experts(self) -> KnownExperts:
        return self.answers.experts


class PopulationExperiment:
    def __init__(self, study: PopulationStudy, trainer: Trainer, data: Dataset) -> None:
        require(
            "triage" not in study.methods or (study.specialists.pool == 1 and REAL not in study.experts),
            "triage serves one expert: leave it out, or use simulated experts with specialists.pool=1.",
        )
        if any(study.corruption):
            require(data.images is not None, f"{data.name} has no pixels to corrupt.")
            require(
                data.probabilities is None
                and not (study.fine_tuning.enabled or study.deferral.backbone.name),
                "corruption needs a frozen encoder, and no given probabilities.",
            )
        for expert in study.expert.values():
            expert.check(data)
        self.study, self.trainer, self.source = study, trainer, CaseSource(study, trainer, data)

    def roster(self, kind: ExpertVariant, seed: int) -> Roster:
        data, settings = self.source.dataset, self.study.specialists
        if kind.name == REAL:
            return deal_people(data, as_cohort(data, chosen_people(data, self.study.people)), seed)
        counts = settings.training, settings.pool, settings.specialities
        if kind.registered:
            return kind.registered.roster(data, self.source.features, seed, *counts)
        return self._specialists.roster(kind.name, seed, *counts)

    @functools.cached_property
    def _specialists(self) -> Specialists:
        return Specialists(self.source.dataset, self.source.features)

    def run_seed(self, seed: int, wanted: Wanted) -> Iterator[Scored]:
        for embedded in self.source.embedded(seed):
            trial = _Trial(self, embedded, wanted)
            for method in self.study.methods:
                yield from trial.run(method)


class _Trial:
    """One seed's embedding and experts."""

    def __init__(self, experiment: PopulationExperiment, embedded: Embedded, wanted: Wanted) -> None:
        self._study, self._trainer, self._source = experiment.study, experiment.trainer, experiment.source
        self._embedded, self._seed, self._wanted = embedded, embedded.row["seed"], wanted
        self._kinds = self._study.expert_variants()
        self._rosters = {label: experiment.roster(kind, self._seed) for label, kind in self._kinds.items()}
        self._data = self._source.dataset
        self._test, self._known = self._data.rows("test"), embedded.known(self._data.sizes)
        self._settings = list(itertools.product(self._kinds, self._study.context_per_class))
        self._unseen = {
            (kind, per_class, shift): self._reveal(cohort, per_class, 0)
            for kind, per_class in self._settings
            for shift, cohort in self._rosters[kind].unseen.items()
        }

    def run(self, name: str) -> Iterator[Scored]:
        method, known = self._study.method[name], self._known
        if method.adapts:
            problems = self._with_answers if method.reads_answers else self._with_contexts
            if not problems:
                return
            is_answered = np.asarray(problems[0].answers.available.any(axis=0))
            known = dataclasses.replace(known, is_in_scope=is_answered)
        else:  # it trains anew for each pool, on the contexts: all that is known of them
            problems = [
                _Problem(self._row(kind, per_class, shift), answers, (shift,))
                for (kind, per_class, shift), answers in self._unseen.items()
            ]
        for run, problem, row, fitted, routing in fit_sweep(
            self._study, name, self._wanted, problems, known, self._trainer
        ):
            trained_on = int(problem.answers.real.sum()) if method.adapts else 0
            for shift in problem.shifts:
                yield from self._score(run, row | {"shift": shift}, fitted.router, routing, trained_on)

    def _row(self, kind: str, per_class: int, shift: str | None = None, share: float | None = None) -> Row:
        return problem_row(self._embedded.row, self._kinds[kind], per_class, shift, share)

    def _reveal(self, cohort: Cohort, per_class: int, share: float) -> KnownAnswers:
        return KnownAnswers.of(
            cohort,
            self._known.cases,
            self._data.sizes[0],
            per_class,
            share,
            self._seed,
            self._study.context_draws,
            self._study.specialists.self_assessment_weight,
        )

    @functools.cached_property
    def _with_contexts(self) -> list[_Problem]:
        return [
            _Problem(self._row(kind, per_class), self._reveal(self._rosters[kind].training, per_class, 0))
            for kind, per_class in self._settings
        ]

    @functools.cached_property
    def _with_answers(self) -> list[_Problem]:
        problems: list[_Problem] = []
        for (kind, per_class), share in itertools.product(self._settings, self._study.query_share):
            row = self._row(kind, per_class, share=share)
            if not self._wanted.has_problem(self._study.run_name(row)):
                continue
            answers = self._reveal(self._rosters[kind].training, per_class, share)
            if self._study.predictor and not answers.real.all():
                problems += self._with_artificial_answers(row, answers)
            else:
                problems.append(_Problem(row, answers))
        return problems

    def _with_artificial_answers(self, row: Row, answers: KnownAnswers) -> Iterator[_Problem]:
        name, seed = self._study.query_predictor, self._seed
        answered = [np.flatnonzero(is_real[: answers.training]) for is_real in answers.real]
        require(
            all(map(len, answered)), "query_predictor needs an answer to a training case from every expert."
        )
        correct = answers.correct
        for values, variant in self._study.variants(f"predictor.{name}."):
            filled_by, predictor = {"query_predictor": name} | values, variant.predictor[name]
            jobs = [
                PredictorJob(
                    self._study.run_name(row | filled_by | {"expert": expert}),
                    seed,
                    predictor,
                    rows,
                    correct[expert, rows],
                )
                for expert, rows in enumerate(answered)
            ]
            expertises = predictor.fit(jobs, self._embedded.pool, self._trainer, f"seed_{seed}/{name}")
            yield _Problem(row, answers.filled(expertises), filled_by=filled_by)

    def _score(
        self, run: str, row: Row, trained: Router, routing: Routing, trained_on: int
    ) -> Iterator[Scored]:
        kind = expert_label(row["experts"], row)
        cohort = self._rosters[kind].unseen[row["shift"]]
        answers = self._unseen[kind, row["context_per_class"], row["shift"]]

        def router_over(cases: Cases) -> Router:
            if not self._study.method[row["method"]].adapts:
                return trained
            return trained.for_other_experts(cases, self._study.pipeline.visible(answers.experts))

        # An unseen expert has answered no validation case, so the threshold rests on their profile.
        uncorrupted = router_over(answers.cases)
        threshold = route_held_out(uncorrupted, answers.validation).threshold(routing)
        rows = self._test.start + np.flatnonzero(cohort.answered[:, self._test].any(axis=0))
        require(len(rows), f"The {row['shift']} experts have answered no test case.")
        for level in self._study.corruption:
            every_case = self._corrupted[level] if level else self._embedded.to_defer
            cases, available = every_case.at(rows), cohort.answered[:, rows]
            correct = cohort.answers[:, rows] == cases.labels
            router = router_over(every_case) if level else uncorrupted
            routed = route_held_out(router, held_out(cases, available, correct))
            curve, deferred = routed.curve, routed.deferred(threshold, routing)
            scores = {
                "corruption": level,
                "aursac": curve.aursac,
                "aurdac": curve.aurdac,
                "system_accuracy": routed.team_correct(deferred).mean(),
                "classifier_accuracy": (cases.log_probs.argmax(axis=1) == cases.labels).mean(),
                "expert_accuracy": correct[available].mean(),
                "coverage": 1 - deferred.mean(),
                "expert_labels_used": trained_on + int(answers.real.sum()),
                "details": self._details(curve.system, cohort, answers),
            }
            yield Scored(run, row | scores, trained, rows[routed.case], routed, deferred)

    def _details(self, curve: np.ndarray, cohort: Cohort, answers: KnownAnswers) -> Row:
        """For the report's plots."""
        posterior = profile(answers.padded_context())
        sampled_curve = np.interp(np.linspace(0, 1, CURVE_POINTS), np.linspace(0, 1, len(curve)), curve)
        return {
            "curve": sampled_curve.round(5),
            "classes": self._data.classes,
            "experts": cohort.names[:PROFILES_KEPT],
            "right": np.asarray(posterior.right[:PROFILES_KEPT]),
            "wrong": np.asarray(posterior.wrong[:PROFILES_KEPT]),
        }

    @functools.cached_property
    def _corrupted(self) -> dict[float, Cases]:
        """By level, the cases with the test images and the unseen experts' context images corrupted."""
        source, clean, embed = self._source, self._embedded.cases, self._embedded.embed
        assert embed is not None
        context = np.unique(
            np.concatenate([answers.context.reviews.case for answers in self._unseen.values()])
        )
        corrupted = {}
        for level in filter(None, self._study.corruption):
            features = source.features.copy()
            # Apart, so that the test images' features come from the cache for every later seed.
            for rows in (np.arange(self._test.start, self._test.stop), context):
                features[rows] = source.frozen.encode(_with_noise(self._data.images[rows], level))
            corrupted[level] = dataclasses.replace(embed(features), labels=clean.labels)
        return corrupted


def _with_noise(images: np.ndarray, level: float) -> np.ndarray:
    noise = generator("corruption").standard_normal(images.shape, np.float32)
    return np.round(images + 255 * level * noise).clip(0, 255).astype(np.uint8)
