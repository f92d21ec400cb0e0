"""Cached against fresh views on a subset of CIFAR-100. Run it twice, the second time with fresh views:

  l2d run --config=limited_cifar100_views --config.data_dir=DIR --workdir=runs/cached
  l2d run --config=limited_cifar100_views --config.data_dir=DIR --workdir=runs/fresh \\
    --config.views.source=fresh

docs/limited.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("limited_cifar100")
    config.seeds, config.most_cases, config.views.cases = (0, 1, 2), 8192, 1024
    config.labels_per_class, config.predictors = (2, 6), ("embedding_fixmatch", "constant_rate")
    config.methods = ("softmax", "confidence")
    config.predictor.embedding_fixmatch.update(labelled_batch=16, unlabelled_batch=48)
    config.predictor.embedding_fixmatch.optimizer.update(steps=200, learning_rate=0.1, average=0.9)
    return config
