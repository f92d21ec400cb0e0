"""The limited-expert study with the strongest encoder that two CPU cores allow, `bayes` and suggested cases.

  l2d run --config=limited_cifar100_best --config.data_dir=DIR --workdir=runs/best

All predictors get the same embedding of DINOv2-small at 154 px. Each image is encoded once, so FixMatch's
views are made from the features. docs/limited.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("limited_cifar100")
    config.target = "answer"
    config.encoder.name = "dinov2_small"
    config.encoder.size = 154
    config.views.source = "features"
    config.predictors = ("bayes", "embedding_svm", "embedding_nn", "embedding_fixmatch", "constant_rate")
    config.artificial = ("hard", "soft")
    config.selection = ("random", "suggested")
    config.methods = ("compare_confidence", "softmax", "confidence")
    return config
