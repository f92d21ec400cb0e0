"""How the augmented views of the training cases are made."""

import dataclasses
from typing import Literal

import numpy as np

from l2d_jax.randomness import generator
from l2d_jax.settings import static


@dataclasses.dataclass(frozen=True)
class ViewSettings:
    """Attributes:
    source: augment the "images" and encode them once, perturb the "features" by dropout and noise, or
      encode "fresh" views at every step.
    cases: how many training cases get views, and so serve as unlabelled data; 0 for all.
    draws: views of each kind for each case. Training picks among them at every step.
    dropout, noise: for strong views of features. Noise is in deviations of the feature.
    """

    source: Literal["images", "features", "fresh"] = "images"
    cases: int = static(0, 0)
    draws: int = static(1, 1)
    dropout: float = static(0.3, 0.0, 1.0)
    noise: float = static(0.3, 0.0)

    def count(self, training_cases: int) -> int:
        """How many of them get views: the first so many."""
        return min(self.cases or training_cases, training_cases)


def perturb(features: np.ndarray, view: str, draw: int, settings: ViewSettings) -> np.ndarray:
    """A view made from features alone. The weak one has a third of the noise, and no dropout."""
    random = generator("view", view, draw)
    noise = settings.noise * features.std(axis=0) * random.standard_normal(features.shape, np.float32)
    if view == "weak":
        return features + noise / 3
    return np.where(random.random(features.shape) < settings.dropout, features.mean(axis=0), features + noise)
