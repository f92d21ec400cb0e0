"""A workdir that grows, what it keeps of each run, and the report of several."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.cli.main import main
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


def test_an_addition_that_failed_can_be_taken_back(first, tmp_path):
    workdir = shutil.copytree(first, tmp_path / "copy")
    with pytest.raises(l2d_jax.L2DError, match="finite"):
        run(workdir, {RATE: (0.01, 1e38), "tune": (RATE,), "methods": ("softmax", "triage")})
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
