import dataclasses
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.cli.main import main
from l2d_jax.datasets.registry import DATASETS
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.expertise.selection import draw_per_class
from l2d_jax.randomness import generator
from l2d_jax.studies.workdir.directory import Workdir
from tests.samples import (
    assert_same,
    coloured_images,
    count_trainings,
    python,
    stored_weights,
    write_cifar100,
)

SMALL = Path(__file__).with_name("small_limited.py")


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return write_cifar100(tmp_path_factory.mktemp("data")).parent


@pytest.fixture
def config(data_dir):
    config = l2d_jax.load_config(SMALL)
    config.data_dir = data_dir
    return config


@pytest.fixture(scope="module")
def unbroken(data_dir, tmp_path_factory):
    config, workdir = l2d_jax.load_config(SMALL), tmp_path_factory.mktemp("unbroken")
    config.data_dir = data_dir
    l2d_jax.run(config, workdir)
    return workdir


def command(data_dir, workdir, *flags):
    return (
        "-m",
        "l2d_jax",
        "run",
        f"--config={SMALL}",
        f"--config.data_dir={data_dir}",
        f"--workdir={workdir}",
        *flags,
    )


def assert_equals_unbroken(workdir, unbroken):
    shared, alone = (pd.read_csv(folder / "results.csv") for folder in (workdir, unbroken))
    pd.testing.assert_frame_equal(shared, alone, atol=0.02)  # one test case
    assert_same(stored_weights(workdir), stored_weights(unbroken), atol=2e-2)
    assert count_trainings(workdir) == len(stored_weights(unbroken))


@pytest.mark.slow
def test_results_have_a_row_a_run_and_the_promised_columns(unbroken):
    rows = pd.read_csv(unbroken / "results.csv")
    keys = ["expert", "labels_per_class", "seed", "target", "predictor", "selection", "method"]
    scores = ["f05", "system_accuracy", "classifier_accuracy", "expert_accuracy", "coverage"]
    assert {*keys, *scores} < set(rows) and (rows["format_version"] == 1).all()
    assert len(rows) == len(rows.drop_duplicates(keys)) == 2 * 3 * (6 * 2 + 1)
    assert rows[scores].min().min() >= 0 and rows[scores].max().max() <= 1
    always = rows[rows["predictor"] == "always_correct"]
    np.testing.assert_allclose(always["f05"], 1.25 / (0.25 + 1 / always["expert_accuracy"]))


