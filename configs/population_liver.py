"""population_blood on OrganAMNIST: axial CT slices from the Liver Tumor Segmentation Benchmark.

l2d run --config=population_liver --config.data_dir=DIR --workdir=runs/population_liver
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_blood")
    config.dataset = "organamnist"
    return config
