"""Models that a release saved give the routes that it gave."""

import pandas as pd
import pytest

import l2d_jax
from tests.compatibility.stored import RELEASE, RELEASES, assert_contains, read_json

MODELS = RELEASE / "models"
EVERY_MODEL = sorted(RELEASES.glob("*/models/*"))
NEWCOMERS = {"de4e010": "third_reviewer.csv", "f89e09e": "newcomer.csv"}
TEXTS = dict.fromkeys(["case", "expert", "prediction", "decision"], "str")


@pytest.fixture(autouse=True)
def beside_the_data(monkeypatch):
    monkeypatch.chdir(RELEASE / "data")


@pytest.fixture
def folder(request, monkeypatch):
    monkeypatch.chdir(request.param.parents[1] / "data")
    return request.param


def for_each_with(file):
    folders = [folder for folder in EVERY_MODEL if (folder / file).exists()]
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.name, indirect=True)


def inputs_of(name):
    return read_json(MODELS / name / "input.json")


def assert_stored(path, command, model, *reviews, **terms):
    stored = pd.read_csv(path, dtype=TEXTS)
    today = command(model, "cases.csv", *reviews, **read_json(path.with_name("input.json")), **terms)
    assert stored["expert"].notna().any()
    if "note" in stored:  # which then marked reviewers with no history
        assert list(today["no_history"].notna()) == list(stored.pop("note").notna())
    if path.parent.name == "confidence":  # under which all reviewers tie, and the draw among them is free
        assert list(today["expert"].notna()) == list(stored.pop("expert").notna())
    pd.testing.assert_frame_equal(today[list(stored)], stored, rtol=0, atol=1e-4)


@for_each_with("routes.csv")
def test_a_stored_model_routes_as_it_did_and_again_once_saved_anew(folder, tmp_path):
    model = l2d_jax.load_model(folder / "model")
    assert set(model.classes) == {"cat", "dog", "émeu"} and "a" in model.experts
    assert_stored(folder / "routes.csv", l2d_jax.route, model)
    l2d_jax.save_model(model, tmp_path)
    assert_stored(folder / "routes.csv", l2d_jax.route, tmp_path)

    stored, today = read_json(folder / "model/model.json"), read_json(tmp_path / "model.json")
    assert_contains(today["model"], stored["model"], tolerance=0)
    if today["format_version"] == stored["format_version"]:  # so a new field needs a new version
        # The digest covers the arrays' bytes. Only the name of their folder is drawn anew.
        assert today | {"arrays": ""} == stored | {"arrays": ""}


@for_each_with("onboarded.csv")
def test_a_stored_model_onboards_a_reviewer_as_it_did(folder, tmp_path):
    reviews, inputs = NEWCOMERS[folder.parents[1].name], read_json(folder / "input.json")
    l2d_jax.save_model(l2d_jax.onboard(folder / "model", "cases.csv", reviews, **inputs), tmp_path)
    assert_stored(folder / "onboarded.csv", l2d_jax.route, tmp_path)


@for_each_with("decisions.csv")
def test_a_stored_model_weighs_answers_and_costs_as_it_did(folder):
    model = l2d_jax.load_model(folder / "model")
    assert_stored(folder / "decisions.csv", l2d_jax.decide, model, "answers_so_far.csv", costs="costs.csv")
    assert_stored(folder / "priced.csv", l2d_jax.route, model, costs="costs.csv", rota="rota.csv")


@for_each_with("on_rota.csv")
def test_a_reviewer_unknown_to_a_stored_model_gets_the_same_cases_and_note(folder):
    assert_stored(folder / "on_rota.csv", l2d_jax.route, folder / "model", rota="rota.csv")


def test_a_model_of_format_1_must_be_fitted_again_for_decisions_and_costs(tmp_path):
    l2d_jax.save_model(l2d_jax.load_model(MODELS / "bayes/model"), tmp_path)
    costs = pd.DataFrame({"label": ["cat"], "decision": ["dog"], "cost": [3]})
    for function in l2d_jax.decide, l2d_jax.route:
        for model in MODELS / "bayes/model", tmp_path:
            with pytest.raises(l2d_jax.L2DError, match=r"earlier release.*fit again"):
                function(model, "cases.csv", **inputs_of("bayes"), costs=costs)
        with pytest.raises(l2d_jax.L2DError, match=r"ifd does not learn.*--method=bayes"):
            function(MODELS / "ifd/model", "cases.csv", **inputs_of("ifd"), costs=costs)