@pytest.mark.slow
def test_a_killed_and_resumed_run_equals_an_unbroken_one(unbroken, data_dir, tmp_path):
    arguments = command(data_dir, tmp_path, "--config.engine.checkpoint_seconds=0", "--config.engine.cores=2")
    for stage in ("seed_0/embedding_comatch", "seed_1/softmax"):
        process = python(*arguments, stderr=subprocess.DEVNULL)
        while not list((tmp_path / "checkpoints" / stage).glob("*-0000000[2-8]0")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
        process.wait()
    assert not (tmp_path / "results.csv").exists()
    _, messages = python(*arguments, stderr=subprocess.PIPE).communicate()
    assert "Resuming seed_0/embedding_comatch: 2 of 2 runs from step 100" in messages
    assert re.search(r"Resuming seed_1/softmax: \d+ of 13 runs from step", messages)
    assert (tmp_path / "results.csv").read_bytes() == (unbroken / "results.csv").read_bytes()
    assert_same(stored_weights(tmp_path), stored_weights(unbroken))


@pytest.mark.slow
def test_three_workers_at_once_equal_one_and_train_nothing_twice(unbroken, data_dir, tmp_path):
    arguments = [command(data_dir, tmp_path, f"--worker={worker}/3") for worker in range(3)]
    workers = [python(*each, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for each in arguments]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert_equals_unbroken(tmp_path, unbroken)


@pytest.mark.slow
def test_a_report_says_what_is_missing_and_has_only_whole_seeds(unbroken, data_dir, tmp_path, capsys):
    workdir = shutil.copytree(unbroken, tmp_path / "copy")
    for record in workdir.glob("records/*"):
        if "seed=0 target=answer predictor=complete" in record.read_text():
            record.unlink()
    with Workdir(workdir).locks.working_as(0, 2):  # as the first worker would
        main(command(data_dir, workdir, "--worker=1/2")[2:])
    printed = " ".join(capsys.readouterr().out.split())
    assert "3 of 78 runs are missing" in printed and "leave out seed=0." in printed and "(2)" not in printed
    assert len(pd.read_csv(workdir / "results.csv")) == 75
    main(command(data_dir, workdir, "--dry_run", "--worker=0/2")[2:])
    printed = " ".join(capsys.readouterr().out.split())
    assert "75 of the runs are finished" in printed and "softmax all workers 26 2,600 2,600" in printed
    assert "plain 360 360" in printed
    main(command(data_dir, workdir, "--worker=0/2")[2:])
    assert "Incomplete" not in capsys.readouterr().out
    assert (workdir / "results.csv").read_bytes() == (unbroken / "results.csv").read_bytes()


def test_an_unexpected_errors_traceback_stays_in_the_workdir(config, tmp_path, monkeypatch):
    monkeypatch.setitem(DATASETS, "cifar100", lambda folder: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        l2d_jax.run(config, tmp_path)
    [kept] = tmp_path.glob("errors/*")
    assert "Traceback" in kept.read_text() and "division by zero" in kept.read_text()


@pytest.mark.slow
def test_fresh_views_give_a_run_in_a_sweep_what_it_gets_alone(config, tmp_path):
    config.update(seeds=0, predictors="embedding_fixmatch", methods="confidence")
    config.data_dir = write_cifar100(tmp_path / "data", images=coloured_images).parent
    config.views.source = "fresh"
    together = l2d_jax.run(config, tmp_path / "together")
    config.labels_per_class = 8
    l2d_jax.run(config, tmp_path / "alone")
    alone, swept = stored_weights(tmp_path / "alone"), stored_weights(tmp_path / "together")
    assert_same(alone, {name: swept[name] for name in alone}, atol=1e-4)
    assert together["f05"].min() > 0.9


@pytest.mark.slow
def test_eight_devices_equal_one(unbroken, data_dir, tmp_path):
    assert python(*command(data_dir, tmp_path), devices=8).wait() == 0
    assert len(Workdir(tmp_path).about()["hardware"]["devices"]) == 8
    assert_equals_unbroken(tmp_path, unbroken)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [{"cores": 1}, {"cores": 16}, {"stack_seeds": "always"}], ids=str)
def test_the_cores_and_seeds_in_one_program_change_no_result(unbroken, config, tmp_path, engine):
    config.engine.update(engine)
    l2d_jax.run(config, tmp_path)
    assert_equals_unbroken(tmp_path, unbroken)


@pytest.mark.slow
def test_shuffled_test_labels_change_no_weight(unbroken, config, tmp_path, monkeypatch):
    data = DATASETS["cifar100"](config.data_dir)
    order = np.concatenate([np.arange(300), 300 + np.random.default_rng(0).permutation(60)])
    shuffled = dataclasses.replace(data, labels=data.labels[order], subclasses=data.subclasses[order])
    monkeypatch.setitem(DATASETS, "cifar100", lambda _: shuffled)
    rows, before = l2d_jax.run(config, tmp_path), pd.read_csv(unbroken / "results.csv")
    assert_same(stored_weights(tmp_path), stored_weights(unbroken))
    np.testing.assert_allclose(
        rows[["coverage", "validation_accuracy"]], before[["coverage", "validation_accuracy"]]
    )
    assert rows["classifier_accuracy"].max() < 0.5 < before["classifier_accuracy"].min()


def expert_who_differs_outside(asked):
    """Simulated, and right in the first class. On other cases than `asked`, it is the other way round."""

    def simulate(labels):
        is_right = (labels == 0) ^ (False if asked is None else ~np.isin(range(len(labels)), asked))
        return np.where(is_right, labels, (labels + 1) % 3)

    l2d_jax.register_expert("mine", simulate)


@pytest.mark.slow
def test_answers_outside_the_budget_change_no_weight(config, tmp_path):
    config.update(experts="mine", seeds=0, labels_per_class=8, methods=("softmax", "triage"))
    data = DATASETS["cifar100"](config.data_dir)
    labels = data.labels[data.rows("train")]
    rows, weights = {}, {}
    for name, asked in {
        "a": None,
        "b": draw_per_class(generator("asked", 0), labels, labels >= 0, 8),
    }.items():
        expert_who_differs_outside(asked)
        rows[name] = l2d_jax.run(config, tmp_path / name).query("predictor != 'complete'")
        weights[name] = stored_weights(tmp_path / name)
    for run in [run for run in weights["a"] if "predictor=complete" in run]:
        with pytest.raises(AssertionError):  # the control: with complete answers, the change does show
            assert_same(weights["a"].pop(run), weights["b"].pop(run))
    assert_same(weights["a"], weights["b"])
    np.testing.assert_allclose(rows["a"]["coverage"], rows["b"]["coverage"])  # nor any threshold


@pytest.mark.slow
def test_suggestions_look_at_no_subclass_and_no_answer_that_they_did_not_ask_for(
    config, tmp_path, monkeypatch
):
    config.update(selection="suggested", rounds=2, labels_per_class=4, seeds=0, experts="mine")
    config.predictors, config.methods, seen = "spy", "confidence", []

    def spy(features, pool_features):
        seen.append([(pool_features == row).all(axis=1).argmax() for row in features])
        return lambda features: np.ones(len(features))

    l2d_jax.register_predictor("spy", spy)
    expert_who_differs_outside(None)
    l2d_jax.run(config, tmp_path / "a")
    expert_who_differs_outside(seen[0])
    data = DATASETS["cifar100"](config.data_dir)
    monkeypatch.setitem(DATASETS, "cifar100", lambda _: dataclasses.replace(data, subclasses=None))
    l2d_jax.run(config, tmp_path / "b")
    assert seen[0] == seen[1] and len(set(seen[0])) == 12


@pytest.mark.slow
def test_the_methods_for_unseen_experts_work_in_this_study(config, tmp_path):
    methods = [
        name for name in METHODS if name not in l2d_jax.load_config("limited_cifar100_methods").methods
    ]
    config.update(methods=tuple(methods), predictors="embedding_svm", seeds=0, labels_per_class=8)
    config.deferral.batch_size, config.context_per_class = 16, 2
    for name in ("pop_qi", "pop_qc", "pop_finetune"):
        config.method[name].width = 16
    rows = l2d_jax.run(config, tmp_path).query("predictor == 'complete'")
    assert list(rows["method"]) == methods
    assert (rows["system_accuracy"] >= rows["classifier_accuracy"] - 0.05).all()


@pytest.mark.slow
def test_swept_settings_get_columns_and_tuned_ones_the_best_on_validation(config, tmp_path):
    config.methods, config.predictors, config.seeds = ("softmax",), ("class_rate",), 0
    config.predictor.class_rate.smoothing = (0.1, 2)
    config.routing.budget = (0, 1)
    config.deferral.optimizer.learning_rate = (0, 0.02)
    swept = l2d_jax.run(config, tmp_path / "swept")
    assert len(swept) == (2 * 2 + 1) * 2 * 2 and (swept[swept["routing.budget"] == 0]["coverage"] == 1).all()
    config.tune = ("deferral.optimizer.learning_rate",)
    keys = ["routing.budget", "predictor", "labels_per_class", "predictor.class_rate.smoothing"]
    tuned = l2d_jax.run(config, tmp_path / "tuned")
    tuned, best = (rows.groupby(keys, dropna=False)["validation_accuracy"] for rows in (tuned, swept))
    assert (tuned.size() == 1).all()
    np.testing.assert_allclose(tuned.max(), best.max())


@pytest.mark.slow
def test_a_workdir_refuses_another_config_other_data_and_a_second_process(unbroken, config, tmp_path):
    workdir = shutil.copytree(unbroken, tmp_path / "copy")
    with (
        Workdir(workdir).locks.working_as(1, 2),
        pytest.raises(l2d_jax.L2DError, match=r"Another process .* as worker 1 of 2"),
    ):
        l2d_jax.run(config, workdir)
    config.method.softmax.alpha = 0.5
    with pytest.raises(l2d_jax.L2DError, match=r"method.softmax.alpha was 1.0 and is now 0.5"):
        l2d_jax.run(config, workdir)
    config.method.softmax.alpha, config.data_dir = 1, write_cifar100(tmp_path / "other", test=66).parent
    with pytest.raises(l2d_jax.L2DError, match="other data"):
        l2d_jax.run(config, workdir)
    config.data_dir, config.engine.memory_mb = write_cifar100(tmp_path / "moved").parent, 5
    l2d_jax.run(config, workdir)
    assert (workdir / "results.csv").read_bytes() == (unbroken / "results.csv").read_bytes()
    next(workdir.glob("records/*")).write_text(json.dumps({"format_version": 2}))
    with pytest.raises(l2d_jax.L2DError, match="format 2"):
        l2d_jax.run(config, workdir)


def test_a_users_own_results_are_not_overwritten(config, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(l2d_jax.L2DError, match=r"results\.csv"):
        l2d_jax.run(config, tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"
