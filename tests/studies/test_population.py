import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.core.problem import KnownCases
from l2d_jax.embedding import classifier
from l2d_jax.studies.population.known_answers import KnownAnswers
from l2d_jax.studies.population.settings import PopulationStudy
from l2d_jax.studies.population.trial import Rosters
from tests.samples import assert_same, clustered_cases, stored_weights, write_imagenet16h, write_medmnist


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_medmnist(folder / "bloodmnist.npz", 8, per_class=(60, 15, 160))
    write_imagenet16h(folder)
    return folder


def small(name, data_dir, *methods):
    config = l2d_jax.load_config(name)
    config.data_dir, config.encoder.name, config.seeds, config.methods = data_dir, "pixels", 0, methods
    config.embedding.width, config.embedding.optimizer.steps = 16, 100
    config.embedding.batch_size = 32
    config.deferral.optimizer.steps, config.deferral.batch_size = 100, 64
    config.deferral.optimizer.learning_rate = (0.003, 0.01)
    config.predictor.embedding_fixmatch.optimizer.steps = 50
    for method in ("pop_qi", "pop_qc", "pop_finetune"):
        config.method[method].width = 16
    return config


def test_blood_has_its_columns_and_counts_its_labels(data_dir, tmp_path):
    methods = "ifd", "pop_qi", "confidence", "softmax"
    config = small("population_blood", data_dir, *methods)
    config.embedding.optimizer.steps = 300  # routing by class needs a classifier that knows the class
    l2d_jax.run(config, tmp_path)
    rows = pd.read_csv(tmp_path / "results.csv")
    keys = ["experts", "shift", "context_per_class", "seed", "method"]
    assert len(rows) == len(rows.drop_duplicates(keys)) == 2 * 2 * 4
    assert rows[["aursac", "aurdac", "system_accuracy"]].stack().between(0.3, 1).all()
    pool, contexts, answers = 4 * 120, 8 * 120, 8 * 8 * (60 + 15)
    used = {"ifd": pool + contexts, "pop_qi": pool + answers, "confidence": pool, "softmax": pool}
    assert (rows["expert_labels_used"] == rows["method"].map(used)).all()
    aursac = rows.query("experts == 'variable'").set_index(["method", "shift"])["aursac"]
    assert (aursac["ifd"] > aursac["confidence"] + 0.03).all()
    assert (tmp_path / "report.html").read_text().count("data:image/svg") == 2


def test_no_answer_outside_the_contexts_reaches_ifd(data_dir, tmp_path, monkeypatch):
    config = small("population_blood", data_dir, "ifd")
    before = l2d_jax.run(config, tmp_path / "before")
    original = Rosters._roster

    def scrambled(self, *arguments):
        roster = original(self, *arguments)
        cases = clustered_cases(np.random.default_rng(0), 600).replace(
            labels=self._source.dataset.labels[:600]
        )
        for cohort in (roster.training, *roster.unseen.values()):
            outside = np.ones(cohort.answers.shape, bool)
            outside[:, :600] = ~KnownAnswers.of(
                PopulationStudy(), cohort, KnownCases(cases, np.arange(600) >= 480), 15, 0, 0
            ).real
            cohort.answers[outside] = np.random.default_rng(0).integers(8, size=outside.sum())
        return roster

    monkeypatch.setattr(Rosters, "_roster", scrambled)
    after = l2d_jax.run(config, tmp_path / "after")
    assert_same(stored_weights(tmp_path / "after"), stored_weights(tmp_path / "before"))
    chosen = ["coverage", "deferral.optimizer.learning_rate"]
    assert after[chosen].equals(before[chosen]) and after["expert_accuracy"].max() < 0.2


@pytest.mark.slow
def test_a_weighty_self_assessment_makes_up_for_a_tiny_context(data_dir, tmp_path):
    config = small("population_blood", data_dir, "ifd")
    config.context_per_class, config.specialists.self_assessment_weight = 1, 50
    rows = l2d_jax.run(config, tmp_path / "with").query("experts == 'variable'")
    config.specialists.self_assessment_weight = 0
    without = l2d_jax.run(config, tmp_path / "without").query("experts == 'variable'")
    assert rows["aurdac"].mean() > without["aurdac"].mean() + 0.05


