"""What the unlabelled cases gain over the supervised predictors, on CIFAR-100's validation split.

  l2d run --config=limited_cifar100_ssl --config.data_dir=DIR --workdir=runs/ssl

docs/limited.md has the verdict.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("limited_cifar100")
    config.score_on, config.seeds, config.labels_per_class = "validation", (0, 1, 2), (2, 6, 20)
    config.predictors = tuple(name for name in config.predictors if name != "always_correct")
    config.methods = ("confidence",)  # which trains nothing
    return config
