"""The built-in configs, on stand-ins for the published data sets."""

import re

import pytest

import l2d_jax
from l2d_jax.cli.config import to_study
from l2d_jax.cli.main import main
from l2d_jax.cli.names import built_in_configs
from tests.samples import write_cifar100, write_imagenet16h, write_medmnist, write_nih


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_cifar100(folder, train=150), write_imagenet16h(folder), write_nih(folder)
    for name, classes, channels in (("blood", 8, (3,)), ("derma", 8, (3,)), ("organa", 11, ())):
        write_medmnist(folder / f"{name}mnist.npz", classes, channels)
    return folder


# One config of each shape is trained. Compiling is nearly all of the time, so two of them are cut down.
TRAINED = {
    "limited_cifar100": {},
    "limited_cifar100_paper": {"predictors": ("embedding_comatch",), "methods": ("compare_confidence",)},
    "limited_nih": {"predictors": ("embedding_svm",), "methods": ("confidence",)},
    "population_blood": {},
    "population_blood_scratch": {},
}


@pytest.mark.parametrize("name", built_in_configs())
def test_every_config_is_valid_at_full_size_and_plans_its_small_mode(name, stand_ins, capsys):
    study = to_study(l2d_jax.load_config(name)).checked()
    assert tuple(study.method) == study.methods
    flags = [
        f"--config.data_dir={stand_ins}",
        f"--config.dataset={study.dataset or stand_ins / 'imagenet16h'}",
    ]
    main(["run", f"--config={name}", "--config.small=true", "--dry_run", *flags])
    assert re.search(r"[1-9]\d* runs?", capsys.readouterr().out)


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINED)
def test_a_config_of_each_shape_runs_in_its_small_mode(name, stand_ins, tmp_path):
    config = l2d_jax.load_config(name)
    config.update(TRAINED[name], data_dir=stand_ins, small=True)
    if name == "limited_nih":  # the paper's config on other images, on which the classifier still trains
        config.fine_tuning.enabled = False
    rows = l2d_jax.run(config, tmp_path)
    assert set(rows["method"]) == set(config.methods) and rows["system_accuracy"].between(0, 1).all()
    if config.study == "limited":
        assert set(rows["predictor"]) == {"complete", *config.predictors}
    if name == "limited_nih":
        assert set(rows["expert"]) == {"4295342357"}
        assert rows[["gender_gap", "age_gap"]].notna().all(axis=None)
        assert "five age bins" in (tmp_path / "tables.md").read_text()
