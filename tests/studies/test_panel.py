"""The population study with a fixed panel."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from tests.samples import write_cifar100
from tests.studies.test_own import FORMULA, small, write_log


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel") / "log"
    return folder, write_log(folder)


def test_real_people_train_on_all_their_answers_and_every_score_follows_from_the_cases(log, tmp_path):
    folder, reviews = log
    config = small("panel_own", folder, methods=("picce", "two_stage", "plug_in"), panel_size=(1, 0))
    rows = l2d_jax.run(config, tmp_path)
    assert list(rows["panel_size"]) == [1, 5] * 3
    busiest = reviews["expert"].value_counts().index[0]
    for _, row in rows.iterrows():
        cases = l2d_jax.load_run(tmp_path, row).predictions
        panel = reviews[(reviews["expert"] == busiest) | (row["panel_size"] == 5)]
        is_tested = panel["case"].isin(cases["case"])
        assert row["expert_labels_used"] == (~is_tested).sum()
        assert set(cases["case"][cases["expert_chosen"].notna()]) == set(panel["case"][is_tested])
        chosen = cases.merge(panel, left_on=["case", "expert_chosen"], right_on=["case", "expert"])
        assert (
            len(chosen) == cases["expert_chosen"].count()
            and chosen["deferred"].sum() == cases["deferred"].sum()
        )
        assert chosen["expert_correct"].equals(chosen["answer"] == chosen["label"])
        loads = cases["expert_chosen"][cases["deferred"]].value_counts()
        assert row["largest_load"] == pytest.approx(max(loads, default=0) / len(cases))
        assert row["joint_classifier_accuracy"] == pytest.approx(
            (cases["label"] == cases["prediction"]).mean()
        )
        errors = (chosen["p_expert"] - chosen["expert_correct"]).astype(float)
        assert row["brier"] == pytest.approx((errors**2).mean(), abs=1e-6, nan_ok=True)
        assert (
            np.isnan(row["ece"]) if row["method"] == "two_stage" else row["ece"] >= abs(errors.mean()) - 1e-6
        )
    assert rows["classifier_accuracy"].nunique() == 1, "every size has the same cases"
    page = (tmp_path / "report.html").read_text()
    assert "against the panel&#39;s size" in page and "Add confidence_best to" in page


def test_fees_and_capacities_steer_the_cases(log, tmp_path):
    config = small("panel_own", log[0], methods="plug_in", panel_size=2)
    free = l2d_jax.run(config, tmp_path / "free")
    config.routing.update(fees="1,0.01", capacities="0.02")
    with pytest.raises(l2d_jax.L2DError, match="fees needs pipeline"):
        l2d_jax.run(config, tmp_path / "paid")
    config.pipeline.margins = "isotonic"
    [row] = l2d_jax.run(config, tmp_path / "paid").itertuples()
    assert 0 < row.largest_load <= 0.02 < free["largest_load"].item()
    assert row.net_accuracy == pytest.approx(row.system_accuracy - 0.01 * (1 - row.coverage))
    [asked] = set(pd.read_parquet(tmp_path / "paid/predictions").query("deferred")["expert_chosen"])
    assert asked == log[1]["expert"].value_counts().index[1] and asked in (FORMULA, "007")


def test_a_simulated_panel_is_the_same_whatever_other_sizes_run_and_starts_from_nothing(tmp_path):
    config = l2d_jax.load_config("panel_cifar100")
    config.update(data_dir=write_cifar100(tmp_path / "data").parent, seeds=0, context_per_class=1)
    config.update(methods=("softmax", "confidence_best"), panel_size=(2, 3), query_share=0.5)
    config.encoder.name, config.embedding.optimizer.steps = "pixels", 100
    config.deferral.optimizer.update(steps=1, learning_rate=0.0)
    both = l2d_jax.run(config, tmp_path / "both").query("panel_size == 2").reset_index(drop=True)
    config.panel_size = 2
    pd.testing.assert_frame_equal(l2d_jax.run(config, tmp_path / "one"), both)
    untrained, frozen = both["joint_classifier_accuracy"]
    assert frozen == both["classifier_accuracy"][1] > untrained + 0.2
    assert both["expert_labels_used"].tolist() == pytest.approx([2 * 300 / 2] * 2, rel=0.15)


def test_scores_on_validation_cases_come_from_a_classifier_that_did_not_see_their_labels(tmp_path):
    random, ids = np.random.default_rng(0), np.arange(240).astype(str)
    labels, features = random.integers(2, size=240), random.normal(size=(240, 200))
    features[:, :20] += 0.35 * labels[:, None]  # the best rule is right on 78%
    pd.DataFrame({"case": ids, "label": labels}).to_csv(tmp_path / "cases.csv", index=False)
    np.savez(tmp_path / "features.npz", case=ids, features=features)
    config = small("panel_own", tmp_path, methods="confidence", score_on="validation", experts="stable")
    assert l2d_jax.run(config, tmp_path / "run")["classifier_accuracy"].item() < 0.85
