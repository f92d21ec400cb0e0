import functools

import numpy as np
import pytest

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.simulated import draw_strengths, simulate_expert, subclass_similarity
from l2d_jax.datasets.specialists import Specialists, draw_roster
from l2d_jax.errors import L2DError
from tests.samples import clustered_cases

CASES = clustered_cases(np.random.default_rng(0), 12_000, classes=8)


def dataset(labels, subclasses=None):
    return Dataset(
        "made up", None, labels, tuple(map(str, np.unique(labels))), (8000, 2000, 2000), subclasses
    )


def test_similarity_by_hand():
    similarity = subclass_similarity(np.array([[1.0, 0], [3, 0], [1, 1], [0, 2]]), np.array([0, 0, 1, 2]), 3)
    weights = np.exp([-(0.5**0.5), 2**0.5, -(0.5**0.5)])  # the standardised cosines (0, c, 0)
    np.testing.assert_allclose(similarity[0], weights / weights.sum())


def test_presets_and_drawn_strengths():
    similarity = np.where(np.arange(100) < 50, 0.0199, 0.0001) * np.ones((100, 1))
    assert np.flatnonzero(~draw_strengths("H90", similarity)).tolist() == [
        5,
        11,
        20,
        22,
        25,
        47,
        52,
        60,
        87,
        90,
    ]
    assert draw_strengths("H60", similarity).sum() == 60
    drawn = draw_strengths("H20b99", similarity)
    assert drawn.sum() == 20 and drawn[99] and drawn[:50].sum() >= 17


def test_an_expert_is_right_on_strengths_and_guesses_by_similarity():
    data = dataset(CASES.labels // 2, CASES.labels)
    expert = simulate_expert("H50", data, CASES.features + 1)
    assert (expert.answers == data.labels)[expert.strong].all()
    similarity = subclass_similarity(CASES.features[:8000] + 1, CASES.labels[:8000], 8)
    [weak, *others] = np.unique(CASES.labels[~expert.strong])
    guesses = np.bincount(expert.answers[weak == CASES.labels], minlength=4)
    np.testing.assert_allclose(guesses / guesses.sum(), similarity[weak].reshape(4, 2).sum(axis=1), atol=0.04)
    assert len(others) == 3


@pytest.mark.parametrize("name", ["h60", "H0", "H101", "H60b8"])
def test_unknown_experts_are_refused(name):
    with pytest.raises(L2DError, match=name):
        simulate_expert(name, dataset(CASES.labels, CASES.labels), CASES.features)


@pytest.mark.parametrize(
    ("kind", "speciality", "others"), [("stable", 0.96, 0.78), ("variable", 0.875, 0.45)]
)
def test_specialists_have_their_accuracies_and_their_halves(kind, speciality, others):
    simulate = functools.partial(Specialists(dataset(CASES.labels), CASES.features).simulate, kind, 0)
    training, unseen = draw_roster(simulate, 8, 0, 8, 4, 1)

    def specialities(cohort):
        right = cohort.answers == CASES.labels
        rates = np.stack([right[:, label == CASES.labels].mean(axis=1) for label in range(8)], axis=1)
        np.testing.assert_allclose(
            np.sort(rates), np.tile([others] * 7 + [speciality], (len(rates), 1)), atol=0.05
        )
        return set(rates.argmax(axis=1))

    familiar = specialities(training)
    assert len(familiar) == 4 and specialities(unseen["id"]) == familiar
    assert specialities(unseen["ood"]) == set(range(8)) - familiar
    ease = CASES.log_probs[np.arange(12_000), CASES.labels]
    accuracy = (training.answers == CASES.labels).mean(axis=0)
    assert accuracy[ease > np.median(ease)].mean() > accuracy[ease < np.median(ease)].mean() + 0.02
