"""Deferral to a fixed panel on a folder of your own: its real reviewers, or else simulated specialists.

  l2d run --config=panel_own --config.dataset=FOLDER --workdir=runs/panel

docs/running.md describes the folder, and docs/population.md has results on public logs.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("population_own")
    config.protocol = "panel"
    config.people.update(fewest_answers=1, most=256)
    config.methods = (
        *("bayes", "softmax", "one_vs_all", "asymmetric_softmax", "picce", "compare_confidence", "two_stage"),
        *("confidence_best", "plug_in", "confidence"),
    )
    return config
