"""The expertise predictors by name, with their default settings."""

from l2d_jax.expertise.predictor import Predictor
from l2d_jax.expertise.predictors.baselines import AlwaysCorrect, ClassRate, ConstantRate, EmbeddingSVM
from l2d_jax.expertise.predictors.bayes import BayesPredictor
from l2d_jax.expertise.predictors.plain import CoMatch, FixMatch
from l2d_jax.expertise.predictors.ssl import EmbeddingCoMatch, EmbeddingFixMatch, EmbeddingNN
from l2d_jax.registration import Registry

COMPLETE = "complete"  # no predictor: the upper bound, with a real answer to every case
NO_PREDICTOR = "none"  # missing answers stay missing

_BUILT_IN: dict[str, Predictor] = {
    "embedding_fixmatch": EmbeddingFixMatch(),
    "embedding_comatch": EmbeddingCoMatch(),
    "embedding_nn": EmbeddingNN(),
    "embedding_svm": EmbeddingSVM(),
    "class_rate": ClassRate(),
    "constant_rate": ConstantRate(),
    "always_correct": AlwaysCorrect(),
    "bayes": BayesPredictor(),
    "fixmatch": FixMatch(),
    "comatch": CoMatch(),
}
PREDICTORS = Registry("predictor", _BUILT_IN, reserved=f"{COMPLETE}|{NO_PREDICTOR}")
ON_IMAGES = ("fixmatch", "comatch")  # far slower than the others
