"""Ablation: IFD without its lower confidence bound (alpha = 0), at a fitted threshold and at zero.

  l2d run --config=population_ablation_bound --config.data_dir=DIR --workdir=runs/bound

docs/population.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_blood")
    config.experts = ("variable",)
    config.methods = ("ifd", "confidence_best", "plug_in", "confidence")
    config.context_per_class = (2, 15)
    config.method.ifd.alpha = (0.0, 1.0)
    config.routing.threshold = ("fitted", "zero")
    return config
