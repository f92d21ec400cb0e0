"""Ablation: how many of the training experts' answers L2D-Pop is given. IFD uses the contexts alone.

  l2d run --config=population_ablation_labels --config.data_dir=DIR --workdir=runs/labels

Add --config.query_predictor=embedding_fixmatch to fill in the missing answers with artificial ones.
docs/population.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_blood")
    config.experts = ("variable",)
    config.query_share = (0.0, 0.1, 1.0)
    return config
