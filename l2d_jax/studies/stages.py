"""Carries planned runs out, stage by stage across all their seeds: embeddings, predictors, methods.

A training that diverges takes with it only what needs it.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from l2d_jax.backend import platform
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.deferral.candidates import Candidate, DeferralJob, choose, train_routers
from l2d_jax.expertise.predictor import Expertise, PredictorJob
from l2d_jax.expertise.tuning import held_out_error, without_fold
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
from l2d_jax.training.cores import on_all_cores, until_stopped
from l2d_jax.training.engine import Engine
from l2d_jax.training.health import DivergenceError, Health
from l2d_jax.training.trainer import Trainer

T = TypeVar("T", bound=PlannedTraining)
R = TypeVar("R")


def carry_out(
    runs: Sequence[PlannedRun],
    source: CaseSource,
    trial_for: Callable[[Embedded], Trial],
    trainer: Trainer,
    finish: Callable[[PlannedRun, Result], None],
) -> None:
    """Hands each run to `finish` as soon as its method is trained, perhaps from several threads."""
    for together in _fitting_in_memory(runs, source.dataset):
        _methods(together, _problems(together, source, trial_for, trainer), trainer, finish)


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
    jobs = {}
    for fit, embedding in embedding_of.items():
        predictor, pool = fit.study.predictor[fit.kind], embedded[embedding].pool
        jobs[fit] = PredictorJob(
            fit.stage, fit.name, fit.seed, predictor, pool, *trials[embedding].answered(fit.row)
        )
    expertises: dict[PlannedTraining, Expertise] = {}

    def train(fits: list[PlannedTraining]) -> list[Expertise]:
        return jobs[fits[0]].predictor.fit(
            [without_fold(jobs[fit], fit.row["fold"]) for fit in fits], trainer
        )

    def problems_under(embedding: PlannedEmbedding) -> dict[PlannedProblem, Problem]:
        problems = {}
        for problem in until_stopped(each for each in planned if each.embedding is embedding):
            if best := _best_predictors(problem, jobs, expertises):
                problems[problem] = trials[embedding].problem(problem, best[1])._replace(chosen=best[0])
        return problems

    alone = {fit for fit, job in jobs.items() if job.runs_alone}
    _by_parts(lambda fits: expertises.update(_trained(fits, train)), list(jobs), alone, trainer.engine)
    parts = (
        map(problems_under, trials) if alone else on_all_cores(problems_under, list(trials), trainer.engine)
    )
    return {planned: problem for part in parts for planned, problem in part.items()}


def _best_predictors(
    problem: PlannedProblem,
    jobs: dict[PlannedTraining, PredictorJob],
    expertises: dict[PlannedTraining, Expertise],
) -> tuple[Row, list[Expertise]] | None:
    """The values of the tuned settings, and each expert's predictor under them. None if all have diverged."""

    def error(option: tuple[Row, list[PlannedTraining]]) -> float:
        return sum(held_out_error(jobs[fit], fit.row["fold"], expertises[fit]) for fit in option[1])

    options = []
    for combination in itertools.product(*problem.tuned.values()):
        values = dict(zip(problem.tuned, combination, strict=True))
        fits = [fit for fit in problem.predictors if values.items() <= fit.row.items()]
        options += [(values, fits)] * all(fit in expertises for fit in fits)
    if not options:
        return None
    values, fits = min(options, key=error)
    return values, [expertises[fit] for fit in fits if fit.row["fold"] is None]


def _methods(
    runs: Sequence[PlannedRun],
    problems: dict[PlannedProblem, Problem],
    trainer: Trainer,
    finish: Callable[[PlannedRun, Result], None],
) -> None:
    run_of = {candidate: run for run in runs for candidate in run.candidates}

    def train(planned: list[PlannedCandidate]) -> list[Candidate]:
        return train_routers([_deferral_job(each, problems[each.problem]) for each in planned], trainer)

    def train_and_score(planned: list[PlannedCandidate]) -> None:
        candidates = _trained([each for each in planned if each.problem in problems], train)
        for run in until_stopped(dict.fromkeys(run_of[each] for each in planned)):
            sound = {each: candidates.pop(each) for each in run.candidates if each in candidates}
            rows = list(_rows(run, sound, problems))
            diverged = {each for each in run.candidates if each.problem in problems and each not in sound}
            finish(run, Result(rows, _troubles(run, diverged, trainer)))

    networks = {each for each in run_of if each.study.deferral.backbone.name}
    _by_parts(train_and_score, list(run_of), networks, trainer.engine)


def _by_parts(work: Callable[[list[T]], None], planned: Sequence[T], alone: set[T], engine: Engine) -> None:
    """Hands `work` the trainings of one predictor or method at a time. Those that run `alone` come last.

    They are of all seeds, so that a device can train those together. One CPU would gain nothing by that. Its
    cores each take one seed's, and mostly of different kinds, so that none waits for another to compile.
    """
    is_together = engine.stacks_seeds or engine.device_count > 1
    parts: dict[Hashable, list[T]] = {}
    for each in planned:
        parts.setdefault((each.kind, is_together or each.seed), []).append(each)
    # The longest first, so that the cores finish together.
    in_order = sorted(parts.values(), key=lambda part: (part[0].seed, -_multiply_adds(part)))
    on_all_cores(work, [part for part in in_order if alone.isdisjoint(part)], engine)
    for part in (part for part in in_order if not alone.isdisjoint(part)):
        work(part)


def _multiply_adds(planned: Sequence[PlannedTraining]) -> float:
    return sum(each.cost.multiply_adds for each in planned)


def _trained(planned: Sequence[T], train: Callable[[list[T]], Sequence[R]]) -> dict[T, R]:
    """Those that do not diverge."""
    return _surviving(lambda left: dict(zip(left, train(left), strict=True)), planned) or {}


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
            problem = problems[best.problem]
            return list(problem.score({**best.row, **problem.chosen, **values}, sound[best], routing))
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
