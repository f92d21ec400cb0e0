"""Carries planned runs out, stage by stage across all their seeds: embeddings, predictors, methods.

A training that diverges takes with it only what needs it.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from l2d_jax.backend import platform
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.deferral.candidates import Candidate, DeferralJob, choose, train_routers
from l2d_jax.expertise.predictor import Expertise, PredictorJob
from l2d_jax.expertise.step import ExpertiseJob, train_expertises
from l2d_jax.notices import warn
from l2d_jax.routing.threshold import Routing
from l2d_jax.studies import costs
from l2d_jax.studies.embedded import CaseSource, Embedded
from l2d_jax.studies.plan import (
    PlannedCandidate,
    PlannedEmbedding,
    PlannedProblem,
    PlannedRun,
    PlannedTraining,
    embeddings_of,
    problems_of,
    trainings_of,
)
from l2d_jax.studies.study import Row
from l2d_jax.studies.trial import Problem, Result, Scored, Trial
from l2d_jax.training import health
from l2d_jax.training.health import DivergenceError, Health
from l2d_jax.training.trainer import Trainer

T = TypeVar("T", bound=PlannedTraining)
R = TypeVar("R")


def carry_out(
    runs: Sequence[PlannedRun], source: CaseSource, trial_for: Callable[[Embedded], Trial], trainer: Trainer
) -> Iterator[tuple[PlannedRun, Result]]:
    """Each run with its rows, as soon as its method is trained."""
    for together in _fitting_in_memory(runs, source.dataset):
        yield from _methods(together, _problems(together, source, trial_for, trainer), trainer)


def _fitting_in_memory(runs: Sequence[PlannedRun], data: Dataset) -> Iterator[list[PlannedRun]]:
    """The runs of as many seeds as have room for their embedded cases, which is usually all."""
    embeddings = embeddings_of(runs)
    seeds = list(dict.fromkeys(embedding.seed for embedding in embeddings))
    needed = sum(costs.embedded_bytes(embedding.study, data) for embedding in embeddings)
    count = max(1, int(len(seeds) * platform.room_for_runs(0) / max(needed, 1)))
    for first in range(0, len(seeds), count):
        yield [run for run in runs if run.seed in seeds[first : first + count]]


def _problems(
    runs: Sequence[PlannedRun], source: CaseSource, trial_for: Callable[[Embedded], Trial], trainer: Trainer
) -> dict[PlannedProblem, Problem]:
    """Trains the embeddings, and then each predictor. A problem that has lost one of those is left out."""
    embedded = _surviving(source.embedded, embeddings_of(runs), _needs_a_diverged_run) or {}
    planned = [problem for problem in problems_of(runs) if problem.embedding in embedded]
    trials = {embedding: trial_for(cases) for embedding, cases in embedded.items()}
    embedding_of = {fit: problem.embedding for problem in planned for fit in problem.predictors}

    def job(fit: PlannedTraining) -> ExpertiseJob:
        answered = trials[embedding_of[fit]].answered(fit.row)
        own = PredictorJob(fit.name, fit.seed, fit.study.predictor[fit.kind], *answered)
        return ExpertiseJob(fit.stage, embedded[embedding_of[fit]].pool, own)

    expertises: dict[PlannedTraining, Expertise] = {}
    for fits in _by_kind(embedding_of):
        expertises |= _trained(fits, lambda left: train_expertises(list(map(job, left)), trainer))
    return {
        problem: trials[problem.embedding].problem(problem, [expertises[fit] for fit in problem.predictors])
        for problem in planned
        if all(fit in expertises for fit in problem.predictors)
    }


def _methods(
    runs: Sequence[PlannedRun], problems: dict[PlannedProblem, Problem], trainer: Trainer
) -> Iterator[tuple[PlannedRun, Result]]:
    def train(planned: list[PlannedCandidate]) -> list[Candidate]:
        return train_routers([_deferral_job(each, problems[each.problem]) for each in planned], trainer)

    for planned in _by_kind(candidate for run in runs for candidate in run.candidates):
        candidates = _trained([each for each in planned if each.problem in problems], train)
        for run in (run for run in runs if run.candidates[0].kind == planned[0].kind):
            sound = {each: candidates.pop(each) for each in run.candidates if each in candidates}
            rows = list(_rows(run, sound, problems))
            diverged = {each for each in run.candidates if each.problem in problems and each not in sound}
            yield run, Result(rows, _troubles(run, diverged, trainer))


def _by_kind(trainings: Iterable[T]) -> Iterable[list[T]]:
    by_kind: dict[str, list[T]] = {}
    for training in trainings:
        by_kind.setdefault(training.kind, []).append(training)
    return by_kind.values()


def _trained(planned: Sequence[T], train: Callable[[list[T]], Sequence[R]]) -> dict[T, R]:
    """Those that do not diverge. Seed by seed, so that a further attempt repeats no other seed's work."""
    trained: dict[T, R] = {}
    for _, of_seed in itertools.groupby(planned, lambda each: each.seed):
        trained |= _surviving(lambda left: dict(zip(left, train(left), strict=True)), list(of_seed)) or {}
    return trained


