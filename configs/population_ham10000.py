"""population_blood on DermaMNIST, MedMNIST's 28 px version of HAM10000.

l2d run --config=population_ham10000 --config.data_dir=DIR --workdir=runs/population_ham10000
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_blood")
    config.dataset = "dermamnist"
    return config
