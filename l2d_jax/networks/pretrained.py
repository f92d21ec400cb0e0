"""A network on images, by its name: registered, from scratch, or with the weights of timm or transformers."""

import contextlib
import functools
import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.errors import L2DError, require
from l2d_jax.networks.efficientnet import EfficientNet
from l2d_jax.networks.intake import Intake, Network
from l2d_jax.networks.published import (
    SHORT_NAMES,
    WEIGHTS_FILE,
    Renames,
    as_variables,
    find_file,
    load_tensors,
    read_json,
    shapes,
)
from l2d_jax.networks.registered import BACKBONES
from l2d_jax.networks.resnet import ResNet
from l2d_jax.networks.vit import ViT
from l2d_jax.networks.wide_resnet import WideResNet
from l2d_jax.notices import some

_SUPPORTED = "a plain ResNet, a ViT or a DINOv2 of timm or transformers, or timm's EfficientNet"
_KINDS = r"(wide_)?resnet|efficientnet|(flexi)?vit|deit|dinov2$"  # how the configs begin their names
_PLAIN = {
    "hidden_act": ("relu", "gelu"),
    "downsample_in_bottleneck": (False,),
    "downsample_in_first_stage": (False,),
}
# A tensor that only the network itself has. Whatever stands before its name is a wrapper's prefix.
_FIRST = (
    r"(.*?)((embeddings\.)?cls_token|(layer1\.0\.conv1|conv_stem|embedder\.embedder\.convolution)\.weight)"
)
_RENAMES: Renames = (
    # transformers' ResNet
    (r"^embedder\.embedder\.", "layer.0."),
    (r"^encoder\.stages\.(\d+)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"layer\.(\d)\.(conv|normalization)(olution)?", lambda found: f"{found[2]}{int(found[1]) + 1}"),
    (r"normalization(\d)", r"bn\1"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    # its ViT and DINOv2
    (r"^embeddings\.(patch_embeddings\.)?|^encoder\.|attention\.attention\.|mlp\.|\.lambda1", ""),
    (r"attention\.output\.dense|attn\.proj", "output"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"intermediate\.dense", "fc1"),
    (r"output\.dense", "fc2"),
    # timm's
    (r"^blocks\.(\d+)\.(?=\D)(attn\.)?", r"layer.\1."),
    (r"^patch_embed\.proj", "projection"),
    (r"^pos_embed", "position_embeddings"),
    (r"^norm\.", "layernorm."),
    (r"ls(\d)\.gamma", r"layer_scale\1"),
    (r"\.(\d+)", r"_\1"),
    (r"running_", ""),
)
_UNUSED = r"^(fc|classifier|head|pooler)\.|mask_token|num_batches_tracked"
_WIDEST_WITH_USUAL_HEADS = 1024


def load_network(name: str, seed: int = 0, size: int = Intake().size) -> tuple[Network, dict[str, Any]]:
    """With its first variables. Only a registered network's can depend on the size of the images."""
    if registered := BACKBONES.get(name):
        return registered, registered.variables(seed, size)
    network = wide_resnet_named(name)
    return (network, jax.device_get(_initialised(network, seed))) if network else load_pretrained(name)


def wide_resnet_named(name: str) -> WideResNet | None:
    if not (match := re.fullmatch(r"wrn-(\d+)-([1-9]\d*)", name)):
        return None
    depth, widening = map(int, match.groups())
    require(depth % 6 == 4 and depth > 4, f"A WideResNet's depth is 10, 16, 22, 28 and so on, unlike {name}.")
    return WideResNet(depth, widening)


def is_a_path(name: str) -> bool:
    return name not in SHORT_NAMES and name not in BACKBONES and Path(name).expanduser().exists()


def needs_download(name: str) -> bool:
    import huggingface_hub

    if wide_resnet_named(name) or name in BACKBONES or is_a_path(name):
        return False
    cached = huggingface_hub.try_to_load_from_cache(SHORT_NAMES.get(name, name), WEIGHTS_FILE)
    return not isinstance(cached, str)


@functools.partial(jax.jit, static_argnums=0)
def _initialised(network: Network, seed: int) -> Any:
    return network.init(jax.random.key(seed), jnp.zeros((1, 56, 56, len(network.intake.mean))))


def load_pretrained(name: str) -> tuple[Network, dict[str, Any]]:
    """The network and its variables for a short name, a Hugging Face name, a folder or a file."""
    config = _config_of(name)
    tensors = load_tensors(path := find_file(name, WEIGHTS_FILE))
    variables = as_variables(_with_separate_projections(_unwrapped(path, tensors)), _RENAMES, _UNUSED)
    network = None
    with contextlib.suppress(KeyError, ValueError):  # a relative, such as MobileNet
        network = _network_for(variables["params"], config)
    if not network or shapes(variables) != shapes(jax.eval_shape(lambda: _initialised(network, 0))):
        raise L2DError(
            f"{path} holds {_kind(config) or 'tensors'} with the names {some(tensors, 4)}, which is not "
            f"{_SUPPORTED}. Give another, or write it in Flax for register_backbone."
        )
    return network, variables


def _config_of(name: str) -> dict[str, Any]:
    """Its small files, which can spare a large download. Those of the short names say only the defaults."""
    if name in SHORT_NAMES or name in SHORT_NAMES.values():
        return {}
    config = read_json(find_file(name, "config.json", may_be_absent=True))
    kind = _kind(config)
    require("tf_efficientnet" not in name + kind, f"{name} pads as TensorFlow does. Use weights without tf_.")
    require(
        is_a_path(name)
        or not kind
        or (re.match(_KINDS, kind) and config.get("model_type") != "efficientnet"),
        f"{name} is a {kind}, and not {_SUPPORTED}. Give another, or write it in Flax for register_backbone.",
    )
    for setting, plain in _PLAIN.items():
        require(
            config.get(setting, plain[0]) in plain,
            f"{name} has {setting}={config.get(setting)}, unlike a plain one.",
        )
    processor = read_json(find_file(name, "preprocessor_config.json", may_be_absent=True))
    return config | {"processor": processor}


def _kind(config: dict[str, Any]) -> str:
    return str(config.get("architecture") or config.get("model_type") or "")


def _unwrapped(path: Path, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    prefixes = {found[1] for name in tensors if (found := re.fullmatch(_FIRST, name))}
    require(
        len(prefixes) < 2, f"{path} holds several networks, under {some(sorted(prefixes))}. Save just one."
    )
    [prefix] = prefixes or [""]
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _with_separate_projections(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """timm stores a layer's query, key and value as one."""
    return {name: tensor for name, tensor in tensors.items() if ".qkv." not in name} | {
        name.replace("qkv", role): part
        for name, tensor in tensors.items()
        if ".qkv." in name
        for role, part in zip(("query", "key", "value"), np.array_split(tensor, 3), strict=True)
    }


def _network_for(params: dict[str, Any], config: dict[str, Any]) -> Network | None:
    def count(prefix: str) -> int:
        return sum(name.startswith(prefix) for name in params)

    if "position_embeddings" in params:
        (_, tokens, width), layer = params["position_embeddings"].shape, params.get("layer_0")
        patch, _, channels, _ = params["projection"]["kernel"].shape
        if width > _WIDEST_WITH_USUAL_HEADS and "num_attention_heads" not in config:
            return None
        is_dinov2, side = "layer_scale1" in layer if layer else patch == ViT.patch, round((tokens - 1) ** 0.5)
        return ViT(
            *(width, count("layer_"), tokens - 1, patch, len(layer["fc1"]["bias"]) if layer else 0),
            heads=config.get("num_attention_heads", width // 64),
            epsilon=config.get("layer_norm_eps", 1e-12 if "model_type" in config and not is_dinov2 else 1e-6),
            is_dinov2=is_dinov2,
            intake=_intake(config, channels)._replace(size=Intake().size if is_dinov2 else side * patch),
        )
    if "conv_stem" in params:
        intake = _intake(config, params["conv_stem"]["kernel"].shape[2])
        return EfficientNet.fitting(params).clone(intake=intake)
    depths, (*_, channels, width) = (
        tuple(count(f"layer{stage}_") for stage in range(1, 5)),
        params["conv1"]["kernel"].shape,
    )
    return ResNet(depths, "conv3" in params["layer1_0"], width, _intake(config, channels))


def _intake(config: dict[str, Any], channels: int) -> Intake:
    """From timm's `pretrained_cfg`, or from transformers' image processor."""
    require(channels in (1, 3), f"These weights take images of {channels} channels, and ours have 1 or 3.")
    timm, processor, usual = config.get("pretrained_cfg", config), config.get("processor", {}), Intake()
    mean = timm.get("mean") or processor.get("image_mean") or usual.mean
    deviation = timm.get("std") or processor.get("image_std") or usual.deviation
    if not processor.get("do_normalize", True):
        mean, deviation = 0.0, 1.0
    size = timm.get("input_size") or processor.get("crop_size") or processor.get("size") or usual.size

    def by_channel(values: Any) -> tuple[float, ...]:
        return (
            tuple(map(float, values))
            if np.size(values) == channels > 1
            else (float(np.mean(values)),) * channels
        )

    side = np.max(list(filter(None, size.values())) if isinstance(size, dict) else size)
    return Intake(by_channel(mean), by_channel(deviation), int(side))
