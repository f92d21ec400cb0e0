"""The choices along the path from a classifier to margins. The studies and `fit` differ only in these."""

import dataclasses
from typing import Literal

from l2d_jax.core.problem import KnownExperts
from l2d_jax.errors import require
from l2d_jax.routing.threshold import Routing
from l2d_jax.settings import static


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """Attributes:
    calibration: of the classifier: one "temperature", or a "matrix" with a kernel model of the features.
    context: what an expert's skill is read from: the context that is "given" by a study's protocol, or "all"
      of their real answers, those to validation cases included once these have served for tuning.
    criterion: by which the best candidate is chosen on validation cases.
    margins: the method's "scores" as they are, or after an "isotonic" map to the expected gain in accuracy.
    block_size: the cases that are scored in one call, or 0 for all. It changes no result beyond rounding.
    caution: on the thinnest logs, `bayes` lowers an expert's logit by so many posterior variances.
    """

    calibration: Literal["temperature", "matrix"] = "temperature"
    context: Literal["given", "all"] = "given"
    criterion: Literal["accuracy", "aursac"] = "accuracy"
    margins: Literal["scores", "isotonic"] = "scores"
    block_size: int = static(0, 0)
    caution: float = static(0.0, 0.0)

    def visible(self, experts: KnownExperts) -> KnownExperts:
        """As a method gets them."""
        return experts if self.context == "given" else experts.replace(context=None)


def require_costs_apply(routing: Routing, pipeline: Pipeline) -> None:
    require(
        routing.threshold == "fitted" or pipeline.margins == "isotonic" or not routing.cost,
        "routing.cost needs routing.threshold=fitted or pipeline.margins=isotonic: most scores are "
        "not on the scale of a cost.",
    )
    routing.shares("capacities")
    require(
        pipeline.margins == "isotonic" or not routing.shares("fees").any(),
        "routing.fees needs pipeline.margins=isotonic: most scores are not on the scale of a fee.",
    )


# What `l2d fit` ships.
FOR_A_LOG = Pipeline(
    calibration="matrix", context="all", criterion="aursac", margins="isotonic", block_size=256, caution=1.5
)
