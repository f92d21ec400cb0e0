"""A published model's files, from Hugging Face or from a folder, and its tensors as Flax variables."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from l2d_jax.errors import L2DError, require

Renames = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]  # in order, to our modules' paths

SHORT_NAMES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "efficientnet_b1": "timm/efficientnet_b1.ft_in1k",
    "dinov2_small": "facebook/dinov2-small",
    "dinov2_base": "facebook/dinov2-base",
}
WEIGHTS_FILE = "model.safetensors"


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
    if name not in SHORT_NAMES and local.is_file() and file == WEIGHTS_FILE:
        return local
    if name not in SHORT_NAMES and local.exists():  # a file of weights stands alone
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


def as_variables(tensors: dict[str, np.ndarray], renames: Renames, unused: str) -> dict[str, Any]:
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


def shapes(variables: Any) -> Any:
    return jax.tree.map(np.shape, variables)


def read_json(path: Path | None) -> Any:
    try:
        return json.loads(path.read_bytes()) if path else {}
    except ValueError as error:
        raise L2DError(f"{path} is not valid JSON.") from error
