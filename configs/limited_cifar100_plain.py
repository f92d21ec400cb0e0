"""Plain FixMatch and CoMatch on CIFAR-100's images, cut to a WideResNet-10-1 for two CPU cores.

  l2d run --config=limited_cifar100_plain --config.data_dir=DIR --workdir=runs/plain

docs/limited.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("limited_cifar100")
    config.seeds, config.experts, config.labels_per_class = (0,), ("H60",), (250,)
    config.predictors = ("fixmatch", "comatch", "always_correct", "constant_rate")
    config.methods = ("softmax", "confidence")
    for name in ("fixmatch", "comatch"):
        config.predictor[name].backbone.name = "wrn-10-1"
        config.predictor[name].unlabelled_batch = 32
        config.predictor[name].optimizer.update(steps=600, average=0.9)
    return config
