"""The predictors of Hemmer et al. 2023 on a ResNet-18 that is fine-tuned on CIFAR-100, once for all seeds.

  l2d run --config=limited_cifar100_tuned --config.data_dir=DIR --workdir=runs/tuned

The encoder's own features are the embedding, as in the paper. The predictors are those of limited_cifar100.
The size and the schedule are cut to fit a CPU. docs/limited.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("limited_cifar100")
    config.labels_per_class = (2, 4, 6, 10, 20)
    config.encoder.size = 64
    config.fine_tuning.update(enabled=True, each_seed=False)
    config.fine_tuning.optimizer.update(steps=1000, learning_rate=1e-3, weight_decay=0.05, kind="adamw")
    config.embedding.update(width=0, dropout=0.0)
    config.methods = ("softmax", "confidence")
    return config
