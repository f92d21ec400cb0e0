"""Workdirs that a release left unfinished resume from their checkpoints, and end with its results."""

import functools
import logging
import re
import shutil

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.tree_util import Partial

import l2d_jax
from l2d_jax.expertise.predictors import plain
from l2d_jax.expertise.predictors.batches import FreshBatch
from l2d_jax.randomness import generator
from l2d_jax.studies.embedded import CaseSource
from tests.compatibility.stored import RELEASES, read_json
from tests.samples import stored_weights

STOPPED = [
    f"{release}/workdirs/{name}" for release in ("de4e010", "f89e09e") for name in ("limited", "population")
]
SCORES = [
    "f05",
    "system_accuracy",
    "classifier_accuracy",
    "coverage",
    "validation_accuracy",
    "aursac",
    "aurdac",
]


@pytest.fixture
def resume(tmp_path, monkeypatch, caplog):
    """Runs in a copy of a stored workdir. Returns the steps from which each stage resumed in full."""
    monkeypatch.setattr(logging.getLogger("l2d_jax"), "propagate", True)
    caplog.set_level(logging.INFO, "l2d_jax")

    def run(name, **changes):
        if not (tmp_path / "config.json").exists():
            shutil.copytree(RELEASES / name / "workdir", tmp_path, dirs_exist_ok=True)
        stored = read_json(RELEASES / name / "config.json")
        config = l2d_jax.base_config(stored["study"])
        config.update_from_flattened_dict(
            stored["settings"] | {"data_dir": str((RELEASES / name).parents[1] / "data")} | changes
        )
        caplog.clear()
        l2d_jax.run(config, tmp_path)
        resumed = re.findall(r"Resuming (\S+): (\d+) of \2 runs from step (.+)\.", caplog.text)
        return {stage: steps for stage, _, steps in resumed}

    return run


def stages_of(name, seed):
    return {f"seed_{seed}/{path.name}" for path in (RELEASES / name).glob(f"*/checkpoints/seed_{seed}/*")}


def assert_stored_rows(name, workdir, finished="seed == 0"):
    stored, today = (pd.read_csv(folder / "results.csv") for folder in (RELEASES / name, workdir))
    scores = [column for column in SCORES if column in stored]
    others = [column for column in stored if column not in scores]
    pd.testing.assert_frame_equal(today[others], stored[others])
    pd.testing.assert_frame_equal(today.query(finished)[scores], stored.query(finished)[scores])
    # Ties between equal experts and L2D-Pop's redrawn contexts are random, and the draws are not stored.
    is_drawn = stored["method"].str.match("pop_|confidence") & ("population" in name)
    # bayes has no checkpoint, so today's model fits it, and its threshold may pass a few cases more.
    is_refitted = (stored["method"] == "bayes") & ("population" in name)
    # Rounding on another processor may move a case or two of the hundred across a threshold.
    gaps = (today[scores] - stored[scores]).abs()
    rounded = gaps[~is_drawn & ~is_refitted]
    assert rounded.max().max() < 0.025 and rounded.stack().mean() < 0.002
    assert (gaps[is_refitted] < [0.1 if score == "coverage" else 0.025 for score in scores]).all(axis=None)
    assert (gaps[is_drawn].filter(["aursac"]) < 0.05).all(axis=None)
    for output in ("report.html", "tables.md", "tables.tex"):
        assert (workdir / output).stat().st_size


def assert_stored_final_weights(name, workdir):
    """Scores are coarse. The norm of each array also shows whether two of one shape have changed places."""
    weights = stored_weights(workdir)
    for run, stored in read_json(RELEASES / name / "final_norms.json").items():
        norms, has_drawn_contexts = (
            [np.linalg.norm(leaf) for leaf in weights[run]],
            "de4e010" in name and "pop_" in run,
        )
        tolerance = {"rtol": 0.2, "atol": 0.05} if has_drawn_contexts else {"rtol": 0.02, "atol": 2e-3}
        np.testing.assert_allclose(norms, np.array(stored.split(), float), err_msg=run, **tolerance)


