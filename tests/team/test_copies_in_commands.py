"""With a copy among the reviews, each command gives what it gives without."""

import pandas as pd

import l2d_jax
from l2d_jax.studies.folder import FolderSettings, read_folder
from tests.team.world import CLASSES, PAST, TODAY, World


def with_copies(world):
    copies = {"gold": world.cases["label"], "prediction": CLASSES[world.posterior.argmax(axis=1)]}
    long = world.cases[["case"]].assign(**copies).melt("case", var_name="expert", value_name="answer")
    return pd.concat([long, world.reviews], ignore_index=True)


def test_fit(model, routes):
    fitted = l2d_jax.fit(PAST.cases, with_copies(PAST), probabilities=PAST.probabilities)
    assert fitted.experts == model.experts
    pd.testing.assert_frame_equal(l2d_jax.route(fitted, probabilities=TODAY.probabilities), routes)


def test_evaluate(model):
    given, clean = (
        l2d_jax.evaluate(model, TODAY.cases, reviews, probabilities=TODAY.probabilities)
        for reviews in (with_copies(TODAY), TODAY.reviews)
    )
    assert given["accuracy"] == clean["accuracy"] and given["caveat"] is None


def test_onboard(model):
    updated = l2d_jax.onboard(model, TODAY.cases, with_copies(TODAY), probabilities=TODAY.probabilities)
    assert updated.experts == model.experts


def test_decide(model):
    given, clean = (
        l2d_jax.decide(model, reviews=reviews, probabilities=TODAY.probabilities)
        for reviews in (with_copies(TODAY), TODAY.reviews)
    )
    pd.testing.assert_frame_equal(given, clean)


def test_a_study_on_own_data(tmp_path):
    World(PAST.cases, with_copies(PAST), PAST.probabilities, PAST.features).write(tmp_path)
    assert read_folder(tmp_path, FolderSettings(), 32).reviewers == ("007", "a", "b")
    assert "gold" in read_folder(tmp_path, FolderSettings(keep_reviewers="gold"), 32).reviewers
