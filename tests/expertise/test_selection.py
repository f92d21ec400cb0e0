"""Three classes of four clusters each, and an expert who is right in half of the clusters."""

import itertools

import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.expertise.predictor import Pool
from l2d_jax.expertise.predictors.bayes import fit_one
from l2d_jax.expertise.selection import _greedy, suggest_cases

CLUSTER = np.arange(600) % 12
LABELS, STRONG = CLUSTER % 3, CLUSTER < 6
FEATURES = np.eye(12, 16)[CLUSTER] + 0.2 * np.random.default_rng(0).standard_normal((600, 16))
POOL = Pool(Cases(FEATURES.astype("f"), np.log(0.01 + 0.97 * np.eye(3, dtype="f")[LABELS]), LABELS))


def suggest(count, asked=(), **options):
    asked = np.array(asked, int)
    return suggest_cases(POOL, np.random.default_rng(0), count, asked, STRONG[asked], **options)


def test_each_greedy_step_equals_brute_force():
    random = np.random.default_rng(0)
    design, curvature = random.standard_normal((9, 4)), random.uniform(0.05, 0.25, 9)

    def variance(rows):
        covariance = np.linalg.inv(np.eye(4) + (design[rows].T * curvature[rows]) @ design[rows])
        return curvature**2 @ np.diag(design @ covariance @ design.T)

    rows = [0, 1]
    for gain, place in itertools.islice(_greedy(design, curvature, 2), 5):
        falls = {row: variance(rows) - variance([*rows, row]) for row in range(9) if row not in rows}
        assert place == max(falls, key=falls.get) and np.isclose(gain, falls[place])
        rows.append(place)
    assert len(rows) == 7


def test_suggestions_cover_every_cluster_and_so_reveal_the_expert():
    rows = suggest(4, per_class=True)
    assert sorted(CLUSTER[rows]) == list(range(12)) and set(suggest(12)) == set(rows)
    expertise = fit_one(POOL, rows, STRONG[rows])
    for cases in (POOL.cases, POOL.cases.unlabelled()):
        assert ((expertise(cases) > 0.5) == STRONG).mean() > 0.97


def test_a_later_round_goes_where_nothing_is_known():
    asked = np.flatnonzero(CLUSTER % 6 < 3)[:12]
    assert not set(CLUSTER[suggest(6, asked)]) & set(CLUSTER[asked])
    assert sorted([*asked, *suggest(1000, asked)]) == list(range(600))


def test_the_label_is_used_where_it_is_known():
    alike = Pool(Cases(np.zeros((600, 16), "f"), np.full((600, 3), -np.log(3), "f"), LABELS))
    expertise = fit_one(alike, np.arange(300), LABELS[:300] == 0)
    np.testing.assert_allclose(expertise(alike.cases), LABELS == 0, atol=0.15)
    np.testing.assert_allclose(expertise(alike.cases.unlabelled()), 1 / 3, atol=0.05)
