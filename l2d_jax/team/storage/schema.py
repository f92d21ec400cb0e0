"""The fields of `model.json`, which docs/formats.md describes, and their conversion to the runtime classes.

The names here, and their order, are the stored format. The runtime classes are free to change: where one
calls a field something else, its record says so in `renamed`, and where it is built differently, its record
overrides `of` and `restored`.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, cast

import numpy as np
import pydantic

from l2d_jax.bayes.answer_router import AnswerRouter
from l2d_jax.bayes.answers import AnswerModel
from l2d_jax.bayes.effects import Effects
from l2d_jax.bayes.router import SkillRouter
from l2d_jax.bayes.skill import ExpertEffects, Population
from l2d_jax.bayes.variational import Gaussian
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Assessments, Reviews
from l2d_jax.deferral.contexts import Contexts
from l2d_jax.deferral.method import Method, Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.router import Router
from l2d_jax.deferral.settings import FOR_A_LOG
from l2d_jax.deferral.trained import TrainedRouter
from l2d_jax.embedding.classifier import InputScaling, MatrixClassifier
from l2d_jax.embedding.kernel import KernelBasis
from l2d_jax.embedding.ridge import Correction
from l2d_jax.errors import look_up
from l2d_jax.routing.calibration import MarginMap
from l2d_jax.settings import flatten, override
from l2d_jax.team.classifier_record import ClassifierRecord
from l2d_jax.team.covariates import Covariate
from l2d_jax.team.image_features import ImageFeatures
from l2d_jax.team.input_sample import InputSample
from l2d_jax.team.model import History, Model
from l2d_jax.team.preprocessor import Preprocessor
from l2d_jax.team.text_features import TextFeatures
from l2d_jax.team.weak_reviewers import SkillBound


def _as_array(value: Any) -> np.ndarray:
    if not hasattr(value, "__array__"):
        raise ValueError(f"expected an array, not {type(value).__name__}")
    return np.asarray(value)


def _as_tree(value: Any) -> Any:
    """No class may pass, since the names of its fields would become part of the format unnoticed."""
    if isinstance(value, Mapping):
        return {key: _as_tree(item) for key, item in value.items()}
    return None if value is None else _as_array(value)


Array = Annotated[Any, pydantic.AfterValidator(_as_array)]
Tree = Annotated[Any, pydantic.AfterValidator(_as_tree)]  # arrays in nested dicts, as Flax keeps them
ByEffect = dict[Literal["all", "class", "expert", "expert_class", "case", "group"], Array]
Settings = dict[str, bool | int | float | str]  # by dotted path


class Record(pydantic.BaseModel):
    """One JSON object of the stored model."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)

    runtime_class: ClassVar[type]
    renamed: ClassVar[Mapping[str, str]] = {}  # the runtime class's attribute, by the stored name

    @classmethod
    def of(cls, value: Any) -> dict[str, Any]:
        """The stored fields of a runtime object. Those that are records are converted in their turn."""
        return {name: getattr(value, cls.renamed.get(name, name)) for name in cls.model_fields}

    def restored(self) -> Any:
        """The runtime object."""
        return self.runtime_class(**{self.renamed.get(name, name): _restored(value) for name, value in self})

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_runtime_class(cls, value: Any) -> Any:
        return cls.of(value) if isinstance(value, cls.runtime_class) else value


def _restored(value: Any) -> Any:
    if isinstance(value, tuple) and value and isinstance(value[0], Record):
        return tuple(record.restored() for record in value)
    return value.restored() if isinstance(value, Record) else value


class StoredImageFeatures(Record):
    runtime_class = ImageFeatures

    encoder: str
    size: int
    fingerprint: str
    scale: tuple[float, float] | None
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    probe: Array | None


class StoredCovariate(Record):
    runtime_class = Covariate

    name: str
    levels: tuple[str, ...]
    mean: float
    scale: float
    marks_gaps: bool
    pools_rare: bool


class StoredTextFeatures(Record):
    runtime_class = TextFeatures

    column: str
    encoder: str
    fingerprint: str
    as_saved: bool


class StoredPreprocessor(Record):
    runtime_class = Preprocessor

    classes: tuple[str, ...]
    probability_columns: tuple[str, ...] | None
    feature_count: int | None
    feature_columns: tuple[str, ...] | None
    images: StoredImageFeatures | None
    covariates: tuple[StoredCovariate, ...]
    text: StoredTextFeatures | None
    case_columns: tuple[StoredCovariate, ...]


class StoredEmbedding(Record):
    runtime_class = InputScaling

    floor: float
    mean: Array
    scale: Array


class StoredCorrection(Record):
    runtime_class = Correction

    scale: float
    weights: Array
    bias: Array


class StoredKernelBasis(Record):
    runtime_class = KernelBasis

    points: Array
    precision: Array
    centre: Array
    projection: Array
    variance: Array


class StoredClassifier(Record):
    runtime_class = MatrixClassifier
    renamed: ClassVar = {"embedding": "scaling"}

    embedding: StoredEmbedding
    recalibration: StoredCorrection | None
    kernel: StoredKernelBasis | None
    from_features: StoredCorrection | None
    is_learnt: Array | None


