"""All that reads a model of an older format. It runs on opening, before the schema sees the fields."""

from typing import Any

Fields = dict[str, Any]  # of `model` in model.json


def migrated(model: Fields, version: int) -> Fields:
    """The fields in today's format, under which the model behaves as it did."""
    if version < 2:
        _to_format_2(model)
    if version < 3:
        _to_format_3(model)
    if model["best_reviewer_cut"] is None:  # it was fitted in format 1, whatever it was saved in
        model["best_reviewer_cut"] = model["confidence_cut"]
    return model


def _to_format_2(model: Fields) -> None:
    intake, router, history = model["intake"], model["router"], model["history"]
    intake |= {"text": None, "case_columns": []}
    for covariate in intake["covariates"]:
        covariate |= {"marks_gaps": False, "pools_rare": False}
    if "population" in router:
        router |= {"answers": None, "caution": 0.0}
    for holder in filter(None, (history, router.get("contexts"))):
        holder["reviews"] |= {"time": None, "weight": None}
    history |= {"p_label": None, "is_inferred": None}
    model["best_reviewer_cut"] = None


def _to_format_3(model: Fields) -> None:
    model["classifier"]["is_learnt"] = None
    if images := model["intake"]["images"]:
        images |= {
            "scale": None,
            "mean": [0.485, 0.456, 0.406],
            "deviation": [0.229, 0.224, 0.225],
            "probe": None,
        }
    if text := model["intake"]["text"]:
        text["as_saved"] = False
    if answers := model["router"].get("answers"):
        answers["temperature"] = 1.0
    model["history"] |= {"groups": None, "is_circular": False}
    model |= {"input_sample": None, "classifier_record": None, "skill_bound": None, "teaching": 0.0}
    model["copies"] = []
