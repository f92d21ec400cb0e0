"""A user's images, through a pretrained encoder and the feature cache."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from l2d_jax.embedding.cache import cached_features
from l2d_jax.embedding.encoder import PIXELS, Encoder, EncoderSettings
from l2d_jax.errors import require
from l2d_jax.files import cache_folder
from l2d_jax.io.case_table import CaseTable
from l2d_jax.io.image_folder import image_paths, load_image, typical_side
from l2d_jax.io.matrices import Matrix
from l2d_jax.networks.dinov2 import PATCH
from l2d_jax.settings import check_limits

_SMALLEST, _LARGEST = 96, 224


@dataclasses.dataclass(frozen=True)
class ImageFeatures:
    encoder: str
    size: int
    fingerprint: str

    @classmethod
    def fit(
        cls, images: Path | Matrix, cases: CaseTable, encoder: str | None, size: int | None
    ) -> "ImageFeatures":
        """Without a size, that of the images, within the range that the encoders are good at."""
        encoder = encoder or EncoderSettings.name
        require(encoder != PIXELS, "--encoder must be a pretrained network. Give pixels as --features.")
        if size is None:
            side = (
                typical_side(image_paths(images, cases))
                if isinstance(images, Path)
                else min(images.values.shape[1:3])
            )
            size = int(np.clip(side, _SMALLEST, _LARGEST))
            size += -size % PATCH if "dinov2" in encoder.lower() else 0
        settings = EncoderSettings(str(Path(encoder).resolve()) if Path(encoder).exists() else encoder, size)
        check_limits(settings)
        return cls(settings.name, size, Encoder(settings).fingerprint)

    def __call__(self, images: Path | Matrix, cases: CaseTable) -> np.ndarray:
        encoder = Encoder(EncoderSettings(self.encoder, self.size))
        require(
            encoder.fingerprint == self.fingerprint,
            f"The weights of {self.encoder} are not those that the model was fitted with. Fit it again.",
        )
        pixels = (
            _Lazy(image_paths(images, cases), self.size)
            if isinstance(images, Path)
            else images.rows(cases.table.ids)
        )
        return cached_features(cache_folder() / "features", encoder, pixels)


@dataclasses.dataclass(frozen=True)
class _Lazy:
    """Loads a slice at a time, since a folder need not fit in memory."""

    paths: list[Path]
    size: int

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: slice) -> np.ndarray:
        with ThreadPoolExecutor() as pool:  # one core decodes far more slowly than a GPU encodes
            return np.stack(list(pool.map(lambda path: load_image(path, self.size), self.paths[rows])))
