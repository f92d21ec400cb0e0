"""Hugging Face safetensors, by name or from a folder, as Flax variables."""

import contextlib
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from l2d_jax.errors import L2DError, require
from l2d_jax.networks.dinov2 import DINOv2
from l2d_jax.networks.efficientnet import EfficientNet
from l2d_jax.networks.resnet import ResNet
from l2d_jax.networks.wide_resnet import WideResNet

SHORT_NAMES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "efficientnet_b1": "timm/efficientnet_b1.ft_in1k",
    "dinov2_small": "facebook/dinov2-small",
    "dinov2_base": "facebook/dinov2-base",
}
WEIGHTS_FILE = "model.safetensors"

# Rewrites, in order, from a checkpoint's tensor names to our modules' paths.
_RENAMES = (
    (r"^(dinov2\.|module\.)?(embeddings\.(patch_embeddings\.)?|encoder\.)?", ""),
    (r"attention\.attention\.|mlp\.|\.lambda1", ""),
    (r"attention\.output\.dense", "output"),
    (r"\.(\d+)", r"_\1"),
    (r"running_", ""),
)
_UNUSED = r"^(module\.)?(fc|classifier)\.|mask_token|num_batches_tracked"


def load_network(name: str, seed: int = 0) -> tuple[nn.Module, dict[str, Any]]:
    """A pretrained network, or for `wrn-DEPTH-WIDENING` a WideResNet with random weights."""
    network = wide_resnet_named(name)
    return (network, jax.device_get(_initialised(network, seed))) if network else load_pretrained(name)


def wide_resnet_named(name: str) -> WideResNet | None:
    if not (match := re.fullmatch(r"wrn-(\d+)-([1-9]\d*)", name)):
        return None
    depth, widening = map(int, match.groups())
    require(depth % 6 == 4 and depth > 4, f"A WideResNet's depth is 10, 16, 22, 28 and so on, unlike {name}.")
    return WideResNet(depth, widening)


def needs_download(name: str) -> bool:
    import huggingface_hub

    if wide_resnet_named(name) or (name not in SHORT_NAMES and Path(name).expanduser().exists()):
        return False
    cached = huggingface_hub.try_to_load_from_cache(SHORT_NAMES.get(name, name), WEIGHTS_FILE)
    return not isinstance(cached, str)


@functools.partial(jax.jit, static_argnums=0)
def _initialised(network: nn.Module, seed: int) -> Any:
    return network.init(jax.random.key(seed), jnp.zeros((1, 56, 56, 3)))


def load_pretrained(name: str) -> tuple[nn.Module, dict[str, Any]]:
    """The network and its variables for a short name, a Hugging Face name, a folder or a file."""
    require("tf_efficientnet" not in name, f"{name} pads as TensorFlow does. Use weights without tf_.")
    local = Path(name).expanduser()
    path = local if name not in SHORT_NAMES and local.is_file() else find_file(name, WEIGHTS_FILE)
    variables = as_variables(load_tensors(path), _RENAMES, _UNUSED)
    network = _network_for(variables.get("params", {}))
    require(
        network is not None and shapes(variables) == shapes(jax.eval_shape(lambda: _initialised(network, 0))),
        f"{path} holds neither timm's ResNet or EfficientNet nor transformers' DINOv2.",
    )
    assert network is not None
    return network, variables


def load_tensors(path: Path) -> dict[str, np.ndarray]:
    import safetensors.numpy  # only here, as is the hub, so that a network from scratch needs neither

    try:
        return safetensors.numpy.load_file(path)
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise L2DError(f"{path} is not a readable safetensors file: {error}") from error


def find_file(name: str, file: str, may_be_absent: bool = False) -> Any:
    """The path of a file of the encoder with this short name, Hugging Face name or folder, or None."""
    import huggingface_hub

    local = Path(name).expanduser()
    if name not in SHORT_NAMES and local.exists():
        require(may_be_absent or (local / file).is_file(), f"{local} has no {file}.")
        return local / file if (local / file).is_file() else None
    require(
        name in SHORT_NAMES or re.fullmatch(r"\w[\w.-]*/[\w.-]+", name),
        f"The encoder {name!r} is not a folder, a Hugging Face name or one of: {', '.join(SHORT_NAMES)}.",
    )
    repository = SHORT_NAMES.get(name, name)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError) as error:
        if may_be_absent and isinstance(error, huggingface_hub.errors.EntryNotFoundError):
            return None
        raise L2DError(
            f"Could not get {file} of {repository} from Hugging Face ({type(error).__name__}). "
            "Check the name, or give a folder that holds the file."
        ) from error


def as_variables(
    tensors: dict[str, np.ndarray], renames: Sequence[tuple[str, str]], unused: str
) -> dict[str, Any]:
    flat = {}
    for name, tensor in tensors.items():
        if re.search(unused, name):
            continue
        collection = "batch_stats" if "running_" in name else "params"
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)
        *path, leaf = name.split(".")
        if leaf == "weight":
            leaf = "scale" if tensor.ndim == 1 else "kernel"
            tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T
        flat[collection, *path, leaf] = np.ascontiguousarray(tensor, np.float32)
    return traverse_util.unflatten_dict(flat)


def _network_for(params: dict[str, Any]) -> nn.Module | None:
    def count(prefix: str) -> int:
        return sum(name.startswith(prefix) for name in params)

    if "position_embeddings" in params:
        _, tokens, width = params["position_embeddings"].shape
        return DINOv2(width, count("layer_"), tokens - 1)
    if "kernel" in params.get("conv1", {}) and "layer1_0" in params:
        depths = tuple(count(f"layer{stage}_") for stage in range(1, 5))
        return ResNet(depths, "conv3" in params["layer1_0"], params["conv1"]["kernel"].shape[-1])
    if "conv_stem" in params:
        with contextlib.suppress(KeyError):  # a relative, such as MobileNet
            return EfficientNet.fitting(params)
    return None


def shapes(variables: Any) -> Any:
    return jax.tree.map(np.shape, variables)
