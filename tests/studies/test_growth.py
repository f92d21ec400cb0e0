"""A workdir that grows, what it keeps of each run whatever goes wrong, and the report of several."""

import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax import notices
from l2d_jax.cli.main import main
from l2d_jax.studies.workdir.records import Records
from l2d_jax.training.sweep import Sweep
from tests.samples import assert_same, count_trainings, stored_weights

RATE = "deferral.optimizer.learning_rate"
FIRST = {
    "seeds": (0,),
    "labels_per_class": (4,),
    "predictors": ("embedding_nn",),
    "methods": ("softmax",),
    "most_cases": 300,
    RATE: 0.01,
    "embedding.width": 8,
    "embedding.optimizer.learning_rate": 0.05,
    **{f"{stage}.optimizer.steps": 30 for stage in ("embedding", "deferral", "predictor.embedding_nn")},
}
ADDED = {
    "seeds": (1, 0),
    "labels_per_class": (4, 10),
    "predictors": ("embedding_nn", "constant_rate"),
    "methods": ("confidence", "softmax"),
    "artificial": ("hard", "soft"),
    "method.softmax.alpha": (0.5, 1.0),
}
TUNED = {RATE: (0.001, 0.01), "tune": (RATE,), "routing.budget": (1.0, 0.1)}


def run(workdir, *changes):
    config = l2d_jax.load_config("quickstart")
    for change in (FIRST, *changes):
        config.update_from_flattened_dict(change)
    return l2d_jax.run(config, workdir)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    run(workdir := tmp_path_factory.mktemp("first"))
    return workdir


@pytest.fixture(scope="module")
def at_once(tmp_path_factory):
    run(workdir := tmp_path_factory.mktemp("at_once"), ADDED, TUNED)
    return workdir


def assert_cases_give_the_rows(workdir):
    rows, cases = pd.read_csv(workdir / "results.csv"), pd.read_parquet(workdir / "predictions")
    keys = list(cases.columns[: cases.columns.get_loc("case")])
    means = cases.groupby(keys, dropna=False)[["team_correct", "deferred"]].mean().reset_index()
    joined = rows.merge(means, on=keys, validate="1:1")
    assert len(joined) == len(rows) == len(means)
    np.testing.assert_allclose(joined["team_correct"], joined["system_accuracy"])
    np.testing.assert_allclose(1 - joined["deferred"], joined["coverage"])
    kept = cases[~cases["deferred"]]
    assert (kept["team_correct"] == (kept["label"] == kept["prediction"])).all()


def test_growing_trains_nothing_twice_and_ends_as_a_single_run(first, at_once, tmp_path):
    workdir = shutil.copytree(first, tmp_path / "grown")
    for changes in ([ADDED], [ADDED, TUNED]):
        run(workdir, *changes)
        assert_cases_give_the_rows(workdir)
    assert count_trainings(workdir) == len(stored_weights(at_once))
    grown, single = (pd.read_csv(folder / "results.csv") for folder in (workdir, at_once))
    pd.testing.assert_frame_equal(grown, single, atol=0.004)  # one test case


def test_an_addition_that_failed_can_be_taken_back(first, tmp_path, monkeypatch):
    workdir = shutil.copytree(first, tmp_path / "copy")
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr(Sweep, "_train_chunk")
        run(workdir, {RATE: (0.01, 0.1), "tune": (RATE,), "methods": ("softmax", "triage")})
    run(workdir)
    assert (workdir / "results.csv").read_bytes() == (first / "results.csv").read_bytes()
    assert_cases_give_the_rows(workdir)
    with pytest.raises(l2d_jax.L2DError, match=r"triage\.budget was 1"):
        run(workdir, {"methods": ("softmax", "triage"), "method.triage.budget": 0.5})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": (0, 2)}, "to add to it, give 1,0,2"),
        ({"method.softmax.alpha": 1.0}, r"alpha was \[0.5, 1.0\] and is now 1.0"),
        ({"deferral.optimizer.steps": (40, 50)}, "steps was 30"),
        ({"tune": (RATE, "method.softmax.alpha")}, "tune was"),
        ({"artificial": ("soft",)}, "artificial was"),
        ({"target": "strength"}, "target was answer"),
    ],
)
def test_a_change_to_what_is_stored_is_refused(at_once, change, message):
    with pytest.raises(l2d_jax.L2DError, match=message):
        run(at_once, ADDED, TUNED, change)


