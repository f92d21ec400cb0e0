"""Carries planned runs out, stage by stage across all their seeds: embeddings, predictors, methods."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from l2d_jax.backend import platform
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.deferral.candidates import Candidate, DeferralJob, choose, train_routers
from l2d_jax.expertise.predictor import Expertise, PredictorJob
from l2d_jax.expertise.step import ExpertiseJob, train_expertises
from l2d_jax.studies import costs
from l2d_jax.studies.embedded import CaseSource, Embedded
from l2d_jax.studies.plan import (
    PlannedCandidate,
    PlannedProblem,
    PlannedRun,
    PlannedTraining,
    embeddings_of,
    problems_of,
)
from l2d_jax.studies.trial import Problem, Scored, Trial
from l2d_jax.training.trainer import Trainer

T = TypeVar("T", bound=PlannedTraining)


def carry_out(
    runs: Sequence[PlannedRun], source: CaseSource, trial_for: Callable[[Embedded], Trial], trainer: Trainer
) -> Iterator[tuple[PlannedRun, list[Scored]]]:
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
    """Trains the embeddings, and then each predictor."""
    embedded, planned = source.embedded(embeddings_of(runs)), problems_of(runs)
    trials = {embedding: trial_for(cases) for embedding, cases in embedded.items()}
    embedding_of = {fit: problem.embedding for problem in planned for fit in problem.predictors}

    def job(fit: PlannedTraining) -> ExpertiseJob:
        answered = trials[embedding_of[fit]].answered(fit.row)
        own = PredictorJob(fit.name, fit.seed, fit.study.predictor[fit.kind], *answered)
        return ExpertiseJob(fit.stage, embedded[embedding_of[fit]].pool, own)

    expertises: dict[PlannedTraining, Expertise] = {}
    for fits in _by_kind(embedding_of):
        expertises.update(zip(fits, train_expertises(list(map(job, fits)), trainer), strict=True))
    return {
        problem: trials[problem.embedding].problem(problem, [expertises[fit] for fit in problem.predictors])
        for problem in planned
    }


def _methods(
    runs: Sequence[PlannedRun], problems: dict[PlannedProblem, Problem], trainer: Trainer
) -> Iterator[tuple[PlannedRun, list[Scored]]]:
    for planned in _by_kind(candidate for run in runs for candidate in run.candidates):
        jobs = [_deferral_job(each, problems[each.problem]) for each in planned]
        candidates = dict(zip(planned, train_routers(jobs, trainer), strict=True))
        for run in (run for run in runs if run.candidates[0] in candidates):
            yield run, list(_rows(run, {each: candidates.pop(each) for each in run.candidates}, problems))


def _by_kind(trainings: Iterable[T]) -> Iterable[list[T]]:
    by_kind: dict[str, list[T]] = {}
    for training in trainings:
        by_kind.setdefault(training.kind, []).append(training)
    return by_kind.values()


def _deferral_job(planned: PlannedCandidate, problem: Problem) -> DeferralJob:
    study = planned.study
    settings = study.method[planned.kind], study.deferral, study.pipeline
    return DeferralJob(planned.stage, planned.name, planned.seed, *settings, problem.known, problem.experts)


def _rows(
    run: PlannedRun, candidates: dict[PlannedCandidate, Candidate], problems: dict[PlannedProblem, Problem]
) -> Iterator[Scored]:
    """For each problem and each way of routing, those of the candidate that is best on validation cases."""
    routings = run.candidates[0].study.variants("routing.")
    for problem, (values, variant) in itertools.product(problems_of([run]), routings):
        rivals = [each for each in run.candidates if each.problem is problem]
        best = rivals[choose([candidates[each] for each in rivals], variant.routing)]
        yield from problems[problem].score(best.row | values, candidates[best], variant.routing)
