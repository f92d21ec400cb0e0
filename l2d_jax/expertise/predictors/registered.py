"""Makes a user's function into an expertise predictor."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Expertise, OneAtATime, PredictorJob
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.registration import UserFunction, with_settings

_CASE_INPUTS = ("features", "log_probs", "labels")
_VIEWS = {"weak_views": "weak", "strong_views": "strong"}
_FIT_INPUTS = (*_CASE_INPUTS, "correct", *(f"pool_{name}" for name in _CASE_INPUTS), *_VIEWS, "seed")


@dataclasses.dataclass(frozen=True)
class _Registered(OneAtATime):
    function: ClassVar[UserFunction]
    runs_alone: ClassVar[bool] = True

    def fit_one(self, job: PredictorJob) -> Expertise:
        pool = job.pool
        require(
            set(self.views) <= pool.views.keys(),
            f"With views.source=fresh there are no cached views for {self.function.role}. Choose another.",
        )
        cases = pool.cases.without_images()
        inputs = {
            **_inputs(cases.at(job.rows)),
            **{f"pool_{name}": array for name, array in _inputs(cases).items()},
            **{name: pool.views.get(view) for name, view in _VIEWS.items()},
            "correct": np.asarray(job.correct, bool),
            "seed": job.seed,
        }
        predict = UserFunction.of(
            f"the result of {self.function.role}", self.function(inputs, self), _CASE_INPUTS
        )

        def expertise(cases: Cases) -> np.ndarray:
            p_correct = predict(_inputs(cases))
            predict.require_shape(p_correct, "probabilities", "[case]", cases.log_probs.shape[:1])
            predict.require_probabilities(np.asarray(p_correct))
            return np.asarray(p_correct, float)

        return expertise


def _inputs(cases: Cases) -> dict[str, Any]:
    return jax.device_get({"features": cases.features, "log_probs": cases.log_probs, "labels": cases.labels})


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
    function = UserFunction.of(f"the predictor {name}", fit, _FIT_INPUTS)
    views = tuple(view for wanted, view in _VIEWS.items() if wanted in function.inputs)
    predictor = with_settings(
        _Registered, function.role, function.settings, function=function, views=views, calibrated=calibrated
    )
    PREDICTORS.add(name, dataclasses.dataclass(frozen=True)(predictor)())
