"""A user's images, through a pretrained encoder and the feature cache."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from l2d_jax.embedding.cache import cached_features
from l2d_jax.embedding.encoder import PIXELS, Encoder, EncoderSettings
from l2d_jax.errors import require
from l2d_jax.files import cache_folder
from l2d_jax.io.case_table import CaseTable
from l2d_jax.io.image_folder import ImageFolder
from l2d_jax.io.images import Scale, Survey, load_images, survey
from l2d_jax.io.matrices import Matrix
from l2d_jax.networks.dinov2 import PATCH
from l2d_jax.settings import check_limits

_SMALLEST, _LARGEST = 96, 224


@dataclasses.dataclass(frozen=True)
class ImageFeatures:
    encoder: str
    size: int
    fingerprint: str
    scale: Scale | None

    @classmethod
    def fit(
        cls, images: Path | Matrix, cases: CaseTable, encoder: str | None, size: int | None
    ) -> "ImageFeatures":
        encoder = encoder or EncoderSettings.name
        require(encoder != PIXELS, "--encoder must be a pretrained network. Give pixels as --features.")
        side, scale = (
            survey(ImageFolder(images).paths_of(cases))
            if isinstance(images, Path)
            else Survey(min(images.values.shape[1:3]), None)
        )
        if size is None:
            size = usual_size(side)
            size += -size % PATCH if "dinov2" in encoder.lower() else 0
        settings = EncoderSettings(str(Path(encoder).resolve()) if Path(encoder).exists() else encoder, size)
        check_limits(settings)
        return cls(settings.name, size, Encoder(settings).fingerprint, scale)

    def __call__(self, images: Path | Matrix, cases: CaseTable) -> np.ndarray:
        pixels = (
            _Lazy(ImageFolder(images).paths_of(cases), self.size, self.scale)
            if isinstance(images, Path)
            else images.rows(cases.table.ids)
        )
        return cached_features(cache_folder() / "features", self._loaded(), pixels)

    @functools.cached_property
    def for_single_cases(self) -> Encoder:
        """Loaded once, and padding to no batch."""
        return self._loaded(batch_size=1)

    def _loaded(self, batch_size: int = 0) -> Encoder:
        encoder = Encoder(EncoderSettings(self.encoder, self.size, batch_size))
        require(
            encoder.fingerprint == self.fingerprint,
            f"The weights of {self.encoder} are not those that the model was fitted with. Fit it again.",
        )
        return encoder


def usual_size(side: int) -> int:
    """That of the images, within the range that the encoders are good at."""
    return int(np.clip(side, _SMALLEST, _LARGEST))


@dataclasses.dataclass(frozen=True)
class _Lazy:
    """Loads a slice at a time, since a folder need not fit in memory."""

    paths: list[Path]
    size: int
    scale: Scale | None

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return load_images(self.paths[rows], self.size, self.scale)
