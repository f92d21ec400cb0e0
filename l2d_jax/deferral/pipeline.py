"""The one path from known cases and experts to a router: fit every candidate, then choose on validation."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.deferral.contexts import Contexts, with_covariates_as_features
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import Panel, Training
from l2d_jax.deferral.over_backbone import fit_over_backbones
from l2d_jax.deferral.panel import build_panel, only_training_reviews
from l2d_jax.deferral.panel_scorer import PanelScorer
from l2d_jax.deferral.problem import HeldOut, KnownCases, KnownExperts, Outcomes
from l2d_jax.deferral.router import AnyMethod, PairScores, Router, Scorer, SparseMethod
from l2d_jax.deferral.settings import Pipeline
from l2d_jax.deferral.validation import Routed
from l2d_jax.errors import require
from l2d_jax.io.limits import within_limit
from l2d_jax.routing.calibration import MarginMap
from l2d_jax.routing.threshold import Routing
from l2d_jax.training.trainer import Trainer


class Candidate(NamedTuple):
    """One setting of a method, for one panel of experts."""

    name: str  # of its run, and so of its checkpoint
    method: AnyMethod
    training: Training
    experts: KnownExperts


@dataclasses.dataclass(frozen=True)
class FittedCandidate:
    """It scores the validation cases once, and only if something depends on them."""

    pipeline: Pipeline
    known: KnownCases
    experts: KnownExperts
    method: AnyMethod
    scorer: Scorer

    @functools.cached_property
    def validated(self) -> Routed:
        """The validation cases, routed by their margins."""
        cases, outcomes = self._held_out
        return Routed.of(self._calibrated.as_margins(self._scored, cases, outcomes.case), self._held_out)

    @functools.cached_property
    def router(self) -> Router:
        has_contexts = self.method.adapts and not isinstance(self.method, SparseMethod)
        if self.experts.context or not has_contexts:
            return self._calibrated
        # The validation answers have done their work, and can now sharpen the experts' contexts.
        reviews = self.experts.reviews
        added = KnownExperts(self.experts.count, reviews.at(self.known.is_validation[reviews.case]))
        return self._calibrated.updated(self.known.cases, added)

    def validation_score(self, routing: Routing) -> float:
        if self.pipeline.criterion == "accuracy":
            return self.validated.net_accuracy(routing)
        return Routed.of(self._scored, self._held_out).curve.aursac

    @functools.cached_property
    def _held_out(self) -> HeldOut:
        if self.experts.validation:
            return self.experts.validation
        cases = self.known.cases.at(self.known.is_validation)
        reviews = self.experts.reviews.of_cases(self.known.is_validation)
        return HeldOut(cases, Outcomes.of_reviews(reviews, cases.labels))

    @functools.cached_property
    def _scored(self) -> PairScores:
        cases, outcomes = self._held_out
        return self.scorer.score(cases, outcomes.case, outcomes.expert)

    @functools.cached_property
    def _calibrated(self) -> Router:
        if self.pipeline.margins == "scores" or isinstance(self.method, SparseMethod):
            return Router(self.scorer)
        (cases, outcomes), (prediction, scores) = self._held_out, self._scored
        # The model's calibrated probability is far less noisy than whether it was right on these few cases.
        p_model = np.exp(np.asarray(cases.log_probs)[outcomes.case, prediction])
        return Router(self.scorer, MarginMap.fit(scores, outcomes.correct - p_model))


def fit_candidates(
    pipeline: Pipeline,
    method_name: str,
    candidates: Sequence[Candidate],
    known: KnownCases,
    seed: int,
    trainer: Trainer,
    stage: str,
) -> list[FittedCandidate]:
    """Fits settings of one method. Those that can share a compiled program train together."""
    # By identity, so that the candidates for one panel share the work on it.
    visible = {id(candidate.experts): _visible(pipeline, candidate.experts) for candidate in candidates}
    candidates = [candidate._replace(experts=visible[id(candidate.experts)]) for candidate in candidates]
    if isinstance(candidates[0].method, SparseMethod):
        scorers = _fit_on_reviews(candidates, known, pipeline.caution)
    else:
        for experts in visible.values():
            _require_panel_fits(method_name, known, experts)
        scorers = _fit_on_panels(pipeline, candidates, known, seed, trainer, stage)
    return [
        FittedCandidate(pipeline, known, candidate.experts, candidate.method, scorer)
        for candidate, scorer in zip(candidates, scorers, strict=True)
    ]


def choose(rivals: Sequence[FittedCandidate], routing: Routing = Routing()) -> int:
    """The position of the candidate that is best on validation cases. A tie goes to the first."""
    if all(rival.scorer is rivals[0].scorer for rival in rivals):
        return 0
    return int(np.argmax([rival.validation_score(routing) for rival in rivals]))


def for_unseen_experts(pipeline: Pipeline, router: Router, cases: Cases, experts: KnownExperts) -> Router:
    """The router of a method that adapts, for experts that it never trained with. Nothing is trained."""
    scorer = router.scorer.for_other_experts(cases, _visible(pipeline, experts))
    return dataclasses.replace(router, scorer=scorer)


def _visible(pipeline: Pipeline, experts: KnownExperts) -> KnownExperts:
    return experts if pipeline.context == "given" else dataclasses.replace(experts, context=None)


def _require_panel_fits(method_name: str, known: KnownCases, experts: KnownExperts) -> None:
    if not experts.training:  # a study has made its panel dense already
        remedy = f"{method_name} holds every pair in memory. Use --method=bayes."
        within_limit(experts.count * len(known.is_validation), "reviewers times cases", "The log", remedy)
    in_validation = known.is_validation[experts.reviews.case]
    require(
        (experts.training or not in_validation.all()) and (experts.validation or in_validation.any()),
        f"{method_name} needs reviews among both the training and the validation cases.",
    )


def _fit_on_reviews(candidates: Sequence[Candidate], known: KnownCases, caution: float) -> list[Scorer]:
    """It takes no gradient step, so candidates that differ only in their training are one."""
    scorers: dict[tuple[int, AnyMethod], Scorer] = {}
    for _, method, _, experts in candidates:
        if (id(experts), method) in scorers:
            continue
        assert isinstance(method, SparseMethod)
        scorer = method.fit_reviews(
            known.cases, experts.context_reviews, experts.count, known.groups, caution
        )
        if experts.context:  # as any method that adapts, it reads an expert from that context alone
            scorer = scorer.for_other_experts(known.cases, experts)
        elif experts.assessments is not None:
            no_reviews = experts.reviews.at(slice(0))
            scorer = scorer.updated(known.cases, dataclasses.replace(experts, reviews=no_reviews))
        scorers[id(experts), method] = scorer
    return [scorers[id(candidate.experts), candidate.method] for candidate in candidates]


def _fit_on_panels(
    pipeline: Pipeline,
    candidates: Sequence[Candidate],
    known: KnownCases,
    seed: int,
    trainer: Trainer,
    stage: str,
) -> list[Scorer]:
    panels: dict[int, Panel] = {}
    contexts: dict[int, Contexts] = {}
    jobs = []
    for name, method, training, experts in candidates:
        assert not isinstance(method, SparseMethod)
        if id(experts) not in panels:
            panels[id(experts)] = build_panel(method, known, experts, seed)
            if method.adapts:
                contexts[id(experts)] = Contexts.of(
                    method, known.cases, only_training_reviews(experts, known)
                )
        jobs.append(MethodJob(name, seed, method, training, panels[id(experts)]))
    cases = with_covariates_as_features(known.cases.at(_as_slice(known.is_training)))
    fit = fit_over_backbones if jobs[0].training.backbone.name else fit_methods
    trained = fit(jobs, cases, trainer, stage)
    return [
        PanelScorer(fitted, contexts.get(id(candidate.experts)), pipeline.block_size)
        for candidate, fitted in zip(candidates, trained, strict=True)
    ]


def _as_slice(mask: np.ndarray) -> np.ndarray | slice:
    """Where the mask keeps the first so many cases, as a study's does, since a slice copies no images."""
    count = int(mask.sum())
    return slice(count) if mask[:count].all() else mask
