"""Labels, answers and scores that are spread over a column for each class."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax import L2DError, Layout
from l2d_jax.cli.main import main
from l2d_jax.io.probabilities import read_probabilities
from tests.io.log import CASES, CLASSES, IDS, NUMBERS, PROBABILITIES, REVIEWS, RIGHT, WIDE, check, saved

ONE_HOT = pd.get_dummies(CASES["label"], dtype=float).assign(case=IDS)
COUNTS = pd.crosstab(REVIEWS["case"], REVIEWS["answer"])
NUMBERED = {"cat": 0, "dog": 1, "fox": 2}


@pytest.mark.parametrize("probabilities", [None, PROBABILITIES])
def test_one_hot_labels_are_named_and_then_read(probabilities):
    with pytest.raises(L2DError, match="--label_columns=cat,dog,fox"):
        check(cases=ONE_HOT, probabilities=probabilities)
    as_numpy_saves = ONE_HOT.assign(**{name: ONE_HOT[name].map("{:.18e}".format) for name in CLASSES})
    for cases in (ONE_HOT, ONE_HOT.astype(dict.fromkeys(CLASSES, bool)), as_numpy_saves):
        assert check(cases=cases, probabilities=probabilities, label_columns=CLASSES)["right"] == RIGHT


def test_one_hot_labels_beside_the_reviewers():
    both = WIDE.merge(ONE_HOT)
    assert check(both, both, label_columns=CLASSES)["right"] == RIGHT


@pytest.mark.parametrize(("cell", "message"), [(1, "c00.*second class"), (0.4, "neither 0 nor 1")])
def test_other_marks_are_refused(cell, message):
    with pytest.raises(L2DError, match=message):
        check(cases=ONE_HOT.assign(dog=ONE_HOT["dog"].mask(NUMBERS == 0, cell)), label_columns=CLASSES)


@pytest.mark.parametrize("prefix", ["", "votes_"])
@pytest.mark.parametrize("names", [{}, NUMBERED])
@pytest.mark.parametrize("fewer", [0, 1])
def test_counts_of_votes_are_no_reviewers(prefix, names, fewer):
    counts = (COUNTS - fewer).clip(0, 2 if fewer else None).rename(columns=names).add_prefix(prefix)
    counts.iloc[0, 0] = 1 if fewer else counts.iloc[0, 0]
    with pytest.raises(L2DError, match="count the votes"):
        check(counts.reset_index(), CASES.replace(names))


def test_reviewers_may_be_numbered_like_the_classes():
    wide = WIDE.replace(NUMBERED).rename(columns={"ann": 0, "bob": 1, "cyd": 2})
    assert list(check(wide, CASES.replace(NUMBERED))["right"].values()) == list(RIGHT.values())


def read(table, **layout):
    return read_probabilities(table, Layout(**layout), ["no", "yes"]).values


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("logits", {"no": [-1.0, 2], "yes": [np.log(3) - 1, 2]}),
        ("logits", {"logit_no": [5.0, 0], "logit_yes": [5 + np.log(3), 0], "fold": [3, 4]}),
        ("logits", {"score": [np.log(3), 0]}),
        ("sigmoids", {"no": [0.3, 0.1], "yes": [0.9, 0.1]}),
    ],
)
def test_scores_are_named_and_then_read(kind, columns):
    table = pd.DataFrame({"case": ["a", "b"], **columns})
    with pytest.raises(L2DError, match=f"--scores={kind}"):
        read(table)
    np.testing.assert_allclose(read(table, scores=kind), [[0.25, 0.75], [0.5, 0.5]], rtol=1e-6)


def test_probabilities_are_not_taken_for_logits():
    with pytest.raises(L2DError, match="probabilities already"):
        check(probabilities=PROBABILITIES, scores="logits")


def test_the_flag_for_a_file_of_logits(capsys):
    PROBABILITIES.set_index("case").map(np.log).add(3).to_csv("logits.csv")
    flags = f"--cases={saved(CASES, 'cases.csv')}", f"--reviews={saved(REVIEWS, 'reviews.csv')}"
    main(["check", *flags, "--logits=logits.csv"])
    assert "83.3" in capsys.readouterr().out


def test_a_dispatcher_takes_logits_too():
    model = l2d_jax.fit(CASES, REVIEWS, probabilities=PROBABILITIES)
    plain = l2d_jax.Dispatcher(model)(probabilities=[0.7, 0.15, 0.15])
    scored = l2d_jax.Dispatcher(model, layout=Layout(scores="logits"))(probabilities=np.log([14, 3, 3]))
    assert scored["expert"] == plain["expert"] and scored["p_model"] == pytest.approx(
        plain["p_model"], rel=1e-5
    )
