"""The expertise predictors by name, with their default settings."""

from collections.abc import Callable
from typing import Any

from l2d_jax.expertise.predictor import Predictor
from l2d_jax.expertise.predictors.baselines import AlwaysCorrect, ClassRate, ConstantRate, EmbeddingSVM
from l2d_jax.expertise.predictors.bayes import BayesPredictor
from l2d_jax.expertise.predictors.plain import CoMatch, FixMatch
from l2d_jax.expertise.predictors.registered import predictor_for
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


def register_predictor(name: str, fit: Callable[..., Any], *, calibrated: bool = False) -> None:
    """Makes a function an expertise predictor for the studies and `impute`. Registering again replaces it.

    Args:
      name: letters, digits and underscores, and not the name of a built-in predictor.
      fit: learns from one expert's answered cases, and returns a function that gives the chance [case] that
        they are right on other cases. Both take the inputs that their parameters name, such as `features`
        and, for `fit`, `correct`. docs/extending.md lists them. The other parameters of `fit` become
        settings, where their defaults are numbers, booleans or strings.
      calibrated: whether those chances are meant as such. If not, they give hard answers unless a study
        asks for soft ones.
    """
    PREDICTORS.add(name, predictor_for(name, fit, calibrated))
