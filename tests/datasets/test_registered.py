import dataclasses

import numpy as np
import pytest

from l2d_jax import L2DError, register_expert
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.registry import EXPERTS
from l2d_jax.datasets.specialists import draw_roster

LABELS = np.arange(12_000, dtype=np.int32) % 4
DATA = Dataset("made up", None, LABELS, tuple("abcd"), (8000, 2000, 2000))


def registered(simulate):
    register_expert("mine", simulate)
    return EXPERTS["mine"]


def narrow(labels, specialities, *, elsewhere=0.2):
    return np.where(np.isin(labels, specialities), 1.0, elsewhere)


def accuracy_by_class(answers):
    return (answers == LABELS).reshape(*answers.shape[:-1], -1, 4).mean(axis=-2)


def test_chances_become_answers_and_a_better_setting_loses_no_case():
    weaker = registered(narrow).simulate(DATA, None)
    np.testing.assert_allclose(np.sort(accuracy_by_class(weaker.answers)), [0.2, 0.2, 1, 1], atol=0.03)
    np.testing.assert_array_equal(weaker.strong, accuracy_by_class(weaker.answers)[LABELS] == 1)
    offsets = np.bincount((weaker.answers - LABELS) % 4)[1:]
    np.testing.assert_allclose(offsets / offsets.sum(), 1 / 3, atol=0.03)
    better = dataclasses.replace(EXPERTS["mine"], elsewhere=0.4).simulate(DATA, None)
    assert (better.answers == LABELS)[weaker.answers == LABELS].all()
    np.testing.assert_allclose(accuracy_by_class(better.answers).min(), 0.4, atol=0.03)


def test_integers_are_the_answers_themselves():
    expert = registered(lambda labels, num_classes: np.minimum(labels, num_classes - 2)).simulate(DATA, None)
    assert expert.answers[:4].tolist() == [0, 1, 2, 2] and expert.strong[:4].tolist() == [1, 1, 1, 0]


def test_a_population_has_its_halves_its_self_assessments_and_no_two_alike():
    training, unseen = draw_roster(registered(narrow).simulator(DATA, None, 0), 4, 0, 4, 2, 1)
    specialities = {}
    for role, cohort in {"training": training, **unseen}.items():
        np.testing.assert_allclose(accuracy_by_class(cohort.answers), cohort.self_assessed, atol=0.03)
        specialities[role] = set(cohort.self_assessed.argmax(axis=1))
    assert specialities["training"] == specialities["id"] == set(range(4)) - specialities["ood"]
    assert len(np.unique(np.vstack([training.answers, unseen["id"].answers]), axis=0)) == 6

    by_role = registered(lambda labels, role: np.full(len(labels), role != "ood"))
    training, unseen = draw_roster(by_role.simulator(DATA, None, 0), 4, 0, 1, 1, 1)
    assert (training.answers == LABELS).all() and (unseen["ood"].answers != LABELS).all()


@pytest.mark.parametrize(
    ("simulate", "message"),
    [
        (lambda: 0.9, r"\[case\] from the expert mine, here of the shape \(12000,\), but got float"),
        (lambda labels: labels[:, None], r"got the shape \(12000, 1\)"),
        (lambda labels: labels + 1, "classes from 0 to 3"),
        (lambda labels: labels * 0.5, "from 0 to 1"),
        (lambda labels: labels * np.nan, "from 0 to 1"),
    ],
)
def test_a_wrong_result_is_refused(simulate, message):
    with pytest.raises(L2DError, match=message):
        registered(simulate).simulate(DATA, None)


def test_subclasses_that_the_data_lacks_are_refused():
    with pytest.raises(L2DError, match="made up has no subclasses for the expert mine"):
        registered(lambda subclasses: subclasses).check(DATA)
