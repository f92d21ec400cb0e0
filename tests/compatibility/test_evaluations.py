"""A stored model is evaluated as its release evaluated it, and the stored evaluation.json still renders."""

import shutil
from pathlib import Path

import pytest

import l2d_jax
from tests.compatibility.stored import assert_contains, read_json

STORED = [
    ("de4e010/models/bayes", {"slices": ["channel", "age"]}),
    ("f89e09e/models/with_times", {"slices": "channel", "target_error": 0.4}),
]
# The advice and the sentences are free, and the ends of intervals move with their method.
FREE = {"format_version", "findings", "warnings", "advice", "low", "high", "fee"}


def point_values(stored, free=FREE):
    if isinstance(stored, dict):
        return {
            key: point_values(value, FREE if key in ("cost_curve", "promise") else free)
            for key, value in stored.items()
            if key not in free
        }
    return [point_values(value, free) for value in stored] if isinstance(stored, list) else stored


@pytest.mark.parametrize(("name", "flags"), STORED)
def test_a_stored_model_is_evaluated_as_it_was(name, flags, monkeypatch):
    folder = Path(__file__).parent / name
    monkeypatch.chdir(folder.parents[1] / "data")
    stored, inputs = read_json(folder / "evaluation.json"), read_json(folder / "input.json")
    log = folder / "model", "cases.csv", "reviews.csv"
    # Those releases ran decide at its own fee and all else at 0, and charged for no review.
    today = l2d_jax.evaluate(*log, **inputs, **flags, fee=0)
    assert_contains(today, point_values(stored, FREE | {"decide"}), tolerance=1e-4)
    if "decide" in stored["accuracy"]:
        today["accuracy"]["decide"] = l2d_jax.evaluate(*log, **inputs)["accuracy"]["decide"]
    assert_contains(today["accuracy"], stored["accuracy"], tolerance=0.035)  # a case is 0.017


@pytest.mark.parametrize("name", dict(STORED))
def test_a_stored_evaluation_gives_a_report_with_its_figures(name, tmp_path):
    stored = read_json(Path(__file__).parent / name / "evaluation.json")
    shutil.copy(Path(__file__).parent / name / "evaluation.json", tmp_path)  # as that release left its folder
    l2d_jax.write_report(stored, tmp_path)
    assert read_json(tmp_path / "evaluation.json") == stored
    page, latex = ((tmp_path / file).read_text() for file in ("report.html", "tables.tex"))
    assert stored.get("advice", {"action": "Too few labels to tell"})["action"] in page
    for key, words in {"team": "route", "model": "the model alone"}.items():
        [row] = [line for line in latex.splitlines() if line.split("&")[0].strip() == words]
        assert f"{100 * (1 - stored['accuracy'][key]['value']):.1f} (" in row
