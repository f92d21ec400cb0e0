"""Models that a release saved give the routes that it gave."""

import pandas as pd
import pytest

import l2d_jax
from tests.compatibility.stored import RELEASE, assert_contains, read_json

MODELS = RELEASE / "models"
NAMES = ("bayes", "softmax_on_features", "ifd", "pop_qc", "confidence", "triage")


@pytest.fixture(autouse=True)
def beside_the_data(monkeypatch):
    monkeypatch.chdir(RELEASE / "data")


def inputs_of(name):
    return read_json(MODELS / name / "input.json")


def assert_routes(model, name, stored_file, **limits):
    stored = pd.read_csv(
        MODELS / name / stored_file, dtype=dict.fromkeys(["case", "expert", "prediction"], "str")
    )
    routes = l2d_jax.route(model, "cases.csv", **inputs_of(name), **limits)
    assert list(routes)[: len(stored.columns)] == list(stored) and stored["expert"].notna().any()
    pd.testing.assert_frame_equal(routes[list(stored)], stored, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_model_routes_as_it_did_and_again_once_saved_anew(name, tmp_path):
    model = l2d_jax.load_model(MODELS / name / "model")
    assert name.startswith(model.method) and set(model.classes) == {"cat", "dog", "émeu"}
    assert "a" in model.experts
    assert_routes(model, name, "routes.csv")
    l2d_jax.save_model(model, tmp_path)
    assert_routes(tmp_path, name, "routes.csv")


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_model_is_saved_with_the_same_fields_and_arrays(name, tmp_path):
    l2d_jax.save_model(l2d_jax.load_model(MODELS / name / "model"), tmp_path)
    stored, today = read_json(MODELS / name / "model/model.json"), read_json(tmp_path / "model.json")
    assert_contains(today["model"], stored["model"], tolerance=0)
    if today["format_version"] == stored["format_version"]:
        # The digest covers the arrays' bytes. Only the name of their folder is drawn anew.
        assert today | {"arrays": ""} == stored | {"arrays": ""}


@pytest.mark.parametrize("name", ["bayes", "ifd", "pop_qc"])
def test_a_stored_model_onboards_a_reviewer_as_it_did(name, tmp_path):
    model = l2d_jax.onboard(MODELS / name / "model", "cases.csv", "third_reviewer.csv", **inputs_of(name))
    l2d_jax.save_model(model, tmp_path)
    assert_routes(tmp_path, name, "onboarded.csv")


def test_a_reviewer_unknown_to_a_stored_model_gets_the_same_cases_and_note():
    assert_routes(MODELS / "bayes/model", "bayes", "on_rota.csv", rota="rota.csv")


def test_a_stored_model_must_be_fitted_again_for_decisions_and_costs(tmp_path):
    l2d_jax.save_model(l2d_jax.load_model(MODELS / "bayes/model"), tmp_path)
    costs = pd.DataFrame({"label": ["cat"], "decision": ["dog"], "cost": [3]})
    for function in l2d_jax.decide, l2d_jax.route:
        for model in MODELS / "bayes/model", tmp_path:
            with pytest.raises(l2d_jax.L2DError, match=r"earlier release.*fit again"):
                function(model, "cases.csv", **inputs_of("bayes"), costs=costs)
        with pytest.raises(l2d_jax.L2DError, match=r"ifd does not learn.*--method=bayes"):
            function(MODELS / "ifd/model", "cases.csv", **inputs_of("ifd"), costs=costs)


def test_a_stored_model_is_evaluated_as_it_was(tmp_path):
    stored = read_json(MODELS / "bayes/evaluation.json")
    today = l2d_jax.evaluate(
        MODELS / "bayes/model", "cases.csv", "reviews.csv", **inputs_of("bayes"), slices=["channel", "age"]
    )
    for sentences in ("findings", "warnings"):  # their wording is free
        assert isinstance(today[sentences], type(stored.pop(sentences)))
    assert_contains(today, stored, tolerance=1e-4)
    l2d_jax.write_report(read_json(MODELS / "bayes/evaluation.json"), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} >= {"evaluation.json", "report.html", "tables.tex"}
