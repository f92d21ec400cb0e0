"""Hemmer et al. 2023 on CIFAR-100 with the published networks and schedules, for GPUs or TPUs.

  l2d run --config=limited_cifar100_paper --config.data_dir=DIR --workdir=runs/paper

docs/launching.md lists what still differs from the paper.
"""

from ml_collections import ConfigDict

from l2d_jax import base_config

CASES = 40_000


def get_config() -> ConfigDict:
    config = base_config("limited")
    config.target = "strength"
    config.encoder.name, config.encoder.size, config.encoder.batch_size = "efficientnet_b1", 224, 64
    config.fine_tuning.update(enabled=True, each_seed=False)
    config.fine_tuning.optimizer.update(
        steps=200 * CASES // 128, learning_rate=0.1, schedule="drops", drop_steps=53
    )
    config.embedding.width, config.embedding.dropout = 0, 0.0
    config.views.source = "fresh"
    config.predictors = (
        "fixmatch",
        "comatch",
        "embedding_nn",
        "embedding_svm",
        "embedding_fixmatch",
        "embedding_comatch",
        "constant_rate",
    )
    config.predictor.embedding_comatch.projection_hidden = 1280
    config.deferral.backbone.name, config.deferral.error_backbone = "wrn-28-4", "wrn-10-4"
    config.deferral.batch_size = 512
    config.deferral.optimizer.update(
        kind="sgd", learning_rate=0.1, weight_decay=5e-4, steps=100 * CASES // 512
    )
    config.routing.threshold = "zero"
    return config
