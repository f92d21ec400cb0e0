"""A study gets the margins that the three steps give on arrays, and that `fit` gives on its log."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import l2d_jax
from l2d_jax.deferral.settings import FOR_A_LOG
from l2d_jax.settings import flatten
from l2d_jax.team import fitting
from tests.samples import clustered_cases, slow_but

SIZES, CLASSES = (300, 150, 100), np.array(["a", "b", "c"])
SPLITS = np.repeat(["train", "validation", "test"], SIZES)
RANDOM = np.random.default_rng(0)
CASES = clustered_cases(RANDOM, sum(SIZES), classes=3, width=4, spread=1.3)
# `fit` numbers the classes as they first occur, and a network's random weights go by those numbers.
FIRST_OF_CLASS = np.unique(CASES.labels, return_index=True)[1]
CASES = CASES.at(np.append(FIRST_OF_CLASS, np.setdiff1d(range(sum(SIZES)), FIRST_OF_CLASS)))
IS_CORRECT = RANDOM.random(sum(SIZES)) < np.array([0.97, 0.7, 0.4])[CASES.labels]
ANSWERS = np.where(IS_CORRECT, CASES.labels, (CASES.labels + 1) % 3)
IDS = pd.Index([f"{number:03}" for number in range(sum(SIZES))], name="case")


def study(folder, answered, settings, probabilities=None):
    """The last run of the limited-expert study on these cases, as a folder."""
    pd.DataFrame({"label": CLASSES[CASES.labels], "split": SPLITS}, IDS).to_csv(folder / "cases.csv")
    pd.DataFrame({"expert": "reviewer", "answer": CLASSES[ANSWERS]}, IDS)[answered].to_csv(
        folder / "reviews.csv"
    )
    if probabilities is None:
        np.savez(folder / "features.npz", case=IDS.to_numpy(str), features=CASES.features)
    else:
        pd.DataFrame(probabilities, IDS, CLASSES).to_csv(folder / "probabilities.csv")
    config = l2d_jax.base_config("limited")
    config.update_from_flattened_dict({"dataset": str(folder), "experts": "reviewer"} | settings)
    return l2d_jax.load_run(folder / "workdir", l2d_jax.run(config, folder / "workdir").iloc[-1])


def test_a_study_and_the_three_steps_give_the_same_margins(tmp_path):
    of_embedding = {
        "embedding.width": 8,
        "embedding.optimizer.steps": 60,
        "embedding.optimizer.learning_rate": 0.03,
    }
    of_expertise = {
        "views.source": "features",
        "predictor.embedding_fixmatch.optimizer.steps": 60,
        "predictor.embedding_fixmatch.optimizer.average": 0.0,
        "predictor.embedding_fixmatch.threshold": 0.6,
    }
    of_deferral = {"deferral.optimizer.steps": 60, "deferral.optimizer.learning_rate": (1e-4, 2e-2)}
    # The study asks about every training case that has an answer, in an order of its own.
    answered = (SPLITS != "train") | (RANDOM.random(len(SPLITS)) < 0.2)
    runs = {"seeds": 3, "predictors": "embedding_fixmatch", "methods": "softmax", "labels_per_class": 100}
    tuned = {"tune": "deferral.optimizer.learning_rate"}
    saved = study(tmp_path, answered, runs | tuned | of_embedding | of_expertise | of_deferral)

    train, known = SPLITS == "train", SPLITS != "test"
    inputs, labels, answers = (
        CASES.features[known],
        CASES.labels[known],
        np.where(answered & train, ANSWERS, -1)[known],
    )
    embedding = l2d_jax.train_embedding(
        inputs, labels, seed=3, validation=~train[known], settings=of_embedding
    )
    few = (array[train[known]] for array in (inputs, labels, answers))
    expertise = l2d_jax.train_expertise(
        embedding, *few, predictor="embedding_fixmatch", seed=3, settings=of_expertise
    )
    filled = expertise.artificial_answers(inputs, labels, answers)
    router = l2d_jax.train_deferral(
        embedding, inputs, labels, filled, method="softmax", seed=3, settings=of_deferral
    )

    routes, stored = router(CASES.features[~known]), saved.predictions
    np.testing.assert_allclose(routes.scores[:, 0], stored["score"], atol=1e-4)
    assert list(CLASSES[routes.prediction]) == list(stored["prediction"])
    assert list(routes.expert == 0) == list(stored["deferred"]) and 0.1 < stored["deferred"].mean() < 0.9


@pytest.mark.parametrize("method", slow_but(("bayes", "softmax"), ["bayes", "ifd", "softmax", "pop_qi"]))
def test_a_study_and_fit_give_the_same_margins(method, tmp_path, optimised):
    # Biased, and as good as perfect on the train split, like a network that has trained on it.
    logits = 2 * CASES.log_probs + [1, 0, -1] + 9 * np.eye(3)[CASES.labels] * (SPLITS == "train")[:, None]
    settings = {f"pipeline.{path}": value for path, value in flatten(FOR_A_LOG).items()} | {
        "deferral.optimizer.steps": fitting.STEPS,
        "deferral.optimizer.learning_rate": fitting.LEARNING_RATES,
        "tune": "deferral.optimizer.learning_rate",
        "routing.threshold": "zero",
    }
    runs = {"seeds": 1, "predictors": "complete", "methods": method, "labels_per_class": 2}
    stored = study(tmp_path, slice(None), runs | settings, special.softmax(logits, axis=1)).predictions

    cases, reviews, probabilities = (
        tmp_path / f"{name}.csv" for name in ("cases", "reviews", "probabilities")
    )
    model = l2d_jax.fit(cases, reviews, probabilities=probabilities, method=method, seed=1)
    unbounded = model.replace(skill_bound=None)  # a study spares no weak reviewer
    routes = l2d_jax.route(unbounded, cases, probabilities=probabilities)[SPLITS == "test"]
    np.testing.assert_allclose(routes["margin"], stored["score"], atol=1e-3, rtol=0)
    assert list(routes["prediction"]) == list(stored["prediction"])
    assert list(routes["expert"].notna()) == list(stored["deferred"])
    assert stored["score"].std() > 0.02, "margins that are all alike would agree by any path"
