"""Workdirs that a release left unfinished resume from their checkpoints, and end with its results."""

import logging
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.studies.embedded import CaseSource
from tests.compatibility.stored import RELEASE, read_json
from tests.samples import stored_weights

WORKDIRS = RELEASE / "workdirs"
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
            shutil.copytree(WORKDIRS / name / "workdir", tmp_path, dirs_exist_ok=True)
        stored = read_json(WORKDIRS / name / "config.json")
        config = l2d_jax.base_config(stored["study"])
        config.update_from_flattened_dict(stored["settings"] | {"data_dir": str(RELEASE / "data")} | changes)
        caplog.clear()
        l2d_jax.run(config, tmp_path)
        resumed = re.findall(r"Resuming (\S+): (\d+) of \2 runs from step (.+)\.", caplog.text)
        return {stage: steps for stage, _, steps in resumed}

    return run


def stages_of(name, seed):
    return {f"seed_{seed}/{path.name}" for path in (WORKDIRS / name).glob(f"*/checkpoints/seed_{seed}/*")}


def assert_stored_rows(name, workdir):
    stored, today = (pd.read_csv(folder / "results.csv") for folder in (WORKDIRS / name, workdir))
    scores = [column for column in SCORES if column in stored]
    others = [column for column in stored if column not in scores]
    pd.testing.assert_frame_equal(today[others], stored[others])
    # Rounding on another processor may move a case or two of the hundred across a threshold.
    pd.testing.assert_frame_equal(today[scores], stored[scores], rtol=0, atol=0.025)
    assert (today[scores] - stored[scores]).abs().stack().mean() < 0.002
    for output in ("report.html", "tables.md", "tables.tex"):
        assert (workdir / output).stat().st_size


def assert_stored_final_weights(name, workdir):
    """Scores are coarse. The norm of each array also shows whether two of one shape have changed places."""
    weights = stored_weights(workdir)
    for run, stored in read_json(WORKDIRS / name / "final_norms.json").items():
        norms = [np.linalg.norm(leaf) for leaf in weights[run]]
        np.testing.assert_allclose(norms, np.array(stored.split(), float), rtol=0.02, atol=2e-3, err_msg=run)


@pytest.mark.parametrize(("name", "stages"), [("limited", 6), ("population", 5)])
def test_a_stored_workdir_resumes_and_gives_the_stored_rows(name, stages, resume, tmp_path):
    assert len(stages_of(name, 1)) == stages
    assert resume(name) == {"embedding": "20 and 40"} | dict.fromkeys(stages_of(name, 1), "20")
    assert_stored_rows(name, tmp_path)
    assert_stored_final_weights(name, tmp_path)

    with pytest.raises(l2d_jax.L2DError, match="Delete records/"):
        l2d_jax.load_run(tmp_path, pd.read_csv(tmp_path / "results.csv").iloc[0])

    # Without their records, the runs are scored again from the weights that the release trained.
    shutil.rmtree(tmp_path / "records")
    assert resume(name) == dict.fromkeys({"embedding", *stages_of(name, 0), *stages_of(name, 1)}, "40")
    assert_stored_rows(name, tmp_path)
    assert len(l2d_jax.load_run(tmp_path, pd.read_csv(tmp_path / "results.csv").iloc[0]).predictions)


@pytest.mark.parametrize("name", ["limited", "population"])
def test_a_stored_workdir_reports_as_it_stands(name, tmp_path):
    rows = l2d_jax.report_studies(WORKDIRS / name / "workdir", tmp_path)
    stored = pd.read_csv(WORKDIRS / name / "results.csv").query("seed == 0")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "results.csv")[stored.columns], stored)
    assert len(rows) == len(stored) and "leave out seed=1" in (tmp_path / "tables.md").read_text()
    assert list(tmp_path.glob("figures/*.pdf"))


def test_a_stored_workdir_grows_and_keeps_its_finished_rows(resume, tmp_path):
    assert "seed_0/softmax" not in resume("limited", **{"method.triage.budget": (1.0, 0.5)})
    rows, stored = (pd.read_csv(folder / "results.csv") for folder in (tmp_path, WORKDIRS / "limited"))
    kept = rows[(rows["seed"] == 0) & (rows["method.triage.budget"] != 0.5)].reset_index()
    pd.testing.assert_frame_equal(kept[stored.columns], stored.query("seed == 0"))
    assert set(kept.query("method == 'triage'")["method.triage.budget"]) == {1.0}
    assert len(rows) == len(stored) + (stored["method"] == "triage").sum()


@pytest.mark.slow
def test_a_run_over_a_backbone_resumes(resume, tmp_path, monkeypatch):
    # This workdir's digest covers the bits of a network's random start, which differ between JAX versions.
    stored = read_json(WORKDIRS / "backbone/workdir/config.json")["data"]
    monkeypatch.setattr(CaseSource, "fingerprint", lambda *arguments: stored)
    assert resume("backbone") == {"embedding": "20", "seed_1/fixmatch": "20"}
    assert_stored_rows("backbone", tmp_path)
    assert_stored_final_weights("backbone", tmp_path)
