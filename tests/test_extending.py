"""What one file outside the package adds runs wherever the built-in parts do, as docs/extending.md says."""

import itertools
import runpy
import shutil

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.cli.main import main
from l2d_jax.deferral.methods.registry import METHODS
from tests.samples import ROOT, slow_but, write_medmnist
from tests.team.world import PAST, TODAY, make_world
from tests.test_docs_commands import code_on, commands_in


class Changed(nn.Module):
    def __call__(self, log_probs):
        return log_probs


def block_with(code):
    return next(text for _, text in code_on("extending.md") if code in text)


@pytest.fixture
def registered():
    runpy.run_path(str(ROOT / "examples/extend.py"))
    exec(block_with("small_ifd"), {"__name__": __name__})


def test_the_example_sweeps_a_method_a_predictor_and_an_expert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    [(_, *arguments)] = commands_in(block_with("--config=examples/extend.py"))
    main(arguments)
    rows = pd.read_csv("runs/extend/results.csv")
    swept = alpha, count, elsewhere = (
        "method.gate.alpha",
        "predictor.nearest.count",
        "expert.narrow.elsewhere",
    )
    ours = rows.query("method == 'gate' and predictor == 'nearest'")
    assert sorted(zip(*(ours[path] for path in swept), strict=True)) == list(
        itertools.product((0.5, 1), (1, 5), (0.2, 0.6))
    )
    assert ours["method.gate.width"].isin([16, 32]).all()
    assert ours["f05"].nunique() == 4 and ours.groupby([count, elsewhere])["coverage"].nunique().max() == 2
    assert rows.query("method == 'confidence'")[alpha].isna().all()

    # Three of the five classes are specialities.
    np.testing.assert_allclose(rows["expert_accuracy"], 0.6 * 0.98 + 0.4 * rows[elsewhere], atol=0.05)
    weak = rows[(rows[elsewhere] == 0.2) & (rows["predictor"] == "complete")]
    accuracy = weak.groupby("method")["system_accuracy"].mean()
    assert accuracy["gate"] > accuracy["confidence"] > weak["classifier_accuracy"].max()
    tables = (tmp_path / "runs/extend/tables.md").read_text().replace("\\", "")
    assert f"narrow {elsewhere}=0.2" in tables and f"gate {alpha}=0.5" in tables


@pytest.mark.slow
def test_all_three_run_in_the_study_of_unseen_experts(registered, tmp_path):
    write_medmnist(tmp_path / "bloodmnist.npz", 4, per_class=(60, 20, 60))
    config = l2d_jax.base_config("population")
    config.update(data_dir=tmp_path, seeds=0, experts=("narrow", "stable"), query_share=0.5)
    config.update(methods=("small_ifd", "gate", "confidence", "pop_qi"), query_predictor="nearest")
    config.encoder.name, config.embedding.width, config.embedding.optimizer.steps = "pixels", 8, 20
    config.deferral.optimizer.update(steps=100, learning_rate=0.02)
    config.method.pop_qi.width, config.context_draws = 8, 2
    config.expert.narrow.elsewhere, config.predictor.nearest.count = (0.1, 0.5), (1, 3)
    rows = l2d_jax.run(config, tmp_path / "runs")

    narrow = rows[rows["experts"] == "narrow"]
    expected = 0.98 / 4 + 3 / 4 * narrow["expert.narrow.elsewhere"]
    np.testing.assert_allclose(narrow["expert_accuracy"], expected, atol=0.05)
    assert rows.loc[rows["experts"] == "stable", "expert.narrow.elsewhere"].isna().all()
    assert rows.groupby("method")["predictor.nearest.count"].nunique().to_dict() == {
        "confidence": 0,
        "gate": 0,
        "pop_qi": 2,
        "small_ifd": 0,
    }
    aursac = narrow.pivot_table("aursac", ["expert.narrow.elsewhere", "shift"], "method")
    assert (aursac.loc[0.1, "small_ifd"] > aursac.loc[0.1, "confidence"] + 0.03).all()
    assert "Experts: narrow expert.narrow.elsewhere=0.1" in (tmp_path / "runs/tables.md").read_text()


def test_a_registered_name_changes_no_default(registered):
    assert "nearest" not in l2d_jax.base_config("limited").predictors
    config = l2d_jax.base_config("population")
    config.experts = "narow"
    with pytest.raises(l2d_jax.L2DError, match=r"'narow'.*stable, variable, real, narrow"):
        l2d_jax.run(config, "unused")


@pytest.mark.parametrize("method", slow_but(["small_ifd"], ["gate", "small_ifd"]))
def test_a_registered_method_is_fitted_saved_and_loaded(registered, method, tmp_path):
    model = l2d_jax.fit(PAST.cases, PAST.reviews, probabilities=PAST.probabilities, method=method)
    routes = l2d_jax.route(model, probabilities=TODAY.probabilities)
    model_alone = TODAY.posterior.max(axis=1).mean()
    assert TODAY.true_accuracy(routes) > model_alone + 0.04
    l2d_jax.save_model(model, tmp_path)
    assert l2d_jax.route(tmp_path, probabilities=TODAY.probabilities).equals(routes)
    if METHODS[method].adapts:
        more = make_world(2, 60, {"new": (0.45, 0.97, 0.45)})
        model = l2d_jax.onboard(tmp_path, more.cases, more.reviews, probabilities=more.probabilities)
        assert model.experts[-1] == "new"

    l2d_jax.register_method(method, Changed, lambda labels: labels)
    with pytest.raises(l2d_jax.L2DError, match=r"no setting '(width|sampled_experts)'"):
        l2d_jax.load_model(tmp_path)
    del METHODS[method]
    with pytest.raises(l2d_jax.L2DError, match=method):
        l2d_jax.route(tmp_path, probabilities=TODAY.probabilities)


@pytest.mark.slow
def test_a_registered_predictor_imputes(registered):
    answers = l2d_jax.impute(
        PAST.cases, PAST.reviews, probabilities=PAST.probabilities, predictor="nearest", experts="a"
    )
    made_up = answers[answers["artificial"]].merge(PAST.cases)
    by_class = made_up.groupby("label")["p_correct"].mean()
    assert len(answers) == len(PAST.cases) and by_class["cat"] > by_class.drop("cat").max() + 0.05
