"""Both studies on a user's folder."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import l2d_jax
from tests.samples import clustered_cases, patterned_images

CLASSES = np.array(["a", "b", "$rare"])
FORMULA = "=1+1"


def write_log(folder, reviews=True):
    """Two busy reviewers are right on one class each, and the third class has seven cases."""
    random = np.random.default_rng(0)
    drawn = clustered_cases(random, 600, classes=2, width=4, spread=1.6)
    ids, labels = [f"{number:04}" for number in range(600)], np.where(np.arange(600) < 7, 2, drawn.labels)
    folder.mkdir()
    pd.DataFrame({"case": ids, "label": CLASSES[labels]}).to_csv(folder / "cases.csv", index=False)
    np.savez(folder / "features.npz", case=ids, features=drawn.features)
    people = {FORMULA: (0.6, 0), "007": (0.6, 1), "idle": (0.02, 0), "x": (0.2, 0), "y": (0.2, 1)}
    log = pd.DataFrame(
        {
            "case": ids[case],
            "expert": name,
            "answer": CLASSES[strength if random.random() < 0.7 else labels[case]],
        }
        for name, (share, strength) in people.items()
        for case in np.flatnonzero(random.random(600) < share)
    )
    if reviews:
        log.to_csv(folder / "reviews.csv", index=False)
    return log


def small(name, folder, **changes):
    config = l2d_jax.load_config(name)
    config.update(dataset=folder, seeds=0, **changes)
    config.embedding.width, config.embedding.optimizer.steps = 8, 50
    config.embedding.batch_size = 32
    config.deferral.optimizer.update(steps=50, learning_rate=0.01)
    return config


def test_real_reviewers_are_scored_on_their_own_answers_and_what_is_short_is_reported(tmp_path):
    log = write_log(tmp_path / "log")
    config = small("limited_own", tmp_path / "log", predictors="constant_rate", methods="confidence")
    config.update(experts=("pooled", FORMULA, "007", "idle"), labels_per_class=(2, 20, 500))
    rows = l2d_jax.run(config, tmp_path / "run")
    assert set(rows["expert"]) == {"pooled", FORMULA, "007"}
    assert set(rows["labels_per_class"].dropna()) == {2, 20, 500}
    assert rows.query("labels_per_class == 20")["expert_labels_used"].between(40, 47).all()
    page = (tmp_path / "run/report.html").read_text()
    for remark in ("Left out idle", "too few answers in", "no test split"):
        assert remark in page
    assert f"'{FORMULA}" in (tmp_path / "run/results.csv").read_text()

    cases = l2d_jax.load_run(tmp_path / "run", expert="007", predictor="complete").predictions
    answers = log.query("expert == '007'").set_index("case")["answer"]
    everyone = pd.read_parquet(tmp_path / "run/predictions")
    assert set(cases["case"]) == set(answers.index) & set(everyone["case"])
    assert list(cases["expert_correct"]) == list(answers[cases["case"]].to_numpy() == cases["label"])

    stored = pd.read_csv(tmp_path / "run/results.csv").query("expert.str.contains('=')").iloc[0]
    assert l2d_jax.load_run(tmp_path / "run", stored).row["expert"] == FORMULA

    (tmp_path / "log").rename(tmp_path / "moved")
    config.dataset = tmp_path / "moved"
    pd.testing.assert_frame_equal(l2d_jax.run(config, tmp_path / "run"), rows)
    log.iloc[1:].to_csv(tmp_path / "moved/reviews.csv", index=False)
    with pytest.raises(l2d_jax.L2DError, match="other data"):
        l2d_jax.run(config, tmp_path / "run")
    (tmp_path / "moved").rename(tmp_path / "log")
    config.dataset, config.routing.budget = tmp_path / "log", 0.5
    l2d_jax.run(config, tmp_path / "other")
    with pytest.raises(l2d_jax.L2DError, match="different data"):
        l2d_jax.report_studies([tmp_path / "run", tmp_path / "other"], tmp_path / "both")


@pytest.mark.slow
def test_suggested_cases_are_among_those_that_a_reviewer_answered(tmp_path):
    write_log(tmp_path / "log")
    config = small("limited_own", tmp_path / "log", predictors="class_rate", methods="compare_confidence")
    config.update(experts="007", labels_per_class=20, selection="suggested", artificial="soft")
    row = l2d_jax.run(config, tmp_path / "run").iloc[1]
    # A case without an answer would count as a wrong one, even in the class where they are always right.
    assert row["system_accuracy"] > max(row["classifier_accuracy"], row["expert_accuracy"])


@pytest.mark.parametrize(("reviews", "experts"), [(True, {"real"}), (False, {"stable", "variable"})])
def test_unseen_experts_are_real_where_there_is_a_log(reviews, experts, tmp_path):
    write_log(tmp_path / "log", reviews)
    rows = l2d_jax.run(small("population_own", tmp_path / "log", methods="confidence"), tmp_path / "run")
    assert set(rows["experts"]) == experts and set(rows["shift"]) == {"id", "ood"}
    cases = pd.read_parquet(tmp_path / "run/predictions").groupby(["experts", "shift"])
    expected = rows.sort_values(["experts", "shift"])["system_accuracy"]
    np.testing.assert_allclose(cases["team_correct"].mean(), expected)
    assert ("simulated" in (tmp_path / "run/tables.md").read_text()) != reviews


def test_a_folder_of_images_gets_simulated_experts(tmp_path):
    labels, folder = np.arange(120) % 2, tmp_path / "log"
    (folder / "images").mkdir(parents=True)
    for number, image in enumerate(patterned_images(np.random.default_rng(0), labels, (8, 8, 3))):
        Image.fromarray(image).save(folder / "images" / f"{number}.png")
    pd.DataFrame({"case": range(120), "label": labels}).to_csv(folder / "cases.csv", index=False)
    config = small(
        "limited_own", folder, predictors="constant_rate", methods="confidence", labels_per_class=2
    )
    config.encoder.name, config.pipeline.calibration = "pixels", "temperature"
    rows = l2d_jax.run(config, tmp_path / "run").groupby("expert").first()
    assert list(rows.index) == ["H60", "H90"] and (rows["classifier_accuracy"] > 0.9).all()
    assert rows["expert_accuracy"]["H60"] < rows["expert_accuracy"]["H90"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset": ""}, "Give --config.dataset=FOLDER"),
        ({"dataset": "nowhere"}, "no such folder"),
        ({"experts": "nobody"}, "a reviewer's id, such as"),
        ({"experts": "idle"}, "No expert has enough answers"),
        ({"target": "strength"}, "set target=answer"),
    ],
)
def test_what_cannot_run_is_refused_first(changes, message, tmp_path):
    write_log(tmp_path / "log")
    config = small("limited_own", tmp_path / "log")
    config.update(changes)
    with pytest.raises(l2d_jax.L2DError, match=message):
        l2d_jax.run(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()
