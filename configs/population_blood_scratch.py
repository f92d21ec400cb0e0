"""A small WideResNet from scratch on the blood cells, trained with `softmax` for one simulated specialist.

  l2d run --config=population_blood_scratch --config.data_dir=DIR --workdir=runs/scratch

docs/population.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import base_config


def get_config() -> ConfigDict:
    config = base_config("population")
    config.seeds, config.experts, config.methods = (0,), ("stable",), ("softmax", "confidence")
    config.specialists.pool, config.specialists.specialities = 1, 4
    config.context_per_class = (800,)  # the answers that softmax trains on
    config.encoder.name = "pixels"  # no frozen encoder is needed, so none is downloaded
    config.embedding.width = 128
    config.deferral.backbone.update(name="wrn-10-1", size=28)
    config.deferral.batch_size = 64
    config.deferral.optimizer.update(kind="sgd", learning_rate=0.05, weight_decay=5e-4, steps=1000)
    return config
