"""Layers in PyTorch that read their weights from trees laid out as Flax's are."""

import torch
from torch.nn import functional


def dense(layer, x):
    """For Flax's `Dense` and for our `Linear`, whose weight may lead with an axis of runs."""
    if "kernel" in layer:
        return functional.linear(x, layer["kernel"].T, layer["bias"])
    weight, bias = layer["weight"], layer.get("bias")
    if weight.ndim == 2:
        return functional.linear(x, weight, None if bias is None else bias[:, 0])
    return torch.baddbmm(bias.mT, x.expand(len(weight), -1, -1), weight.mT)


def mlp(layers, x):
    for number in range(len(layers)):
        x = dense(layers[f"Dense_{number}"], x.relu() if number else x)
    return x


def layer_norm(layer, x):
    return functional.layer_norm(x, x.shape[-1:], layer["scale"], layer["bias"], 1e-6)


def attend(query, key, value, heads, mask=None):
    """Each is [batch, token, heads x width]."""
    split = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    return functional.scaled_dot_product_attention(*split, mask).transpose(1, 2).flatten(2)
