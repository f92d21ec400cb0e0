"""Deferral to unseen real people on ImageNet-16H, over the fixed probabilities of a VGG-19.

  l2d run --config=population_imagenet16h --config.data_dir=DIR --workdir=runs/population_imagenet16h

The protocol is ours, not the paper's. docs/population.md describes it and has the results.
docs/settings.md lists the files.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_blood")
    config.dataset = "imagenet16h"
    config.experts = ("real",)
    config.context_per_class = (4,)  # at most: a person has about three answers a class to draw from
    config.context_draws = 8
    config.deferral.optimizer.steps = 400
    config.deferral.optimizer.learning_rate = (3e-4, 3e-3)
    for name in ("pop_qi", "pop_qc", "pop_finetune"):
        config.method[name].sampled_experts = 8  # each has answered few of a batch's cases
    return config
