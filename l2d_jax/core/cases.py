"""Cases as the predictors and the deferral methods see them."""

import dataclasses
from typing import Any

import jax

from l2d_jax.core.arrays import Array, Replaceable, take


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Cases(Replaceable):
    """Attributes:
    features: [case, feature], the embedding.
    log_probs: [case, class], from the classifier trained alone.
    labels: [case], or None wherever they must stay hidden.
    covariates: [case, column], standardised, if there are any.
    images: uint8 [case, height, width, channel], for whatever trains on them. They stay on the host.
    """

    features: Array
    log_probs: Array
    labels: Array = None
    covariates: Array = None
    images: Array = None

    @property
    def classes(self) -> int:
        return self.log_probs.shape[-1]

    def at(self, rows: Any) -> "Cases":
        return take(self, rows)

    def on_device(self) -> "Cases":
        """For cases that many runs will score, so that they are copied once."""
        return jax.device_put(self.without_images()).replace(images=self.images)

    def without_images(self) -> "Cases":
        return self.replace(images=None)

    def unlabelled(self) -> "Cases":
        return self.replace(labels=None)
