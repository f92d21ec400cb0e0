"""Deferral to a fixed panel of 2 to 16 simulated specialists on CIFAR-100, after Verma et al. 2023.

  l2d run --config=panel_cifar100 --config.data_dir=DIR --workdir=runs/panel_cifar100

Every classifier is a linear layer over a frozen ResNet-18 at 96 px. A loss trains its own from the start, so
that underfitting can show. docs/population.md has the results, the time and the hardware.
"""

from ml_collections import ConfigDict

from l2d_jax import base_config


def get_config() -> ConfigDict:
    config = base_config("population")
    config.dataset, config.protocol, config.panel_size = "cifar100", "panel", (2, 4, 8, 16)
    config.experts, config.specialists.specialities = ("variable",), 2
    config.methods = (
        *("bayes", "softmax", "one_vs_all", "asymmetric_softmax", "picce", "compare_confidence"),
        *("confidence_best", "plug_in", "confidence"),
    )
    config.embedding.update(width=0, dropout=0.0)
    config.embedding.optimizer.update(steps=1500, learning_rate=3e-3, weight_decay=0.3)
    config.deferral.from_scratch = True
    config.deferral.optimizer.update(steps=1500, learning_rate=(3e-3, 1e-2), weight_decay=0.3)
    config.tune, config.pipeline.criterion = ("deferral.optimizer.learning_rate",), "accuracy"
    return config
