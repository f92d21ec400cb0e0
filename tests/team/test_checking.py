import pandas as pd
import pytest

import l2d_jax
from tests.team.world import CLASSES, PAST, make_world


def test_counts_by_hand():
    cases = pd.DataFrame({"case": list("pqrs"), "label": list("xxyy")})
    reviews = pd.DataFrame({"case": list("ppq"), "expert": list("aba"), "answer": list("xyy")})
    summary = l2d_jax.check(cases, reviews)
    assert [summary[key] for key in ("cases", "reviewed_cases", "reviews")] == [4, 2, 3]
    assert [(row["answers"], row["accuracy"]["value"]) for row in summary["reviewers"]] == [(2, 0.5), (1, 0)]


def test_a_sound_log_raises_no_warning():
    assert l2d_jax.check(PAST.cases, PAST.reviews, probabilities=PAST.probabilities)["warnings"] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reviews": make_world(skill={"a": (0.33,) * 3}).reviews}, "No better than guessing: 'a'"),
        ({"reviews": make_world(skill={"a": (1, 1, 1)}).reviews}, "Never wrong: 'a'"),
        ({"cases": PAST.cases.assign(group="g", split=["train", "test"] * 300)}, "more than one split"),
        (
            {"probabilities": PAST.probabilities.set_axis(["case", *CLASSES[[1, 2, 0]]], axis=1)},
            "columns named",
        ),
        ({"probabilities": pd.get_dummies(PAST.cases.set_index("case")["label"], dtype=float)}, "trained on"),
    ],
)
def test_diagnostics(change, message):
    files = {"cases": PAST.cases, "reviews": PAST.reviews, "probabilities": PAST.probabilities}
    assert message in " ".join(l2d_jax.check(**files | change)["warnings"])


def test_na_is_a_gap_unless_it_is_named_as_a_class():
    table = pd.DataFrame({"case": list("pqrs"), "label": ["x", "y", "x", "NA"], "a": ["x", "NA", "y", "x"]})
    summary = l2d_jax.check(table, table)
    assert (summary["reviews"], summary["labelled_cases"]) == (3, 3) and "--classes" in summary["warnings"][0]
    assert l2d_jax.check(table, table, layout=l2d_jax.Layout(classes=["x", "y", "NA"]))["reviews"] == 4


def test_large_ids_survive_a_float_column_and_a_number_can_be_a_skip():
    cases = pd.DataFrame({"case": [2**40, 2**40 + 1], "label": [0, 1]})
    reviews = cases.astype(float).assign(expert=12345678901.0, answer=[0, -1])
    [reviewer] = l2d_jax.check(cases, reviews, layout=l2d_jax.Layout(skip=-1))["reviewers"]
    assert (reviewer["expert"], reviewer["answers"]) == ("12345678901", 1)


def test_a_dataframe_without_ids_is_joined_by_position():
    cases = pd.DataFrame({"case": [2, 0, 1], "label": list("xyy")})
    summary = l2d_jax.check(
        cases, pd.DataFrame({"a": list("xyy")}), probabilities=pd.DataFrame({"x": [1, 0, 0], "y": [0, 1, 1]})
    )
    assert summary["classifier_accuracy"] == summary["reviewers"][0]["accuracy"]["value"] == 1
