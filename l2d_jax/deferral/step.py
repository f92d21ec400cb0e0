"""The third step, on arrays: from an embedding and experts' answers to a router."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import HeldOut, KnownCases, KnownExperts
from l2d_jax.core.reviews import Context
from l2d_jax.deferral.candidates import Candidate, DeferralJob, choose, train_routers
from l2d_jax.deferral.method import AnyMethod, Training
from l2d_jax.deferral.methods.adapting import profile
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.router import Router
from l2d_jax.deferral.settings import Pipeline, require_costs_apply
from l2d_jax.deferral.validation import ScoredPairs
from l2d_jax.embedding.classifier import Classifier, fit_classifier
from l2d_jax.embedding.encoded import Encoded
from l2d_jax.embedding.step import Embedding
from l2d_jax.errors import look_up, require
from l2d_jax.io.arrays import read_validation
from l2d_jax.notices import some
from l2d_jax.routing.threshold import Routing
from l2d_jax.settings import check_limits, configured, require_seed, variants
from l2d_jax.training.engine import Engine
from l2d_jax.training.health import despite_divergence
from l2d_jax.training.monitor import with_progress

TUNABLE = ("method.", "deferral.")


@dataclasses.dataclass(frozen=True)
class DeferralSettings:
    method: Mapping[str, AnyMethod]  # the one in use, by its name
    deferral: Training = Training()
    pipeline: Pipeline = Pipeline()
    routing: Routing = Routing()
    engine: Engine = Engine()


def best_candidate(
    settings: DeferralSettings,
    tuned: Mapping[str, tuple[Any, ...]],
    known: KnownCases,
    experts: KnownExperts,
    seed: int,
    learns_answers: bool = False,
) -> Candidate:
    """Trains every combination of the `tuned` settings, and takes the best on the validation cases.

    One that diverges is left out.
    """
    [name], jobs = settings.method, []
    for values, variant in variants(settings, tuned):
        check_limits(variant)
        run = " ".join([name, *(f"{path}={value}" for path, value in values.items())])
        trained = variant.method[name], variant.deferral, variant.pipeline
        jobs.append(DeferralJob(name, run, seed, *trained, known, experts, learns_answers))
    trainer = with_progress(settings.engine)

    def best_of(jobs: list[DeferralJob]) -> Candidate:
        candidates = train_routers(jobs, trainer)
        return candidates[choose(candidates, settings.routing)]

    return despite_divergence(best_of, jobs)


class Routes(NamedTuple):
    """Where each case goes.

    Attributes:
      prediction: [case], the model's class.
      expert: [case], the column of the expert who gets the case, or -1 where the model decides.
      margin: [case], that expert's score, or else the best one, less their fee and the threshold. From 0 on,
        the case is deferred if the budget and the capacities allow.
      scores: [case, expert], the method's: the higher, the more is gained by deferring.
    """

    prediction: np.ndarray
    expert: np.ndarray
    margin: np.ndarray
    scores: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TrainedDeferral:
    """What `train_deferral` returns. Call it on inputs for their `Routes`.

    Attributes:
      threshold: the score from which a case is deferred. It is infinite if none should be, or all.
    """

    embedding: Embedding
    classifier: Classifier
    job: DeferralJob
    router: Router
    experts: int
    routing: Routing
    threshold: float

    def __repr__(self) -> str:
        return f"TrainedDeferral({self.job.name}, {self.experts} experts, threshold={self.threshold:.3g})"

    def __call__(self, inputs: Any) -> Routes:
        cases = self._cases(self.embedding.encode(inputs))
        case, expert = np.divmod(np.arange(len(cases.log_probs) * self.experts), self.experts)
        prediction, scores, _ = self.router.margins(cases, case, expert)
        pairs, deferred = self.routing.choose(case, expert, scores, self.threshold)
        margin = scores[pairs] - self.routing.fees_of(expert[pairs]) - self.threshold
        chosen = np.where(deferred, expert[pairs], -1)
        return Routes(prediction[pairs], chosen, margin, scores.reshape(-1, self.experts))

    def for_experts(self, inputs: Any, labels: Any, answers: Any) -> Self:
        """The router for other experts, of whom only these `answers` are known. Nothing is trained."""
        able = ", ".join(name for name, method in METHODS.items() if method.adapts)
        require(
            self.job.method.adapts, f"{self.job.stage} serves only the experts it trained with. Use {able}."
        )
        encoded, labels, reviews, experts = self.embedding.read(inputs, labels, answers)
        cases = self._cases(encoded, labels)
        router = self.router.for_other_experts(cases, KnownExperts(experts, reviews))
        # They have answered no validation case, so the threshold rests on their profiles.
        context = Context.of_reviews(Cases(None, cases.log_probs, labels), reviews, experts)
        validation = self.job.known.cases.at(self.job.known.is_validation)
        p_correct = np.asarray(profile(context).mean)[:, validation.labels]
        held_out = HeldOut.of_panel(validation, np.ones(p_correct.shape, bool), p_correct)
        threshold = ScoredPairs.of(router, held_out).threshold(self.routing)
        return dataclasses.replace(self, router=router, experts=experts, threshold=threshold)

    def _cases(self, encoded: Encoded, labels: np.ndarray | None = None) -> Cases:
        cases = self.classifier(self.embedding.outputs(encoded), labels)
        return cases.replace(images=encoded.images if self.job.training.backbone.name else None)


def train_deferral(
    embedding: Embedding,
    inputs: Any,
    labels: Any,
    answers: Any,
    *,
    method: str = "bayes",
    seed: int = 0,
    validation: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> TrainedDeferral:
    """Learns which cases to hand to which expert, and fits the threshold on the validation cases.

    Args:
      embedding: from `train_embedding`.
      inputs: like those of the embedding.
      labels: [case], the true classes.
      answers: [case] or [case, expert], real or artificial, with -1 where unknown.
      method: any of the studies', such as softmax or ifd.
      seed: of the first weights and the minibatches.
      validation: [case], true where a case is held out. By default those that the embedding held out, and
        a fifth of any that it has not met: on its training cases it would look too good to defer.
      settings: by their paths in a config, under `method.NAME`, `deferral`, `pipeline`, `routing` and
        `engine`. Of several values under the first two, the best on the validation cases is taken.

    Returns:
      A router. `router(inputs)` has each case's `prediction`, `expert` and `margin`. Where the method adapts,
      `router.for_experts(inputs, labels, answers)` is a router for experts that it never trained with.
    """
    require_seed(seed)
    defaults = DeferralSettings({method: look_up(METHODS, method, "method")})
    chosen, tuned = configured(defaults, settings or {}, "train_deferral", TUNABLE)
    require_costs_apply(chosen.routing, chosen.pipeline)
    encoded, labels, reviews, experts = embedding.read(inputs, labels, answers)
    is_validation = (
        embedding.held_out(encoded.inputs) if validation is None else read_validation(validation, labels)
    )
    require(
        0 < is_validation[reviews.case].mean() < 1,
        "answers is needed for both training and validation cases. Give more, or fill in artificial ones.",
    )
    silent = np.setdiff1d(range(experts), reviews.expert[~is_validation[reviews.case]])
    require(
        chosen.method[method].adapts or not len(silent),
        f"answers has none to a training case for the expert {some(silent)}. Leave that column out.",
    )
    outputs, on_images = embedding.outputs(encoded), bool(chosen.deferral.backbone.name)
    require(encoded.encoder or not on_images, "deferral.backbone needs images as inputs.")
    classifier, cases = fit_classifier(
        chosen.pipeline.calibration, outputs, labels, embedding.known.classes, is_validation
    )
    known = KnownCases(cases.replace(images=encoded.images if on_images else None), is_validation)
    best = best_candidate(chosen, tuned, known, KnownExperts(experts, reviews), seed)
    threshold = best.validated.threshold(chosen.routing)
    return TrainedDeferral(embedding, classifier, best.job, best.router, experts, chosen.routing, threshold)
