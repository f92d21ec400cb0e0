"""Ablation: the number of context cases for each class.

  l2d run --config=population_ablation_context --config.data_dir=DIR --workdir=runs/context

docs/population.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_blood")
    config.experts = ("variable",)
    config.context_per_class = (2, 5, 15, 50)
    return config
