"""The second step: from a few of an expert's answers to where they are right, and artificial answers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from l2d_jax.core.arguments import ArrayError
from l2d_jax.core.artificial import label_or_other_class
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.encoded import Encoded
from l2d_jax.embedding.fresh import FreshViews
from l2d_jax.embedding.step import Embedding
from l2d_jax.embedding.views import ViewSettings
from l2d_jax.errors import look_up, require
from l2d_jax.expertise.predictor import (
    Expertise,
    JointPredictor,
    Pool,
    Predictor,
    PredictorJob,
    as_probabilities,
)
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.expertise.selection import asked_cases
from l2d_jax.io.arrays import UNKNOWN, read_labels
from l2d_jax.notices import some
from l2d_jax.randomness import generator
from l2d_jax.settings import checked_settings
from l2d_jax.training.engine import Engine
from l2d_jax.training.monitor import with_progress


def pool_of(
    cases: Cases, encoded: Encoded, embedding: Embedding | None, views: Sequence[str], settings: ViewSettings
) -> Pool:
    """These cases, which are the first of the `encoded` ones, with such views of them."""
    count = settings.count(len(cases.labels))

    def embedded(features: np.ndarray) -> np.ndarray:
        return embedding.model(features).features if embedding else features

    if settings.source == "fresh" and encoded.encoder:
        model = embedding.model if embedding else None
        return Pool(cases, {}, FreshViews.of(encoded.encoder, encoded.inputs, model), count)
    drawn = {view: np.stack(list(map(embedded, encoded.views(view, count, settings)))) for view in views}
    return Pool(cases, drawn, None, count)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TrainedExpertise:
    """What `train_expertise` returns. Its arrays are [case], or [case, expert] if the answers were."""

    embedding: Embedding
    predictor: Predictor
    experts: dict[int, Expertise]  # by their numbers, from which their artificial answers are drawn
    seed: int
    is_panel: bool = True

    def __repr__(self) -> str:
        return f"TrainedExpertise({type(self.predictor).__name__}, {len(self.experts)} experts)"

    def __call__(self, inputs: Any, labels: Any = None) -> np.ndarray:
        """The chance that the expert is right on each case. Some predictors do better given the `labels`."""
        encoded = self.embedding.encode(inputs)
        if labels is not None:
            labels = read_labels(labels, encoded.inputs, self.embedding.known.classes)
        cases = self.embedding.cases(encoded, labels)
        return self._shaped([as_probabilities(each, each(cases)) for each in self.experts.values()])

    def artificial_answers(self, inputs: Any, labels: Any, answers: Any) -> np.ndarray:
        """The `answers`, with an artificial one in place of each -1 (Equation 4)."""
        encoded, labels, real, experts = self.embedding.read(inputs, labels, answers)
        if experts != len(self.experts):
            raise ArrayError(f"answers must be of {len(self.experts)} experts, but is of {experts}.")
        cases = self.embedding.cases(encoded, labels)
        filled = np.stack([self.drawn(cases, expert)[0] for expert in range(experts)])
        filled[real.expert, real.case] = real.answer
        return self._shaped(list(filled))

    def drawn(self, cases: Cases, expert: int) -> tuple[np.ndarray, np.ndarray]:
        """One expert's artificial answer to each case, and its chance of being right."""
        p_correct, random = self.experts[expert](cases).astype(float), generator("wrong", self.seed, expert)
        # Drawn, where that is possible, so that an expert who is right 70% of the time stays so.
        correct = random.random(len(p_correct)) < p_correct if self.predictor.calibrated else p_correct
        offsets = random.integers(1, cases.classes, len(correct))
        return label_or_other_class(offsets, correct, cases.labels, cases.classes), p_correct

    def _shaped(self, by_expert: list[np.ndarray]) -> np.ndarray:
        return np.stack(by_expert, axis=1) if self.is_panel else by_expert[0]


@dataclasses.dataclass(frozen=True)
class ExpertiseSettings:
    predictor: Mapping[str, Predictor]  # the one in use, by its name
    views: ViewSettings = ViewSettings()
    engine: Engine = Engine()


def fit_experts(
    embedding: Embedding,
    encoded: Encoded,
    labels: np.ndarray,
    reviews: Reviews,
    chosen: Sequence[int],
    settings: ExpertiseSettings,
    seed: int,
) -> TrainedExpertise:
    """The `chosen` experts of one log. A predictor that can do so borrows from all the others too."""
    [(name, predictor)] = settings.predictor.items()
    pool = pool_of(embedding.cases(encoded, labels), encoded, embedding, predictor.views, settings.views)
    if isinstance(predictor, JointPredictor):
        everyone = predictor.fit_jointly(pool, reviews, int(reviews.expert.max()) + 1)
        return TrainedExpertise(embedding, predictor, {expert: everyone[expert] for expert in chosen}, seed)
    jobs = []
    for expert in chosen:
        own, answers = reviews.at(reviews.expert == expert), np.full(len(labels), UNKNOWN)
        answers[own.case] = own.answer
        rows = asked_cases(seed, labels, answers != UNKNOWN)
        correct = answers[rows] == labels[rows]
        jobs.append(PredictorJob(name, f"expert={expert}", seed, predictor, pool, rows, correct))
    expertises = predictor.fit(jobs, with_progress(settings.engine))
    return TrainedExpertise(embedding, predictor, dict(zip(chosen, expertises, strict=True)), seed)


def train_expertise(
    embedding: Embedding,
    inputs: Any,
    labels: Any,
    answers: Any,
    *,
    predictor: str = "bayes",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
) -> TrainedExpertise:
    """Learns where an expert is right, from a few answers and the many cases that have none.

    Args:
      embedding: from `train_embedding`.
      inputs: like those of the embedding.
      labels: [case], the true classes.
      answers: [case] or [case, expert], the class that the expert gave, or -1 where it is unknown.
      predictor: any of the limited-expert study's, such as the paper's embedding_fixmatch.
      seed: of the first weights, the minibatches and the artificial answers.
      settings: by their paths in a config, under `predictor.NAME`, `views` and `engine`.

    Returns:
      An expertise. `expertise(inputs)` is the chance that the expert is right on each case, and
      `expertise.artificial_answers(inputs, labels, answers)` fills in the answers that are unknown.
    """
    defaults = ExpertiseSettings({predictor: look_up(PREDICTORS, predictor, "predictor")})
    chosen = checked_settings(defaults, settings or {}, "train_expertise", seed)
    encoded, labels, reviews, experts = embedding.read(inputs, labels, answers)
    silent = np.setdiff1d(range(experts), reviews.expert)
    require(not len(silent), f"answers has only -1 for the expert {some(silent)}. Leave that column out.")
    fitted = fit_experts(embedding, encoded, labels, reviews, range(experts), chosen, seed)
    return dataclasses.replace(fitted, is_panel=np.ndim(answers) == 2)
