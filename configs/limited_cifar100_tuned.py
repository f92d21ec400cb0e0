"""The predictors of Hemmer et al. 2023 on a ResNet-18 that is fine-tuned on CIFAR-100, once for all seeds.

  l2d run --config=limited_cifar100_tuned --config.data_dir=DIR --workdir=runs/tuned

The size and the schedules are cut to fit two CPU cores. docs/limited.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import base_config


def get_config() -> ConfigDict:
    config = base_config("limited")
    config.target, config.labels_per_class = "strength", (2, 4, 6, 10, 20)
    config.encoder.size = 64
    config.fine_tuning.update(enabled=True, each_seed=False)
    config.fine_tuning.optimizer.update(steps=2000, learning_rate=1e-3, weight_decay=0.05, kind="adamw")
    config.embedding.update(width=0, dropout=0.0)
    config.predictors = tuple(name for name in config.predictors if name not in ("bayes", "always_correct"))
    config.methods = ("softmax", "confidence")
    for name in ("embedding_nn", "embedding_fixmatch", "embedding_comatch"):
        config.predictor[name].optimizer.steps = 2000
    config.deferral.optimizer.steps = 600
    return config
