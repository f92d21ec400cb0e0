"""Which cases an expert is asked about: at random, or those whose answers would teach the most."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from l2d_jax.bayes.effects import FOR_FEW_ANSWERS
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Pool
from l2d_jax.expertise.predictors.bayes import fit_one
from l2d_jax.randomness import generator

_CANDIDATES = 1000  # of a class. Any further cases follow in random order
_LEAST_CURVATURE = 0.02  # no prediction is so sure that an answer could not overturn it


def suggest_cases(
    pool: Pool,
    random: np.random.Generator,
    count: int,
    asked: np.ndarray,
    correct: np.ndarray,
    per_class: bool = False,
) -> np.ndarray:
    """Up to `count` further rows, in all or for each class, the most useful first.

    They are chosen greedily, by the fall in the skill model's posterior variance. It reads only the rows
    `asked` so far, and whether those answers were `correct`.
    """
    geometry, labels = pool.geometry, np.asarray(pool.cases.labels)
    columns = geometry.smoothed(pool.cases).columns
    prior_variance, _ = geometry.effects.initial_variances(geometry.pool, FOR_FEW_ANSWERS)
    prior_variance["all"][0] = 0  # the overall level, which any answer shows
    p_correct = fit_one(pool, asked, correct)(pool.cases) if len(asked) else np.full(len(labels), 0.5)
    curvature = np.maximum(p_correct * (1 - p_correct), _LEAST_CURVATURE)
    unasked = random.permutation(np.setdiff1d(np.arange(len(labels)), asked))

    def ranked_in_class(label: int) -> Iterator[tuple[float, int]]:
        answered, unanswered = asked[labels[asked] == label], unasked[labels[unasked] == label]
        # The typical half comes first: an outlier's answer says little about the cluster that it is put in.
        ranks = geometry.distance_to_neighbours[unanswered].argsort().argsort()
        unanswered = unanswered[np.argsort(2 * ranks >= len(unanswered), kind="stable")]
        candidates = min(_CANDIDATES, (len(unanswered) + 1) // 2)
        rows = np.append(answered, unanswered[:candidates]).astype(int)
        design = np.hstack(
            [np.asarray(columns[name])[rows] * prior_variance[name] ** 0.5 for name in columns]
        )
        cases_per_row = (len(answered) + len(unanswered)) / len(rows)
        for gain, position in _greedy(design.astype(float), curvature[rows], len(answered)):
            yield -gain * cases_per_row, rows[position]
        yield from ((0.0, row) for row in unanswered[candidates:])

    # Classes are taken as independent, which keeps each covariance small.
    rankings = [itertools.islice(ranked_in_class(label), count) for label in np.unique(labels[unasked])]
    chosen = itertools.islice(heapq.merge(*rankings), None if per_class else count)
    return np.array([row for _, row in chosen], int)


def _greedy(design: np.ndarray, curvature: np.ndarray, answered: int) -> Iterator[tuple[float, int]]:
    """Yields the fall in the cases' total variance, and the case that gives it. The first are `answered`."""
    covariance = design.copy()  # [case, weight], of each case's logit with the weights
    # Measures a change in the weights by what it does to the cases' probabilities.
    metric = (design.T * curvature**2) @ design
    weighted_covariance = covariance @ metric
    is_candidate = np.arange(len(design)) >= answered
    for step in range(len(design)):
        predictive_variance = np.einsum("nw,nw->n", covariance, design) + 1 / curvature
        gains = np.einsum("nw,nw->n", weighted_covariance, covariance) / predictive_variance
        chosen = step if step < answered else int(np.where(is_candidate, gains, -1).argmax())
        if step >= answered:
            yield float(gains[chosen]), chosen
        is_candidate[chosen] = False
        kalman_gain = design @ covariance[chosen] / predictive_variance[chosen]
        weighted_covariance -= np.outer(kalman_gain, weighted_covariance[chosen])
        covariance -= np.outer(kalman_gain, covariance[chosen])


def asked_cases(
    seed: int, labels: np.ndarray, answered: np.ndarray, per_class: int | None = None
) -> np.ndarray:
    """A seed's draw of the `answered` rows within a label budget, or all of them in that draw's order."""
    return draw_per_class(generator("asked", seed), labels, answered, per_class or len(labels))


def draw_per_class(
    random: np.random.Generator, labels: np.ndarray, allowed: np.ndarray, count: int
) -> np.ndarray:
    """Up to `count` rows of each class from those `allowed`. Equal generators give nested draws."""
    rows = random.permutation(np.flatnonzero(allowed))
    return np.concatenate(
        [rows[:0], *(rows[labels[rows] == label][:count] for label in np.unique(labels[rows]))]
    )


def require_enough(labels: np.ndarray, count: int, setting: str) -> None:
    rarest = np.unique(labels, return_counts=True)[1].min()
    require(
        count <= rarest, f"{setting} asks for {count} cases a class, but the rarest has {rarest} to train on."
    )
