"""With a copy among the reviews, each command gives what it gives without."""

import pandas as pd
import pytest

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


def with_bot(world, count=600):
    """Twenty of its answers are too few to show that it copies the classifier."""
    bot = world.cases[["case"]].assign(expert="triage_bot", answer=CLASSES[world.posterior.argmax(axis=1)])
    return pd.concat([world.reviews, bot[:count]], ignore_index=True)


@pytest.fixture(scope="module")
def remembering(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    l2d_jax.save_model(l2d_jax.fit(PAST.cases, with_bot(PAST), probabilities=PAST.probabilities), folder)
    return l2d_jax.load_model(folder)


KEPT = l2d_jax.Layout(keep_reviewers="triage*")
ROTA = pd.DataFrame({"expert": ["a", "Triage_Bot"], "capacity": 600})


def test_decide_neither_hears_nor_asks_a_copy_that_the_fit_left_out(remembering):
    def decide(reviews, **flags):
        return l2d_jax.decide(remembering, reviews=reviews, probabilities=TODAY.probabilities, **flags)

    clean = decide(TODAY.reviews, rota=ROTA[:1])
    pd.testing.assert_frame_equal(decide(with_bot(TODAY, 20), rota=ROTA), clean)
    kept = decide(with_bot(TODAY, 20), rota=ROTA, layout=KEPT)
    assert kept["answers"].sum() == clean["answers"].sum() + 20 and "Triage_Bot" in set(kept["expert"])


def test_evaluate_and_onboard_leave_out_a_copy_that_the_fit_left_out(remembering):
    log, given = (TODAY.cases, with_bot(TODAY, 20)), {"probabilities": TODAY.probabilities}
    assert "left out 20 rows by 'triage_bot'" in l2d_jax.evaluate(remembering, *log, **given)["warnings"][0]
    updated, kept = (
        l2d_jax.onboard(remembering, *log, **given, layout=it) for it in (l2d_jax.Layout(), KEPT)
    )
    assert (updated.experts, updated.copies) == (remembering.experts, ("triage_bot",))
    assert "triage_bot" in kept.experts and not kept.copies


def test_the_dispatcher_neither_hears_nor_asks_a_copy_that_the_fit_left_out(remembering):
    def row(layout=l2d_jax.Layout(), **call):
        return l2d_jax.Dispatcher(remembering, layout=layout)([0.4, 0.3, 0.3], case="x", **call)

    assert row(answers={"triage_bot": "cat"}) == row(answers={}) != row(KEPT, answers={"triage_bot": "cat"})
    assert row(available=["triage_bot"])["expert"] is None
    assert row(KEPT, available=["triage_bot"])["expert"] == "triage_bot"


def test_route_sends_no_case_to_a_copy_that_the_fit_left_out(remembering):
    left_out, kept = (
        l2d_jax.route(remembering, probabilities=TODAY.probabilities, rota=ROTA, layout=layout)["expert"]
        for layout in (l2d_jax.Layout(), KEPT)
    )
    assert "Triage_Bot" in set(kept) - set(left_out)


def test_a_study_on_own_data(tmp_path):
    World(PAST.cases, with_copies(PAST), PAST.probabilities, PAST.features).write(tmp_path)
    assert read_folder(tmp_path, FolderSettings(), 32).reviewers == ("007", "a", "b")
    assert "gold" in read_folder(tmp_path, FolderSettings(keep_reviewers="gold"), 32).reviewers
