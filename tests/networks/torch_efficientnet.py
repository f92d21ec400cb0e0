"""EfficientNet-B1 in PyTorch, with timm's names for its tensors. timm itself needs torchvision."""

# Each stage's blocks, kernel, stride, expansion and width: those of B0, at 1.1 times the depth.
STAGES = [
    (2, 3, 1, 1, 16),
    (3, 3, 2, 6, 24),
    (3, 5, 2, 6, 40),
    (4, 3, 2, 6, 80),
    (4, 5, 1, 6, 112),
    (5, 5, 2, 6, 192),
    (2, 3, 1, 6, 320),
]


def random_b1(images):
    """Random tensors, and the pooled features that they give for `images` [case, row, column, channel]."""
    import torch  # here, or every worker would spend seconds on it while collecting the tests
    from torch import nn
    from torch.nn.functional import silu

    tensors = {}

    def apply(name, layer, x):
        result = layer(x)
        tensors.update({f"{name}.{key}": value.numpy() for key, value in layer.state_dict().items()})
        return result

    def normed(conv, norm, x, width, size=1, stride=1, groups=1):
        x = apply(conv, nn.Conv2d(x.shape[1], width, size, stride, size // 2, groups=groups, bias=False), x)
        layer = nn.BatchNorm2d(width, momentum=1.0)
        nn.init.normal_(layer.weight, 1, 0.2), nn.init.normal_(layer.bias, 0, 0.2)
        layer(x)  # so that the statistics keep the features from dying away
        return apply(norm, layer.eval(), x)

    def block(name, x, size, stride, expansion, width):
        inner, squeezed = expansion * x.shape[1], x.shape[1] // 4
        norms = (f"{name}.bn{number}" for number in (1, 2, 3))
        y = silu(normed(f"{name}.conv_pw", next(norms), x, inner)) if expansion > 1 else x
        y = silu(normed(f"{name}.conv_dw", next(norms), y, inner, size, stride, inner))
        gate = apply(f"{name}.se.conv_reduce", nn.Conv2d(inner, squeezed, 1), y.mean((2, 3), keepdim=True))
        gate = apply(f"{name}.se.conv_expand", nn.Conv2d(squeezed, inner, 1), silu(gate)).sigmoid()
        y = normed(f"{name}.conv_pwl" if expansion > 1 else f"{name}.conv_pw", next(norms), y * gate, width)
        return x + y if x.shape == y.shape else y

    torch.manual_seed(0)
    with torch.no_grad():
        x = silu(normed("conv_stem", "bn1", torch.from_numpy(images).permute(0, 3, 1, 2), 32, 3, 2))
        for stage, (blocks, size, stride, expansion, width) in enumerate(STAGES):
            for number in range(blocks):
                x = block(f"blocks.{stage}.{number}", x, size, 1 if number else stride, expansion, width)
        features = silu(normed("conv_head", "bn2", x, 1280)).mean((2, 3))
        apply("classifier", nn.Linear(1280, 1000), features)
    return tensors, features.numpy()
