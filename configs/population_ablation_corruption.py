"""Ablation: Gaussian noise on the test images and on the unseen experts' context images.

  l2d run --config=population_ablation_corruption --config.data_dir=DIR --workdir=runs/corruption

docs/population.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_blood")
    config.experts = ("variable",)
    config.corruption = (0.0, 0.02, 0.05)
    return config
