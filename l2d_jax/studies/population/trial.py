"""The experts of the population study: what is known of them, and how routing among them is scored."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import HeldOut
from l2d_jax.datasets.dataset import Cohort, Roster
from l2d_jax.datasets.people import as_cohort, chosen_people, deal_people
from l2d_jax.datasets.registry import REAL
from l2d_jax.datasets.specialists import Specialists, draw_panel, draw_roster
from l2d_jax.deferral.candidates import Candidate
from l2d_jax.deferral.methods.adapting import profile
from l2d_jax.deferral.router import Router
from l2d_jax.deferral.validation import Routed, ScoredPairs
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Expertise
from l2d_jax.lazy_images import Images, spooled
from l2d_jax.randomness import generator
from l2d_jax.routing.threshold import Routing
from l2d_jax.studies.embedded import CaseSource, Embedded
from l2d_jax.studies.plan import PlannedProblem
from l2d_jax.studies.population.known_answers import KnownAnswers
from l2d_jax.studies.population.settings import SHIFTS, PopulationStudy
from l2d_jax.studies.scores import blocks_of, luck_of, luck_of_mean, team_scores
from l2d_jax.studies.study import ExpertVariant, Row, expert_label
from l2d_jax.studies.trial import Problem, Scored

CURVE_POINTS = 51
PROFILES_KEPT = 4


class Rosters:
    """Each seed has experts of its own."""

    def __init__(self, study: PopulationStudy, source: CaseSource) -> None:
        self._study, self._source, data = study, source, source.dataset
        if study.is_panel:
            has_one, remedy = study.panel_size == (1,), "give panel_size=1"
        else:
            has_one = study.specialists.pool == 1 and REAL not in study.experts
            remedy = "use simulated experts with specialists.pool=1"
        require(
            "triage" not in study.methods or has_one, f"triage serves one expert: leave it out, or {remedy}."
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
        study, data, settings = self._study, self._source.dataset, self._study.specialists
        if kind.name == REAL:
            if study.is_panel:
                return Roster(as_cohort(data, chosen_people(data, study.people)), {})
            return deal_people(data, study.people, seed)
        if kind.registered:
            simulate = kind.registered.simulator(data, self._source.features, seed)
        else:
            simulate = functools.partial(self._specialists.simulate, kind.name, seed)
        classes = len(data.classes)
        if study.is_panel:
            return Roster(
                draw_panel(simulate, classes, seed, max(study.panel_size), settings.specialities), {}
            )
        return draw_roster(simulate, classes, seed, settings.training, settings.pool, settings.specialities)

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
        if planned.row["shift"] or self._study.is_panel:  # it trains with the very experts whom it serves
            return Problem(self._embedded.known, experts, functools.partial(self._score, 0))

        def score(row: Row, best: Candidate, routing: Routing) -> Iterator[Scored]:
            for shift in SHIFTS:
                yield from self._score(int(answers.real.sum()), row | {"shift": shift}, best, routing)

        return Problem(self._in_scope, experts, score)

    def _trained_with(self, row: Row) -> KnownAnswers:
        kind = expert_label(row["experts"], row)
        return self._answers(
            kind, row["context_per_class"], row["shift"], row["query_share"] or 0, row.get("panel_size")
        )

    def _reveal(
        self, kind: str, per_class: int, shift: str | None, share: float, size: int | None
    ) -> KnownAnswers:
        """Of the unseen experts under a `shift`, or else of the first so many training experts."""
        cohort = self._cohort(kind, shift, size)
        return KnownAnswers.of(
            self._study, cohort, self._embedded.known, per_class, share, self._embedded.seed
        )

    def _cohort(self, kind: str, shift: str | None, size: int | None) -> Cohort:
        roster = self._rosters[kind]
        return roster.unseen[shift] if shift else roster.training.first(size) if size else roster.training

    def _score(self, trained_on: int, row: Row, best: Candidate, routing: Routing) -> Iterator[Scored]:
        """The scores are the other columns of results.csv."""
        kind, shift, test = expert_label(row["experts"], row), row["shift"], self._data.rows("test")
        cohort = self._cohort(kind, shift, row.get("panel_size"))
        answers = self._trained_with(row | {"query_share": 0} if shift else row)

        def router_over(cases: Cases) -> Router:
            if not (shift and best.job.method.adapts):
                return best.router
            return best.router.for_other_experts(cases, self._study.pipeline.visible(answers.experts))

        # An unseen expert has answered no validation case, so the threshold rests on their profile.
        uncorrupted = router_over(answers.cases)
        validated = ScoredPairs.of(uncorrupted, answers.validation) if shift else best.validated
        threshold = validated.threshold(routing)
        require(cohort.answered[:, test].any(), f"The {shift or 'panel'} experts have answered no test case.")
        # Panels of all sizes get the same cases, or their scores would not compare.
        rows = test.start + np.flatnonzero(self._cohort(kind, shift, None).answered[:, test].any(axis=0))
        for level in self._study.corruption:
            every_case = self._corrupted[level] if level else self._embedded.to_defer.cases
            cases, available = every_case.at(rows), cohort.answered[:, rows]
            correct = cohort.answers[:, rows] == cases.labels
            router = router_over(every_case) if level else uncorrupted
            scored = ScoredPairs.of(router, HeldOut.of_panel(cases, available, correct))
            ranked, routed = scored.ranked(routing), scored.routed(routing, threshold)
            curve = ranked.curve()
            scores = {
                "corruption": level,
                "aursac": curve.aursac,
                "aurdac": curve.aurdac,
                **team_scores(routed, routing),
                "classifier_accuracy": (cases.log_probs.argmax(axis=1) == cases.labels).mean(),
                "expert_accuracy": correct[available].mean(),
                "expert_labels_used": trained_on + int(answers.real.sum()),
                "details": {"luck": _luck(ranked, routed, routing, blocks_of(self._data, rows))},
            }
            if shift:
                scores["details"] |= self._details(curve.system, cohort, answers)
            yield Scored(row | scores, best.trained, rows, routed, cohort.names)

    def _details(self, curve: np.ndarray, cohort: Cohort, answers: KnownAnswers) -> Row:
        """For the plots of unseen experts."""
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
        unseen = itertools.product(self._rosters, self._study.context_per_class, SHIFTS, [0], [None])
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


def _luck(ranked: Routed, routed: Routed, routing: Routing, blocks: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "aursac": luck_of(lambda kept: ranked.curve(kept).aursac, blocks[ranked.case]),
        "system_accuracy": luck_of_mean(routed.team_correct, blocks),
        "net_accuracy": luck_of_mean(routed.net_correct(routing), blocks),
        "joint_classifier_accuracy": luck_of_mean(routed.model_correct, blocks),
    }


def _with_noise(images: Images, level: float) -> Images:
    random = generator("corruption")
    noisy = (image + 255 * level * random.standard_normal(image.shape, np.float32) for image in images)
    return spooled(np.round(image).clip(0, 255).astype(np.uint8) for image in noisy)
