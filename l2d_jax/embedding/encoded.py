"""Cases' inputs under a frozen encoder: their features, and those of their augmented views."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from l2d_jax.core.arrays import Array, Replaceable
from l2d_jax.embedding.cache import cached_features
from l2d_jax.embedding.encoder import Encoder
from l2d_jax.embedding.views import ViewSettings, perturb


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded(Replaceable):
    """Nothing is encoded until it is needed, and then once for all seeds.

    Attributes:
      inputs: uint8 images, or without an encoder the features themselves.
      cache: the folder under which features are kept.
    """

    inputs: Array
    encoder: Encoder | None
    cache: Path
    _views: dict[object, list[np.ndarray]] = dataclasses.field(default_factory=dict, init=False)

    @property
    def images(self) -> np.ndarray | None:
        return self.inputs if self.encoder else None

    @functools.cached_property
    def features(self) -> np.ndarray:
        return self._encode(self.inputs) if self.encoder else self.inputs

    def views(self, view: str, count: int, settings: ViewSettings) -> list[np.ndarray]:
        """Each draw's features of the first so many cases."""
        if (key := (view, count, settings)) not in self._views:
            self._views[key] = [
                self._encode(self.inputs[:count], view, draw)
                if self.encoder and settings.source == "images"
                else perturb(self.features[:count], view, draw, settings)
                for draw in range(settings.draws)
            ]
        return self._views[key]

    def _encode(self, images: np.ndarray, view: str = "plain", draw: int = 0) -> np.ndarray:
        assert self.encoder is not None
        return cached_features(self.cache / "features", self.encoder, images, view, draw)
