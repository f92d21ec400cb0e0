"""Deferral to unseen simulated specialists on BloodMNIST, after Strong et al. 2026.

  l2d run --config=population_blood --config.data_dir=DIR --workdir=runs/population_blood

A frozen ResNet-18 at 96 px under a trained hidden layer stands in for a network trained end to end.
docs/population.md has the results, the time and the hardware.
"""

from ml_collections import ConfigDict

from l2d_jax import base_config


def get_config() -> ConfigDict:
    config = base_config("population")
    config.embedding.width = 128
    config.deferral.train_classifier = False  # on validation cases, L2D-Pop lost by it
    config.deferral.optimizer.steps = 1500
    config.deferral.optimizer.learning_rate = (3e-4, 2e-3)  # pop_qc needs the lower
    config.method.pop_finetune.adapt_rate = (0.1, 0.3)
    config.method.realizable.alpha = (0.5, 1.0)
    config.tune = (
        "deferral.optimizer.learning_rate",
        "method.pop_finetune.adapt_rate",
        "method.realizable.alpha",
    )
    config.predictor.embedding_fixmatch.optimizer.steps = 2000  # if it is named as query_predictor
    config.views.source = "features"
    return config
