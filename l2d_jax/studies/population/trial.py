"""The experts of the study of unseen experts: what is known of them, and how routing among them is scored."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import HeldOut
from l2d_jax.datasets.dataset import Cohort, Roster
from l2d_jax.datasets.people import deal_people
from l2d_jax.datasets.registry import REAL
from l2d_jax.datasets.specialists import Specialists
from l2d_jax.deferral.candidates import Candidate
from l2d_jax.deferral.methods.adapting import profile
from l2d_jax.deferral.router import Router
from l2d_jax.deferral.validation import route_held_out
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Expertise
from l2d_jax.lazy_images import Images, spooled
from l2d_jax.randomness import generator
from l2d_jax.routing.threshold import Routing
from l2d_jax.studies.embedded import CaseSource, Embedded
from l2d_jax.studies.plan import PlannedProblem
from l2d_jax.studies.population.known_answers import KnownAnswers
from l2d_jax.studies.population.settings import SHIFTS, PopulationStudy
from l2d_jax.studies.study import ExpertVariant, Row, expert_label
from l2d_jax.studies.trial import Problem, Scored

CURVE_POINTS = 51
PROFILES_KEPT = 4


class Rosters:
    """Each seed has experts of its own."""

    def __init__(self, study: PopulationStudy, source: CaseSource) -> None:
        self._study, self._source, data = study, source, source.dataset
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

    def __call__(self, embedded: Embedded) -> "PopulationTrial":
        rosters = {
            label: self._roster(kind, embedded.seed) for label, kind in self._study.expert_variants().items()
        }
        return PopulationTrial(self._study, self._source, rosters, embedded)

    def _roster(self, kind: ExpertVariant, seed: int) -> Roster:
        data, settings = self._source.dataset, self._study.specialists
        if kind.name == REAL:
            return deal_people(data, self._study.people, seed)
        counts = settings.training, settings.pool, settings.specialities
        if kind.registered:
            return kind.registered.roster(data, self._source.features, seed, *counts)
        return self._specialists.roster(kind.name, seed, *counts)

    @functools.cached_property
    def _specialists(self) -> Specialists:
        return Specialists(self._source.dataset, self._source.features)


class PopulationTrial:
    def __init__(
        self, study: PopulationStudy, source: CaseSource, rosters: dict[str, Roster], embedded: Embedded
    ) -> None:
        self._study, self._source, self._data = study, source, source.dataset
        self._rosters, self._embedded, self._answers = rosters, embedded, functools.cache(self._reveal)
        # Real people need a workdir of their own, so all rosters' training experts answer the same cases.
        answered = next(iter(rosters.values())).training.answered[:, : self._data.rows("test").start]
        self._in_scope = embedded.known.replace(is_in_scope=answered.any(axis=0))
        self._corrupted = self._corrupt() if any(study.corruption) else {}

    def answered(self, row: Row) -> tuple[np.ndarray, np.ndarray]:
        answers = self._trained_with(row)
        rows = np.flatnonzero(answers.real[row["expert"], : answers.training])
        require(len(rows), "query_predictor needs an answer to a training case from every expert.")
        return rows, answers.answers[row["expert"], rows] == self._data.labels[rows]

    def problem(self, planned: PlannedProblem, expertises: Sequence[Expertise]) -> Problem:
        answers = self._trained_with(planned.row)
        experts = (answers.filled(expertises) if expertises else answers).experts
        if planned.row["shift"]:  # it trains with the very experts whom it serves
            return Problem(self._embedded.known, experts, functools.partial(self._score, 0))

        def score(row: Row, best: Candidate, routing: Routing) -> Iterator[Scored]:
            for shift in SHIFTS:
                yield from self._score(int(answers.real.sum()), row | {"shift": shift}, best, routing)

        return Problem(self._in_scope, experts, score)

    def _trained_with(self, row: Row) -> KnownAnswers:
        kind = expert_label(row["experts"], row)
        return self._answers(kind, row["context_per_class"], row["shift"], row["query_share"] or 0)

    def _reveal(self, kind: str, per_class: int, shift: str | None, share: float) -> KnownAnswers:
        """Of the unseen experts under a `shift`, or else of the training experts."""
        cohort = self._rosters[kind].unseen[shift] if shift else self._rosters[kind].training
        return KnownAnswers.of(
            self._study, cohort, self._embedded.known, per_class, share, self._embedded.seed
        )

    def _score(self, trained_on: int, row: Row, best: Candidate, routing: Routing) -> Iterator[Scored]:
        """The scores are the other columns of results.csv."""
        kind, test = expert_label(row["experts"], row), self._data.rows("test")
        cohort = self._rosters[kind].unseen[row["shift"]]
        answers = self._answers(kind, row["context_per_class"], row["shift"], 0)

        def router_over(cases: Cases) -> Router:
            if not best.job.method.adapts:
                return best.router
            return best.router.for_other_experts(cases, self._study.pipeline.visible(answers.experts))

        # An unseen expert has answered no validation case, so the threshold rests on their profile.
        uncorrupted = router_over(answers.cases)
        threshold = route_held_out(uncorrupted, answers.validation).threshold(routing)
        rows = test.start + np.flatnonzero(cohort.answered[:, test].any(axis=0))
        require(len(rows), f"The {row['shift']} experts have answered no test case.")
        for level in self._study.corruption:
            every_case = self._corrupted[level] if level else self._embedded.to_defer.cases
            cases, available = every_case.at(rows), cohort.answered[:, rows]
            correct = cohort.answers[:, rows] == cases.labels
            router = router_over(every_case) if level else uncorrupted
            routed = route_held_out(router, HeldOut.of_panel(cases, available, correct))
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
            yield Scored(row | scores, best.trained, rows[routed.case], routed, deferred)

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

    def _corrupt(self) -> dict[float, Cases]:
        """By level, the cases with the test images and the unseen experts' context images corrupted."""
        frozen, (clean, classify) = self._source.frozen, self._embedded.to_defer
        assert classify is not None
        unseen = itertools.product(self._rosters, self._study.context_per_class, SHIFTS, [0])
        context = np.unique(np.concatenate([self._answers(*each).context.reviews.case for each in unseen]))
        corrupted = {}
        for level in filter(None, self._study.corruption):
            features = frozen.features.copy()
            # Apart, so that the test images' features come from the cache for every later seed.
            for rows in (self._data.rows("test"), context):
                features[rows] = frozen.replace(inputs=_with_noise(frozen.inputs[rows], level)).features
            corrupted[level] = classify(frozen.replace(inputs=features, encoder=None)).replace(
                labels=clean.labels
            )
        return corrupted


def _with_noise(images: Images, level: float) -> Images:
    random = generator("corruption")
    noisy = (image + 255 * level * random.standard_normal(image.shape, np.float32) for image in images)
    return spooled(np.round(image).clip(0, 255).astype(np.uint8) for image in noisy)
