"""The structure of the cases before anyone has answered: their clusters, and smooth functions over those."""

from typing import NamedTuple

import jax
import numpy as np

from l2d_jax.bayes.effects import Columns, Effects
from l2d_jax.core.cases import Cases
from l2d_jax.embedding.neighbours import Neighbourhood

_columns_at_labels = jax.jit(Effects.columns_at_labels)


class SmoothedCases(NamedTuple):
    cases: Cases  # with the mean of their neighbours as their features
    columns: Columns  # at their labels, if they have any


class PoolGeometry:
    """Attributes:
    pool: the cases, smoothed over their neighbours.
    distance_to_neighbours: [case], how far that smoothing took each.
    """

    def __init__(self, pool: Cases) -> None:
        self._neighbourhood = Neighbourhood.fit(jax.device_get(pool.features))
        self.pool = self._smooth_features(pool)
        unsmoothed = self._neighbourhood.unmoved(pool.features)
        self.distance_to_neighbours = np.linalg.norm(unsmoothed - self.pool.features, axis=1)
        self.effects = Effects.fit(self.pool)
        self._cache = [(pool, self._with_columns(self.pool))]

    def smoothed(self, cases: Cases) -> SmoothedCases:
        """Cached, since every run of a sweep asks about the same cases."""
        for original, smoothed in self._cache:
            if original is cases:
                return smoothed
        smoothed = self._with_columns(self._smooth_features(cases))
        self._cache[1:] = [*self._cache[1:][-2:], (cases, smoothed)]  # the pool, and the latest three
        return smoothed

    def _smooth_features(self, cases: Cases) -> Cases:
        features = self._neighbourhood(cases.features)
        return jax.device_get(cases.without_images().replace(features=features))

    def _with_columns(self, cases: Cases) -> SmoothedCases:
        return SmoothedCases(cases, {} if cases.labels is None else _columns_at_labels(self.effects, cases))