def test_soft_answers_at_a_constant_rate_keep_the_cases_that_hard_ones_give_away(at_once):
    rows = pd.read_csv(at_once / "results.csv").query(
        "predictor == 'constant_rate' and `routing.budget` == 1"
    )
    coverage = rows.query("method == 'confidence'").groupby("artificial")["coverage"].mean()
    assert coverage["soft"] > coverage["hard"] + 0.2


def test_a_run_comes_back_with_its_weights_and_scores(at_once):
    rows = pd.read_csv(at_once / "results.csv").query("method == 'softmax' and artificial == 'soft'")
    row = rows.iloc[-1]
    saved = l2d_jax.load_run(at_once, row)
    assert saved.predictions["team_correct"].mean() == saved.row["system_accuracy"]
    assert saved.row["system_accuracy"] == pytest.approx(row["system_accuracy"])
    name = (
        "seed_0/softmax: expert=H60 labels_per_class=10 seed=0 target=answer predictor=constant_rate "
        f"selection=random method=softmax {RATE}={row[RATE]} method.softmax.alpha=1.0"
    )
    leaves = [
        array for part in sorted(saved.params) for _, array in sorted(saved.params[part]["params"].items())
    ]
    assert_same(leaves, stored_weights(at_once)[name][: len(leaves)])
    with pytest.raises(l2d_jax.L2DError, match=r"rows match. Give .*'artificial'"):
        l2d_jax.load_run(at_once, seed=0, method="softmax")
    with pytest.raises(l2d_jax.L2DError, match="no column 'sead'"):
        l2d_jax.load_run(at_once, sead=0)


def test_reports_merge_and_a_differing_setting_becomes_a_column(first, tmp_path, monkeypatch, capsys):
    run(tmp_path / "seed", {"seeds": (1, 0)})
    run(tmp_path / "alpha", {"method.softmax.alpha": 0.5})
    monkeypatch.delattr(Sweep, "train")
    main(["report", str(first), f"{tmp_path}/seed", f"{tmp_path}/alpha", f"--out={tmp_path}/all"])
    rows = pd.read_csv(tmp_path / "all/results.csv")
    assert rows.groupby(["method.softmax.alpha", "seed"]).size().to_dict() == dict.fromkeys(
        [(0.5, 0), (1.0, 0), (1.0, 1)], 2
    )
    assert "Left out 2 rows" in capsys.readouterr().out
    figures = [path.read_bytes() for path in tmp_path.glob("all/figures/*.pdf")]
    assert len(figures) == 2 and all(b"/Type3" not in figure for figure in figures)
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", figures[0])[1]) == pytest.approx(3.3 * 72)
    with pytest.raises(l2d_jax.L2DError, match="would overwrite"):
        l2d_jax.report_studies([first, tmp_path / "seed"], first)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(b'"coverage": ') + 12 if path.suffix == ".json" else len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize(
    ("folder", "damage"),
    [
        *itertools.product(["records", "predictions", "weights"], [flip_a_bit, truncate]),
        ("weights", Path.unlink),
        ("records", lambda path: path.write_text('{"format_version": 1}')),
    ],
)
def test_a_damaged_file_is_made_again_without_training(first, tmp_path, monkeypatch, folder, damage):
    workdir = shutil.copytree(first, tmp_path / "copy")
    damage(path := min(workdir.glob(f"{folder}/*")))
    with pytest.raises(l2d_jax.L2DError, match=r"[Rr]un the study again"):
        for predictor in ("complete", "embedding_nn"):
            l2d_jax.load_run(workdir, predictor=predictor)
    monkeypatch.delattr(Sweep, "_train_chunk")
    run(workdir)
    for name in ("results.csv", path.relative_to(workdir)):
        assert (workdir / name).read_bytes() == (first / name).read_bytes()


