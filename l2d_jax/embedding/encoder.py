"""A frozen encoder over images and their augmented views."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.backend import platform
from l2d_jax.embedding.backbone import Precision
from l2d_jax.embedding.pixels import VIEWS, prepared, viewed
from l2d_jax.errors import require
from l2d_jax.files import digest
from l2d_jax.lazy_images import Images
from l2d_jax.networks.convolution import ARRANGED
from l2d_jax.networks.intake import Intake, Network
from l2d_jax.networks.pretrained import load_network
from l2d_jax.networks.registered import Registered
from l2d_jax.networks.vit import ViT
from l2d_jax.settings import static
from l2d_jax.training.pytree import pytree_dataclass

PIXELS = "pixels"


@dataclasses.dataclass(frozen=True)
class EncoderSettings:
    name: str = "resnet18"  # a short name, a Hugging Face name, a folder, or "pixels" for no network
    size: int = static(96, 14, 1024)  # images are resized to this side first
    batch_size: int = static(0, 0)  # 0 to go by the device
    precision: Precision = static("auto")


@pytree_dataclass
class Frozen:
    """An encoder as a pytree, which a compiled program can take as an argument."""

    variables: Any
    network: Network | None = struct.field(pytree_node=False)
    size: int = struct.field(pytree_node=False)
    precision: Precision = struct.field(pytree_node=False)

    @jax.jit
    def __call__(self, images: jax.Array) -> jax.Array:
        """Features [case, feature] of float images in [0, 1]."""
        if self.network is None:
            return images.reshape(len(images), -1)
        features = self.network.apply(
            self.variables, prepared(images, self.size, self.precision, self.network.intake)
        )
        return jnp.asarray(features, jnp.float32)


class Encoder:
    def __init__(
        self, settings: EncoderSettings, trained: tuple[Network, Any] | None = None, devices: int = 1
    ) -> None:
        """Batches take turns on so many local `devices`; 0 for all."""
        self.settings, self._devices = settings, jax.local_devices()[: devices or None]
        self._network: Network | None
        self._network, variables = trained or (
            (None, None) if settings.name == PIXELS else load_network(settings.name, size=settings.size)
        )
        require_whole_patches(self._network, settings.size)
        # By content, so that a folder whose weights have changed is another encoder. The device does not
        # count, so that a model or a workdir can move to another.
        self._precision = "float32" if settings.precision == "auto" else settings.precision
        self.fingerprint = fingerprint_of(self._network, variables, settings.size, self._precision)
        self.variables: Any = variables

    @property
    def cache_key(self) -> str:
        """Differs wherever the features do, so that none depends on what filled a shared cache."""
        used = platform.precision(self.settings.precision)
        return self.fingerprint if used == self._precision else digest(self.fingerprint, used)

    @property
    def batch_size(self) -> int:
        return self.settings.batch_size or platform.images_a_batch(self.settings.size, len(self._devices))

    def encode(
        self, images: Images, view: str = "plain", draw: int = 0, numbers: np.ndarray | None = None
    ) -> np.ndarray:
        """Features [case, feature] of a `numbered_view` of uint8 images."""
        # A few images, as a service gets them, are not padded to an accelerator's whole batch.
        is_few = len(images) <= platform.SMALL_BATCH < self.batch_size
        batch_size = platform.SMALL_BATCH if is_few else self.batch_size
        starts = range(0, len(images), batch_size)
        copies = self._copies

        def encode_batch(start: int) -> np.ndarray:
            device, frozen = copies[start // batch_size % len(copies)]
            # The last batch repeats an image, so that every batch has the one compiled shape.
            rows = np.minimum(np.arange(start, start + batch_size), len(images) - 1)
            pixels = np.asarray(images[rows])
            batch = jax.device_put((draw, rows if numbers is None else numbers[rows], pixels), device)
            return jax.device_get(frozen(numbered_view(view, *batch)))

        # With two batches in flight, one's serial operations overlap the other's: 30% faster on a CPU.
        with ThreadPoolExecutor(2 * len(copies)) as pool:
            return np.concatenate(list(pool.map(encode_batch, starts)))[: len(images)]

    @functools.cached_property
    def frozen(self) -> Frozen:
        size, precision, variables = self.settings.size, self.settings.precision, self.variables
        if self._network is not None:
            variables = jax.device_put(variables)
            variables = variables | _arranged(self._network, size, precision, variables)
        return Frozen(variables, self._network, size, precision)

    @functools.cached_property
    def _copies(self) -> list[tuple[Any, Frozen]]:
        """Each device, with the variables on it."""
        return [(device, jax.device_put(self.frozen, device)) for device in self._devices]


def require_whole_patches(network: Network | None, size: int) -> None:
    patch = network.patch if isinstance(network, ViT) else 1
    require(
        size % patch == 0,
        f"This transformer would crop images of {size} pixels. Give a size that is a multiple of {patch}, "
        f"such as {size + -size % patch}.",
    )


def fingerprint_of(
    network: Network | None, variables: Any, size: int, precision: str, with_code: bool = True
) -> str:
    """A registered network's code counts too. Another release of JAX may change that part."""
    parts = jax.tree.leaves(variables)
    if network is not None and network.intake[:2] != Intake()[:2]:
        parts.append(network.intake[:2])
    if with_code and isinstance(network, Registered):
        parts.append(network.structure(variables, size))
    return digest(size, precision, *parts)


@functools.partial(jax.jit, static_argnums=0)
def numbered_view(view: str, draw: jax.Array, numbers: jax.Array, images: jax.Array) -> jax.Array:
    """Its randomness depends on `draw` and on each case's number alone."""
    key = jax.random.fold_in(jax.random.key(draw), VIEWS.index(view))
    keys = jax.vmap(jax.random.fold_in, in_axes=(None, 0))(key, numbers)
    return viewed(view, keys, images)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _arranged(network: Network, size: int, precision: Precision, variables: Any) -> dict[str, Any]:
    blank = prepared(jnp.zeros((1, size, size, 3)), size, precision, network.intake)
    return dict(network.apply(variables, blank, mutable=ARRANGED)[1])