def _surviving(
    attempt: Callable[[list[T]], R],
    planned: Sequence[T],
    is_hit: Callable[[T, DivergenceError], bool] = health.is_named,
) -> R | None:
    """None if all have diverged."""
    try:
        return health.despite_divergence(attempt, planned, is_hit) if planned else None
    except DivergenceError as error:
        warn(health.warning_of(health.DIVERGED, error.labels))
        return None


def _needs_a_diverged_run(embedding: PlannedEmbedding, error: DivergenceError) -> bool:
    return any(part.stage == error.stage and part.name in error.runs for part in embedding.trainings)


def _deferral_job(planned: PlannedCandidate, problem: Problem) -> DeferralJob:
    study = planned.study
    settings = study.method[planned.kind], study.deferral, study.pipeline
    return DeferralJob(planned.stage, planned.name, planned.seed, *settings, problem.known, problem.experts)


def _rows(
    run: PlannedRun, sound: dict[PlannedCandidate, Candidate], problems: dict[PlannedProblem, Problem]
) -> Iterator[Scored | Row]:
    """For each problem and each way of routing, those of the candidate that is best on validation cases.

    A candidate that diverges only now, as it adapts to an expert, is taken out of `sound`.
    """

    def of_best(values: Row, routing: Routing, rivals: list[PlannedCandidate]) -> list[Scored]:
        try:
            best = rivals[choose([sound[each] for each in rivals], routing)]
            return list(problems[best.problem].score(best.row | values, sound[best], routing))
        except DivergenceError as error:
            for each in (each for each in rivals if health.is_named(each, error)):
                del sound[each]
            raise

    study = run.candidates[0].study
    for problem, (values, variant) in itertools.product(problems_of([run]), study.variants("routing.")):
        rivals = [each for each in sound if each.problem is problem]
        scored = _surviving(functools.partial(of_best, values, variant.routing), rivals)
        yield from scored or study.scored_as(run.row | problem.unnamed | values)


def _troubles(run: PlannedRun, diverged: set[PlannedCandidate], trainer: Trainer) -> dict[str, list[str]]:
    troubles: dict[str, list[str]] = {}
    networks = [part for embedding in embeddings_of([run]) for part in embedding.trainings]
    for each in (*networks, *trainings_of([run])):
        found = trainer.health.get((each.stage, each.name), Health())
        label = health.label_of(each.stage, each.name)
        if found.has_diverged or each in diverged:
            troubles.setdefault(health.DIVERGED, []).append(label)
        elif found.is_unconfident:
            troubles.setdefault(health.UNCONFIDENT, []).append(label)
    return troubles