@pytest.mark.slow
def test_real_people(tmp_path):
    write_imagenet16h(tmp_path / "data", skill=1)
    config = small("population_imagenet16h", tmp_path / "data", "ifd", "pop_finetune", "confidence")
    rows = l2d_jax.run(config, tmp_path / "run")
    assert len(rows) == 6 and set(rows["experts"]) == {"real"}
    assert np.allclose(rows["aurdac"], 1), "a route to someone who gave no answer would count as wrong"


@pytest.mark.slow
def test_the_noisy_copies_of_an_image_are_one_group_on_the_path_of_fit(tmp_path, monkeypatch):
    write_imagenet16h(tmp_path / "data", skill=1)
    config, seen = small("population_imagenet16h", tmp_path / "data", "confidence"), []
    config.pipeline.update(calibration="matrix", context="all")
    assign_folds = classifier.assign_folds
    monkeypatch.setattr(
        classifier, "assign_folds", lambda groups: seen.append(groups) or assign_folds(groups)
    )
    l2d_jax.run(config, tmp_path / "run")
    cases = pd.read_csv(next((tmp_path / "data").rglob("cases.csv"))).query("split != 'test'")
    assert sorted(np.bincount(seen[0])) == sorted(cases["group"].value_counts())


@pytest.mark.parametrize(
    ("ablation", "column", "score"),
    [
        ("context", "context_per_class", "aursac"),
        ("bound", "method.ifd.alpha", "aurdac"),
        ("corruption", "corruption", "aursac"),
    ],
)
def test_each_ablation_varies_its_setting(ablation, column, score, data_dir, tmp_path):
    config = small(f"population_ablation_{ablation}", data_dir, "ifd")
    if ablation == "context":
        config.context_per_class = config.context_per_class[::2]  # each size compiles anew
    means = l2d_jax.run(config, tmp_path).groupby(column)[score].mean()
    assert means.nunique() == len(means) > 1


@pytest.mark.slow
def test_artificial_answers_train_pop_and_cost_no_labels(data_dir, tmp_path):
    config = small("population_ablation_labels", data_dir, "pop_qi")
    real = l2d_jax.run(config, tmp_path / "real").set_index(["query_share", "shift"])
    config.query_predictor = "embedding_fixmatch"
    filled = l2d_jax.run(config, tmp_path / "filled").set_index(["query_share", "shift"])
    assert filled["expert_labels_used"].equals(real["expert_labels_used"])
    assert (real["expert_labels_used"][0.0] == 12 * 120).all()
    assert (
        filled["aursac"][1.0].equals(real["aursac"][1.0])
        and (filled["aursac"][0.0] != real["aursac"][0.0]).all()
    )


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("population_blood", {"methods": "triage"}, "one expert"),
        ("population_blood", {"experts": "real"}, "needs dataset=imagenet16h"),
        ("population_blood", {"context_per_class": 61}, "rarest has 60"),
        ("population_imagenet16h", {"corruption": 0.1}, "no pixels"),
        ("population_imagenet16h", {"classifier": "alexnet"}, r"probabilities_alexnet\.csv does not exist"),
    ],
)
def test_what_cannot_run_is_refused_first(name, change, message, data_dir, tmp_path):
    config = small(name, data_dir, "ifd")
    config.update(change)
    with pytest.raises(l2d_jax.L2DError, match=message):
        l2d_jax.run(config, tmp_path)
    assert not (tmp_path / "config.json").exists()


@pytest.mark.slow
def test_a_method_that_diverges_as_it_adapts_is_marked_for_each_shift(data_dir, tmp_path):
    config, rate = small("population_blood", data_dir, "pop_finetune"), "method.pop_finetune.adapt_rate"
    config.update_from_flattened_dict({"experts": ("stable",), rate: (1e30, 0.1)})
    config.tune = ("deferral.optimizer.learning_rate",)
    config.method.pop_finetune.adapt_steps = 1  # after which the weights are huge, but finite
    rows = l2d_jax.run(config, tmp_path / "swept")
    assert list(rows[[rate, "shift", "diverged"]].itertuples(index=False, name=None)) == [
        (value, shift, value > 1) for value in (1e30, 0.1) for shift in ("id", "ood")
    ]
    assert list(rows["aursac"].isna()) == list(rows["diverged"])
    config.tune = (*config.tune, rate)
    tuned = l2d_jax.run(config, tmp_path / "tuned")
    assert list(tuned["aursac"]) == list(rows["aursac"].dropna()) and set(tuned[rate]) == {0.1}