def test_files_without_digests_are_checked_by_reading_them_and_a_workdir_grows_past_damage(first, tmp_path):
    workdir = shutil.copytree(first, tmp_path / "copy")
    for path in workdir.glob("records/*"):  # as an earlier release wrote them
        record = json.loads(path.read_text())
        path.write_text(
            json.dumps({key: record[key] for key in record.keys() - {"digest", "files", "troubles"}})
        )
    truncate(min(workdir.glob("predictions/*")))
    truncate(max(workdir.glob("weights/*")))
    run(workdir, {"method.softmax.alpha": (0.5, 1.0)})
    assert_cases_give_the_rows(workdir)
    for _, row in pd.read_csv(workdir / "results.csv").iterrows():
        assert l2d_jax.load_run(workdir, row).params


def test_a_users_file_in_a_workdir_stops_the_study_before_it_trains(first, tmp_path):
    workdir = shutil.copytree(first, tmp_path / "copy")
    (workdir / "tables.tex").write_text("edited for the paper")
    with pytest.raises(l2d_jax.L2DError, match=r"holds 'tables\.tex'"):
        run(workdir, {"seeds": (0, 1)})
    assert (workdir / "tables.tex").read_text() == "edited for the paper"
    assert count_trainings(workdir) == count_trainings(first)


@pytest.mark.parametrize(
    ("path", "sound", "diverged"),
    [
        (RATE, 0.01, ["complete", "embedding_nn"]),
        ("embedding.optimizer.learning_rate", 0.05, ["complete", "embedding_nn"]),
        ("predictor.embedding_nn.optimizer.learning_rate", 0.03, ["embedding_nn"]),
    ],
)
def test_a_diverged_run_is_marked_and_the_rest_of_its_sweep_is_as_without_it(
    first, tmp_path, capsys, path, sound, diverged
):
    workdir = shutil.copytree(first, tmp_path / "copy")
    run(workdir, {path: (1e30, sound)})
    rows, before = (pd.read_csv(folder / "results.csv") for folder in (workdir, first))
    marked = rows[rows["diverged"]]
    assert list(marked["predictor"]) == diverged and (marked[path] == 1e30).all()
    assert marked[["f05", "system_accuracy", "coverage"]].isna().all(axis=None)
    pd.testing.assert_frame_equal(rows[~rows["diverged"]].reset_index()[before.columns], before)
    report = (workdir / "tables.md").read_text()
    means, troubles = report[report.index("##") :].split("## Trainings that went wrong")
    assert f"{len(diverged)} of {len(rows)} rows DIVERGED" in report and "1e+30" in troubles
    assert "1e+30" not in means
    with pytest.raises(l2d_jax.L2DError, match="diverged"):
        l2d_jax.load_run(workdir, marked.iloc[0])
    main(["report", str(workdir), str(first), f"--out={tmp_path}/merged"])
    assert "diverged:" in capsys.readouterr().out


def test_tuning_never_chooses_a_diverged_run_and_a_study_of_nothing_else_says_so(first, tmp_path):
    rows = run(tmp_path / "tuned", {RATE: (1e30, 0.01), "tune": (RATE,)})
    assert list(rows[RATE]) == [0.01, 0.01] and not rows["diverged"].any()
    assert "2 trainings diverged" in (tmp_path / "tuned/report.html").read_text()
    rows = run(tmp_path / "all", {RATE: (1e30, 1e38), "tune": (RATE,)})
    assert list(rows["diverged"]) == [True, True] and rows[RATE].isna().all()
    assert "Every run has diverged" in (tmp_path / "all/report.html").read_text()


def test_a_warning_comes_again_on_every_start_and_stands_in_the_report(tmp_path, monkeypatch):
    changes = {"predictors": ("embedding_fixmatch",), "methods": ("confidence",)}
    changes |= {f"predictor.embedding_fixmatch.{name}": 1 for name in ("threshold", "optimizer.steps")}
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr(Records, "write")  # so that it stops after the predictor
        run(tmp_path, changes)
    for _ in ("resumed", "finished"):
        with notices.collected() as warnings:
            run(tmp_path, changes)
        assert len(warnings) == 1 and warnings[0].startswith("No pseudo-label")
        assert "Warning: No pseudo-label" in (tmp_path / "report.html").read_text()
