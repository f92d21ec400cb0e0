"""The one path from known cases and experts to a router: fit every candidate, then choose on validation."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from l2d_jax.backend.compiling import make_room
from l2d_jax.core.arrays import Replaceable, in_groups
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import HeldOut, KnownCases, KnownExperts
from l2d_jax.deferral.contexts import Contexts, with_covariates_as_features
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import AnyMethod, Method, Panel, SparseMethod, Training
from l2d_jax.deferral.over_backbone import fit_over_backbones
from l2d_jax.deferral.panel import build_panel, only_training_reviews
from l2d_jax.deferral.router import Router
from l2d_jax.deferral.settings import Pipeline
from l2d_jax.deferral.validation import ScoredPairs
from l2d_jax.errors import require
from l2d_jax.io.limits import within_limit
from l2d_jax.routing.threshold import Routing
from l2d_jax.training.cores import until_stopped
from l2d_jax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class DeferralJob(Replaceable):
    """One setting of a method, for one panel of experts.

    Attributes:
      stage, name: of its checkpoint. The stage ends in the method's name.
      learns_answers: whether the router is to weigh answers too, where the method can.
    """

    stage: str
    name: str
    seed: int
    method: AnyMethod
    training: Training
    pipeline: Pipeline
    known: KnownCases
    experts: KnownExperts
    learns_answers: bool = False

    @property
    def method_name(self) -> str:
        return self.stage.rpartition("/")[2]

    @functools.cached_property
    def held_out(self) -> HeldOut:
        return self.experts.validation or self.known.split(self.experts.reviews)[1]


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A job's result. It routes the validation cases once, and only if something depends on them.

    Attributes:
      held_back: validation answers that sharpen the experts' contexts, once they have served for tuning.
    """

    job: DeferralJob
    trained: Router
    held_back: KnownExperts | None = None

    @functools.cached_property
    def validated(self) -> ScoredPairs:
        return ScoredPairs.of(self.trained, self.job.held_out)

    @functools.cached_property
    def router(self) -> Router:
        return self.trained.updated(self.job.known.cases, self.held_back) if self.held_back else self.trained

    def score(self, routing: Routing) -> float:
        if self.job.pipeline.criterion == "accuracy":
            return (
                self.validated.routed(routing, self.validated.threshold(routing)).net_correct(routing).mean()
            )
        return self.validated.ranked(routing).curve().aursac


def train_routers(jobs: Sequence[DeferralJob], trainer: Trainer) -> list[Candidate]:
    """Jobs of one method train together, as far as they can share a program."""

    def train(group: list[DeferralJob]) -> list[Candidate]:
        visible = functools.cache(group[0].pipeline.visible)
        group = [job.replace(experts=visible(job.experts)) for job in group]
        is_sparse = isinstance(group[0].method, SparseMethod)
        return list(_fit_on_reviews(group) if is_sparse else _fit_on_panels(group, trainer))

    make_room()
    return in_groups(
        jobs, lambda job: (job.method_name, job.pipeline, bool(job.training.backbone.name)), train
    )


def choose(rivals: Sequence[Candidate], routing: Routing = Routing()) -> int:
    """The position of the candidate that is best on validation cases. A tie goes to the first."""
    if all(rival.trained is rivals[0].trained for rival in rivals):
        return 0
    return int(np.argmax([rival.score(routing) for rival in rivals]))


def _fit_on_reviews(jobs: list[DeferralJob]) -> Iterator[Candidate]:
    """It takes no gradient step, so jobs that differ only in their training are one."""

    routers: dict[tuple[object, ...], Router] = {}
    for job in until_stopped(jobs):
        if (key := (job.method, job.known, job.experts, job.learns_answers)) not in routers:
            fit = cast(SparseMethod, job.method).fit_reviews
            routers[key] = fit(job.known, job.experts, job.pipeline.caution, job.learns_answers)
        yield Candidate(job, routers[key])


def _fit_on_panels(jobs: list[DeferralJob], trainer: Trainer) -> Iterator[Candidate]:
    first, method, pipeline = jobs[0], cast(Method, jobs[0].method), jobs[0].pipeline

    @functools.cache
    def training_cases(known: KnownCases) -> Cases:
        return with_covariates_as_features(known.cases.at(_as_slice(known.is_training)))

    @functools.cache
    def panel(known: KnownCases, experts: KnownExperts, seed: int) -> Panel:
        _require_panel_fits(first.method_name, known, experts)
        return build_panel(method, known, experts, seed)

    @functools.cache
    def contexts(known: KnownCases, experts: KnownExperts) -> Contexts | None:
        return (
            Contexts.of(method, known.cases, only_training_reviews(experts, known)) if method.adapts else None
        )

    def on_panel(job: DeferralJob) -> MethodJob:
        data = training_cases(job.known), panel(job.known, job.experts, job.seed)
        return MethodJob(job.stage, job.name, job.seed, cast(Method, job.method), job.training, *data)

    fit = fit_over_backbones if first.training.backbone.name else fit_methods
    for job, router in zip(jobs, fit(list(map(on_panel, jobs)), trainer), strict=True):
        router = router.replace(contexts=contexts(job.known, job.experts), block_size=pipeline.block_size)
        if pipeline.margins == "isotonic":
            router = router.calibrated(job.held_out)
        reviews, held_back = job.experts.reviews, None
        if method.adapts and not job.experts.context:
            held_back = KnownExperts(job.experts.count, reviews.at(job.known.is_validation[reviews.case]))
        yield Candidate(job, router, held_back)


def _require_panel_fits(method_name: str, known: KnownCases, experts: KnownExperts) -> None:
    if not experts.training:  # a study has made its panel dense already
        remedy = f"{method_name} holds every pair in memory. Use --method=bayes."
        within_limit(experts.count * len(known.is_validation), "reviewers times cases", "The log", remedy)
    in_validation = known.is_validation[experts.reviews.case]
    require(
        (experts.training or not in_validation.all()) and (experts.validation or in_validation.any()),
        f"{method_name} needs reviews among both the training and the validation cases.",
    )


def _as_slice(mask: np.ndarray) -> np.ndarray | slice:
    """Where the mask keeps the first so many cases, as a study's does, since a slice copies no images."""
    count = int(mask.sum())
    return slice(count) if mask[:count].all() else mask