class StoredGaussian(Record):
    runtime_class = Gaussian

    mean: ByEffect | Array
    variance: ByEffect | Array


class StoredEffects(Record):
    runtime_class = Effects

    everywhere: StoredKernelBasis
    within_class: StoredKernelBasis
    signal_mean: Array
    signal_scale: Array


class StoredPopulation(Record):
    runtime_class = Population
    renamed: ClassVar = {"typical": "typical_logit"}

    effects: StoredEffects
    shared: StoredGaussian
    variance: ByEffect
    typical: StoredGaussian
    bonus: Array


class StoredExperts(Record):
    runtime_class = ExpertEffects

    weights: StoredGaussian
    speciality: Array


class StoredAnswerModel(Record):
    runtime_class = AnswerModel

    confusion: Array
    lure: Array
    concordance: Array
    difficulty: Array
    temperature: float


class StoredBayesRouter(Record):
    runtime_class = SkillRouter

    population: StoredPopulation
    own: StoredExperts
    answers: StoredAnswerModel | None
    caution: float

    @classmethod
    def of(cls, value: SkillRouter) -> dict[str, Any]:
        answers = getattr(value, "answers", None)
        return {
            "population": value.population,
            "own": value.experts,
            "answers": answers,
            "caution": value.caution,
        }

    def restored(self) -> Router:
        skill = self.population.restored(), self.own.restored(), self.caution
        return AnswerRouter(*skill, self.answers.restored()) if self.answers else SkillRouter(*skill)


class StoredCases(Record):
    runtime_class = Cases

    features: Array
    log_probs: Array
    labels: Array
    covariates: None  # they are among the features
    images: None


class StoredReviews(Record):
    runtime_class = Reviews

    case: Array
    expert: Array
    answer: Array
    time: Array | None
    weight: Array | None


class StoredAssessments(Record):
    runtime_class = Assessments

    accuracy: Array
    weight: Array


class StoredContexts(Record):
    runtime_class = Contexts

    cases: StoredCases
    reviews: StoredReviews
    claims: StoredAssessments

    @classmethod
    def of(cls, value: Contexts) -> dict[str, Any]:
        return {"cases": value.cases, "reviews": value.reviews, "claims": value.assessments}

    def restored(self) -> Contexts:
        experts = len(self.claims.weight)
        return Contexts(self.cases.restored(), self.reviews.restored(), experts, self.claims.restored())


class StoredTrainedRouter(Record):
    runtime_class = TrainedRouter

    method: str
    settings: Settings
    training: Settings
    params: Tree
    state: Tree
    contexts: StoredContexts | None
    scores: Array
    gains: Array

    @classmethod
    def of(cls, value: TrainedRouter) -> dict[str, Any]:
        assert value.margin_map is not None
        return {
            "method": value.name.split()[0],  # with which the name of its run begins
            "settings": flatten(value.method),
            "training": flatten(value.training),
            "params": value.params,
            "state": value.state,
            "contexts": value.contexts,
            "scores": value.margin_map.scores,
            "gains": value.margin_map.gains,
        }

    def restored(self) -> Router:
        return self.router() if self.method in METHODS else cast(Router, _NotYetRegistered(self))

    def router(self) -> TrainedRouter:
        method = cast(Method, override(look_up(METHODS, self.method, "method"), self.settings))
        trained = self.method, method, override(Training(), self.training), self.params, self.state
        margin_map = MarginMap(self.scores, self.gains)
        return TrainedRouter(*trained, _restored(self.contexts), margin_map, FOR_A_LOG.block_size)


class _NotYetRegistered:
    """A model of a user's method opens without that method, which is looked up when it is needed."""

    def __init__(self, record: StoredTrainedRouter) -> None:
        self.record = record

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as when it is copied
            raise AttributeError(name)
        return getattr(self.record.router(), name)


class StoredHistory(Record):
    runtime_class = History

    ids: tuple[str, ...]
    labels: Array
    reviews: StoredReviews
    assessed: Array
    p_label: Array | None
    is_inferred: Array | None
    groups: Array | None
    is_circular: bool


class StoredInputSample(Record):
    runtime_class = InputSample

    id_hashes: Array
    top_class: Array
    confidence: Array
    is_whole_queue: bool


class StoredClassifierRecord(Record):
    runtime_class = ClassifierRecord

    right: int
    seen: int
    temperature: float


class StoredSkillBound(Record):
    runtime_class = SkillBound

    model_accuracy: float
    has_niche: Array


class StoredModel(Record):
    runtime_class = Model
    renamed: ClassVar = {"intake": "preprocessor"}

    method: str
    experts: tuple[str, ...]
    intake: StoredPreprocessor
    classifier: StoredClassifier
    router: StoredBayesRouter | StoredTrainedRouter
    history: StoredHistory
    confidence_cut: float
    best_reviewer_cut: float
    input_sample: StoredInputSample | None
    classifier_record: StoredClassifierRecord | None
    skill_bound: StoredSkillBound | None
    teaching: float
    copies: tuple[str, ...]

    @classmethod
    def of(cls, value: Model) -> dict[str, Any]:
        router = value.router
        return super().of(value) | {
            "router": router.record if isinstance(router, _NotYetRegistered) else router
        }
