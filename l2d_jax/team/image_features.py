"""A user's images, through a pretrained encoder and the feature cache."""

import dataclasses
from pathlib import Path

import numpy as np

from l2d_jax.embedding.cache import cached_features
from l2d_jax.embedding.encoder import PIXELS, Encoder, EncoderSettings, fingerprint_of, require_whole_patches
from l2d_jax.errors import require
from l2d_jax.files import cache_folder
from l2d_jax.io.case_table import CaseTable
from l2d_jax.io.image_folder import ImageFolder
from l2d_jax.io.images import Scale, Survey, lazily, survey
from l2d_jax.io.matrices import Matrix
from l2d_jax.networks.intake import Intake, Network
from l2d_jax.networks.pretrained import is_a_path, load_network
from l2d_jax.networks.registered import BACKBONES
from l2d_jax.networks.vit import ViT
from l2d_jax.settings import check_limits

_SMALLEST = 96
_ROUNDING = 0.02  # of features, in bfloat16


@dataclasses.dataclass(frozen=True)
class ImageFeatures:
    """Attributes:
    mean, deviation: by which the encoder's input is normalised.
    probe: a registered network's features of one picture. They show a change in its code.
    """

    encoder: str
    size: int
    fingerprint: str
    scale: Scale | None
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    probe: np.ndarray | None

    @classmethod
    def fit(
        cls, images: Path | Matrix, cases: CaseTable, encoder: str | None, size: int | None
    ) -> "ImageFeatures":
        name = encoder or EncoderSettings.name
        require(name != PIXELS, "--encoder must be a pretrained network. Give pixels as --features.")
        name = str(Path(name).expanduser().resolve()) if is_a_path(name) else name
        side, scale = (
            survey(ImageFolder(images).paths_of(cases))
            if isinstance(images, Path)
            else Survey(min(images.values.shape[1:3]), None)
        )
        check_limits(EncoderSettings(name, usual_size(side) if size is None else size))
        network, variables = load_network(name, size=size or usual_size(side))
        size = size or usual_size(side, network)
        require_whole_patches(network, size)
        fingerprint = fingerprint_of(network, variables, size, "float32", with_code=False)
        probe = (
            _probe(Encoder(EncoderSettings(name, size), (network, variables))) if name in BACKBONES else None
        )
        return cls(name, size, fingerprint, scale, network.intake.mean, network.intake.deviation, probe)

    def __call__(self, images: Path | Matrix, cases: CaseTable) -> np.ndarray:
        pixels = (
            lazily(ImageFolder(images).paths_of(cases), self.size, self.scale)
            if isinstance(images, Path)
            else images.rows(cases.table.ids)
        )
        return cached_features(cache_folder() / "features", self.loaded(), pixels)

    def loaded(self, batch_size: int = 0) -> Encoder:
        require(
            self.probe is None or self.encoder in BACKBONES,
            f"The model was fitted with the backbone {self.encoder}. Call register_backbone before using it.",
        )
        network, variables = load_network(self.encoder, size=self.size)
        network = network.clone(intake=network.intake._replace(mean=self.mean, deviation=self.deviation))
        require(
            fingerprint_of(network, variables, self.size, "float32", with_code=False) == self.fingerprint,
            f"The weights of {self.encoder} are not those that the model was fitted with. Fit it again.",
        )
        encoder = Encoder(EncoderSettings(self.encoder, self.size, batch_size), (network, variables))
        if self.probe is not None:
            probe = _probe(encoder)
            require(
                probe.shape == self.probe.shape
                and np.linalg.norm(probe - self.probe) <= _ROUNDING * np.linalg.norm(self.probe),
                f"The backbone {self.encoder} has changed since the model was fitted. Fit it again.",
            )
        return encoder


def usual_size(side: int, network: Network | None = None) -> int:
    """That of the images, within the range that the network is good at. A plain ViT is good at only one."""
    largest = (network.intake if network else Intake()).size
    size = min(max(side, _SMALLEST), largest)
    if isinstance(network, ViT):
        return size + -size % network.patch if network.is_dinov2 else largest
    return size


def _probe(encoder: Encoder) -> np.ndarray:
    return encoder.encode((np.arange(16 * 16 * 3) ** 2 % 251).astype(np.uint8).reshape(1, 16, 16, 3))[0]
