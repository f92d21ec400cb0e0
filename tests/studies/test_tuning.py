"""Choosing among the values of a swept setting."""

import pandas as pd
import pytest

import l2d_jax
from tests.studies.test_own import small, write_log

SMOOTHING = "predictor.class_rate.smoothing"


@pytest.fixture
def config(tmp_path):
    """The reviewer is right on one class and seldom on the other, which much smoothing would hide."""
    write_log(tmp_path / "log")
    config = small("limited_own", tmp_path / "log", experts="007", labels_per_class=20, artificial="soft")
    config.update(predictors=("class_rate", "constant_rate"), methods="compare_confidence", tune=())
    config.predictor.class_rate.smoothing = (1e6, 1.0)
    return config


def of_predictor(rows):
    return rows.query("predictor == 'class_rate'").reset_index(drop=True)


def test_a_tuned_predictor_equals_its_best_value_and_reads_no_further_answer(config, tmp_path):
    swept = of_predictor(l2d_jax.run(config, tmp_path / "swept"))
    config.tune = (SMOOTHING,)
    config.predictor.class_rate.smoothing = (1e6, 1e5)
    l2d_jax.run(config, tmp_path / "tuned")
    config.predictor.class_rate.smoothing = (1e6, 1e5, 1.0)  # what the method trained on is now out of date
    tuned = of_predictor(l2d_jax.run(config, tmp_path / "tuned"))
    pd.testing.assert_frame_equal(tuned, swept[1:].reset_index(drop=True), atol=1e-5)
    assert swept["brier"][1] < swept["brier"][0]


@pytest.mark.parametrize("split", ["test", "validation"])
def test_an_untuned_value_gets_a_lead_only_on_validation_cases(config, split, tmp_path):
    config.score_on = split
    l2d_jax.run(config, tmp_path / "run")
    text = (tmp_path / "run/tables.md").read_text()
    leads = [line for line in text.splitlines() if "smoothing=" in line and ", on " in line]
    assert bool(leads) == ("Swept but not tuned" not in text) == (split == "validation")
