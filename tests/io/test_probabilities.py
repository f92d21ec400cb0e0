"""Classifiers' outputs and embeddings, as they are saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from l2d_jax import L2DError, Layout
from l2d_jax.io.matrices import read_features
from l2d_jax.io.probabilities import read_probabilities
from tests.io.log import CASES, CLASSES, IDS, NUMBERS, PROBABILITIES, TOP, check, saved

VALUES = PROBABILITIES[CLASSES].to_numpy()
SCORE = NUMBERS / 60
BY_SCORE = np.argsort(-VALUES, axis=1)


def read(table, known=tuple(CLASSES), **layout):
    matrix = read_probabilities(saved(table, "outputs.csv"), Layout(**layout), known)
    return matrix.in_order(known, "classes", str).rows(pd.Series(IDS))


def renamed(names):
    return PROBABILITIES.set_axis([*names, "case"], axis=1)


def outputs(**columns):
    return pd.DataFrame({"case": IDS} | columns)


@pytest.mark.parametrize(
    ("table", "layout"),
    [
        (PROBABILITIES.assign(true_label=CASES["label"], prediction=TOP, path="a b, c"), {}),
        (PROBABILITIES.assign(entropy=0.8, fold=NUMBERS % 5), {}),
        (renamed(f"p({name})" for name in CLASSES).assign(logit_cat=1, logit_dog=2, logit_fox=3), {}),
        (renamed(f"{name.upper()}_prob" for name in CLASSES).assign(max_prob=0.7), {}),
        (renamed([0, 1, 2]), {"classes": CLASSES}),
        (renamed(["V9", "V10", "V11"]).sort_index(axis=1), {"classes": CLASSES}),
        (renamed("xyz").assign(w=0.5), {"probability_columns": list("zyx"), "classes": CLASSES[::-1]}),
        (outputs(all=VALUES.tolist()), {"classes": CLASSES}),
        (outputs(label=TOP, score=0.7), {}),
        (outputs(labels=CLASSES[BY_SCORE].tolist(), scores=[[0.7, 0.15, 0.15]] * 60), {}),
        (outputs(labels=CLASSES[BY_SCORE[:, :2]].tolist(), scores=[[0.7, 0.15]] * 60), {"classes": CLASSES}),
        (outputs(label=CASES["label"], predicted=TOP, confidence=0.7), {}),
        (
            outputs(a=CASES["label"], b=TOP, c=0.7, d=0.1),
            {"prediction_column": "b", "probability_columns": "c"},
        ),
    ],
)
def test_every_form_gives_the_same_probabilities(table, layout):
    np.testing.assert_allclose(read(table, **layout), VALUES, atol=1e-6)


def test_a_class_that_no_label_has_is_kept():
    matrix = read_probabilities(renamed(f"p_{name}" for name in CLASSES), Layout(), ["cat", "dog"])
    assert matrix.columns == tuple(CLASSES)


@pytest.mark.parametrize(
    ("table", "classes", "layout"),
    [
        (outputs(score=SCORE), ("0", "1"), {}),
        (outputs(prediction=(SCORE > 0.5) * 1, probability=SCORE), ("0", "1"), {}),
        (outputs(prob=SCORE), ("No", "Yes"), {}),
        (outputs(p_ham=SCORE), ("spam", "ham"), {}),
        (outputs(p_not_spam=SCORE), ("spam", "not spam"), {}),
        (outputs(score=SCORE), ("spam", "ham"), {"positive_class": "ham"}),
        (outputs(score=SCORE), ("1", "0"), {"positive_class": 0}),
        (
            outputs(label=np.where(SCORE > 0.5, "ham", "spam"), score=np.maximum(SCORE, 1 - SCORE)),
            ("spam", "ham"),
            {},
        ),
    ],
)
def test_one_score_for_two_classes(table, classes, layout):
    np.testing.assert_allclose(read(table, classes, **layout)[:, 1], SCORE, atol=2e-4)


@pytest.mark.parametrize(
    ("table", "known", "message"),
    [
        (outputs(score=SCORE), ("ham", "spam"), "--positive_class"),
        (outputs(p_not_spam=SCORE), ("ham", "spam"), "--positive_class"),
        (outputs(confidence=SCORE), ("0", "1"), "--positive_class"),
        (outputs(score=SCORE - 0.5), ("0", "1"), "line 2.* not a probability"),
        (outputs(label=NUMBERS % 2, score=SCORE), ("0", "1"), "--prediction_column=label.*--positive_class"),
        (outputs(score=SCORE), CLASSES, "a column for each class"),
        (renamed([0, 1, 2]), CLASSES, "order with --classes"),
        (outputs(a=CASES["label"], b=TOP, score=0.7), CLASSES, "--prediction_column"),
        (
            renamed("a_" + name for name in CLASSES).merge(renamed("b_" + name for name in CLASSES)),
            CLASSES,
            "several sets",
        ),
        (PROBABILITIES.assign(dog=["x", *VALUES[1:, 1]]), CLASSES, "line 2.*'dog'"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_flag(table, known, message):
    with pytest.raises(L2DError, match=message):
        read(table, tuple(known))


def test_the_true_label_beside_a_score_is_not_taken_for_the_prediction():
    with pytest.raises(L2DError, match="--prediction_column"):
        check(probabilities=outputs(label=CASES["label"], guess="LABEL_0", score=0.7))


def test_a_stray_label_is_blamed_and_not_the_decorated_columns():
    with pytest.raises(L2DError, match=r"line 2.*'ant' is not one of the classes \('cat'"):
        check(
            cases=CASES.assign(label=["ant", *CASES["label"][1:]]),
            probabilities=renamed("p_" + name for name in CLASSES),
        )


def test_an_array_on_disk_needs_its_ids():
    np.save("outputs.npy", VALUES)
    with pytest.raises(L2DError, match=r"ids.*numpy\.savez"):
        read(Path("outputs.npy"))
    np.savez("outputs.npz", case=IDS[::-1], probabilities=VALUES[::-1])
    np.testing.assert_allclose(read(Path("outputs.npz"), classes=CLASSES), VALUES, atol=1e-6)


@pytest.mark.parametrize("way", ["frame", "lists.csv", "arrays.csv", "table.parquet", "table.jsonl"])
def test_embeddings_in_one_column(way):
    values = np.random.default_rng(0).normal(size=(60, 20)).astype(np.float32)
    table = outputs(text="some words", embedding=values.tolist() if way == "lists.csv" else list(values))
    table.to_csv("lists.csv"), table.to_csv("arrays.csv"), table.to_parquet("table.parquet")
    table.to_json("table.jsonl", orient="records", lines=True)
    matrix = read_features(table if way == "frame" else way, Layout())
    np.testing.assert_allclose(matrix.rows(pd.Series(IDS)), values, atol=1e-6)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([np.zeros(2000)] * 60, "shortened"),
        ([[1, 2]] * 59 + [[1]], "line 61.* list of 2"),
        ("word", "drop the column"),
    ],
)
def test_features_that_are_no_matrix_are_refused(cells, message):
    with pytest.raises(L2DError, match=message):
        read_features(saved(outputs(x=cells), "features.csv"), Layout())


@pytest.mark.parametrize(
    ("table", "flag"),
    [
        (outputs(score=SCORE), "--positive_class"),
        (outputs(scores=[[1 - score, score] for score in SCORE.tolist()]), "--classes"),
    ],
)
def test_a_flag_that_reversed_the_fits_classes_cannot_be_left_out_later(table, flag):
    path, classes = saved(table, "outputs.csv"), ("0", "1")
    assert read_probabilities(path, Layout(), classes, as_fitted=classes).values[:, 1] == pytest.approx(SCORE)
    with pytest.raises(L2DError, match=flag):
        read_probabilities(path, Layout(), classes, as_fitted=classes[::-1])
