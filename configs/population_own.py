"""Deferral to unseen experts on a folder of your own, with its real reviewers or with simulated specialists.

  l2d run --config=population_own --config.dataset=FOLDER --workdir=runs/own

docs/running.md describes the folder, and how the study adapts to what is in it.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_imagenet16h")
    config.dataset, config.experts = "", ("auto",)
    config.people.update(fewest_answers=5, most=128)
    config.context_per_class = (5,)  # at most
    config.embedding.optimizer.steps = 1000
    config.pipeline.calibration = "matrix"  # the classifier of `l2d fit`
    return config