@pytest.mark.parametrize("name", STOPPED)
def test_a_stopped_workdir_finishes_and_gives_the_stored_rows(name, resume, tmp_path):
    assert resume(name) == dict.fromkeys({"embedding", *stages_of(name, 1)}, "20")
    assert_stored_rows(name, tmp_path)
    assert_stored_final_weights(name, tmp_path)
    first = pd.read_csv(tmp_path / "results.csv").iloc[0]
    if "de4e010" in name:  # which kept no output by case
        with pytest.raises(l2d_jax.L2DError, match="Delete records/"):
            l2d_jax.load_run(tmp_path, first)
    else:
        stored = l2d_jax.load_run(tmp_path, first).predictions
        assert stored["team_correct"].mean() == pytest.approx(first["system_accuracy"])

    # Without their records, the runs are scored again from the weights that the release trained.
    shutil.rmtree(tmp_path / "records")
    assert resume(name) == dict.fromkeys({"embedding", *stages_of(name, 0), *stages_of(name, 1)}, "40")
    assert_stored_rows(name, tmp_path, finished="seed < 0")
    assert len(l2d_jax.load_run(tmp_path, first).predictions)


@pytest.mark.parametrize("name", STOPPED)
def test_a_stored_workdir_reports_as_it_stands(name, tmp_path):
    rows = l2d_jax.report_studies(RELEASES / name / "workdir", tmp_path)
    stored = pd.read_csv(RELEASES / name / "results.csv").query("seed == 0")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "results.csv")[stored.columns], stored)
    assert len(rows) == len(stored) and "leave out seed=1" in (tmp_path / "tables.md").read_text()
    assert list(tmp_path.glob("figures/*.pdf"))


def test_a_stored_workdir_grows_and_keeps_its_finished_rows(resume, tmp_path):
    assert "seed_0/softmax" not in resume(STOPPED[0], **{"method.triage.budget": (1.0, 0.5)})
    rows, stored = (pd.read_csv(folder / "results.csv") for folder in (tmp_path, RELEASES / STOPPED[0]))
    kept = rows[(rows["seed"] == 0) & (rows["method.triage.budget"] != 0.5)].reset_index()
    pd.testing.assert_frame_equal(kept[stored.columns], stored.query("seed == 0"))
    assert set(kept.query("method == 'triage'")["method.triage.budget"]) == {1.0}
    assert len(rows) == len(stored) + (stored["method"] == "triage").sum()


def released_batch(count, key, predictor, step):
    """The release drew its batches on the host, and the stored momentum is mostly that of the last few."""
    randoms = [generator("fresh", 1, number) for number in range(predictor.optimizer.steps)]
    places = jnp.array([random.random(predictor.labelled_batch) for random in randoms])
    rows = jnp.array([random.integers(count, size=predictor.unlabelled_batch) for random in randoms])
    answered, right = step.inputs.at(places[step.number])
    return FreshBatch(
        dict.fromkeys(predictor.kinds, rows[step.number]) | {"weak labelled": answered}, right[None]
    )


@pytest.mark.slow
def test_a_run_over_a_backbone_resumes(resume, tmp_path, monkeypatch):
    name = "de4e010/workdirs/backbone"
    # This workdir's digest covers the bits of a network's random start, which differ between JAX versions.
    stored = read_json(RELEASES / name / "workdir/config.json")["data"]
    monkeypatch.setattr(CaseSource, "fingerprint", lambda *arguments: stored)
    monkeypatch.setattr(plain, "Partial", lambda _, count: Partial(functools.partial(released_batch, count)))
    assert resume(name) == {"embedding": "20", "seed_1/fixmatch": "20"}
    assert_stored_rows(name, tmp_path)
    assert_stored_final_weights(name, tmp_path)
