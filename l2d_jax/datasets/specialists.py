"""Simulated specialists, whose accuracy depends on the class and rises with the ease of the case."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn import linear_model, model_selection, pipeline, preprocessing

from l2d_jax.datasets.dataset import Cohort, Dataset, Roster
from l2d_jax.randomness import generator

# Accuracy on the hardest and on the easiest case: in the speciality, and in the other classes.
KINDS = {"stable": ((0.92, 1.00), (0.70, 0.86)), "variable": ((0.75, 1.00), (0.25, 0.65))}


class Simulated(NamedTuple):
    answers: np.ndarray  # [case]
    mean_accuracy: np.ndarray  # [class], which the expert states as their self-assessment


Simulate = Callable[[str, str, np.ndarray], Simulated]  # from an expert's name, role and specialities


def draw_panel(simulate: Simulate, classes: int, seed: int, size: int, specialities: int) -> Cohort:
    """They specialise in any of the classes. A smaller panel is the first so many of a larger one."""
    return _cohort(simulate, specialities, "training", size, generator("panel", seed).permutation(classes))


def draw_roster(
    simulate: Simulate, classes: int, seed: int, training: int, pool: int, specialities: int
) -> Roster:
    """Training and `id` experts specialise in one half of the classes, and `ood` in the other."""
    halves = np.array_split(generator("halves", seed // 2).permutation(classes), 2)
    # Classes differ in size and difficulty. Each odd seed swaps the halves of the seed before it, so that
    # this cancels in a comparison of `id` with `ood`.
    familiar, novel = halves[::-1] if seed % 2 else halves
    cohort = functools.partial(_cohort, simulate, specialities)
    unseen = {"id": cohort("id", pool, familiar), "ood": cohort("ood", pool, novel)}
    return Roster(cohort("training", training, familiar), unseen)


def _cohort(simulate: Simulate, specialities: int, role: str, count: int, classes: np.ndarray) -> Cohort:
    names = tuple(f"simulated {role} {number + 1}" for number in range(count))
    # In turn, so that specialities repeat only when there are more experts than classes.
    special_classes = np.resize(classes, (count, specialities))
    experts = [simulate(name, role, special_classes[number]) for number, name in enumerate(names)]
    answers = np.stack([expert.answers for expert in experts])
    self_assessed = np.stack([expert.mean_accuracy for expert in experts])
    return Cohort(names, answers, np.ones(answers.shape, bool), self_assessed)


class Specialists:
    def __init__(self, dataset: Dataset, features: np.ndarray) -> None:
        self._labels, self._classes, self._features = dataset.labels, len(dataset.classes), features
        # Percentiles are taken within a split, so that no test case affects an answer that is trained on.
        self._strata = dataset.splits * self._classes + dataset.labels
        self._probe_ease = self._percentiles(_probe(features, dataset.labels, dataset.sizes[0]))

    def simulate(self, kind: str, seed: int, name: str, role: str, specialities: np.ndarray) -> Simulated:
        random, labels = generator("specialist", seed, name), self._labels
        direction = random.standard_normal(self._features.shape[1], np.float32)
        ease = (self._probe_ease + self._percentiles(self._features @ direction)) / 2
        is_speciality = np.isin(np.arange(self._classes), specialities)
        accuracy_range = np.where(is_speciality[:, None], *KINDS[kind])  # [class, 2]
        on_hardest, on_easiest = accuracy_range[labels].T
        correct = random.random(len(labels)) < on_hardest + (on_easiest - on_hardest) * ease
        other_class = (labels + random.integers(1, self._classes, len(labels))) % self._classes
        return Simulated(np.where(correct, labels, other_class).astype(np.int32), accuracy_range.mean(axis=1))

    def _percentiles(self, values: np.ndarray) -> np.ndarray:
        percentiles = np.empty(len(values))
        for stratum in np.unique(self._strata):
            members = self._strata == stratum
            percentiles[members] = (stats.rankdata(values[members]) - 0.5) / members.sum()
        return percentiles


def _probe(features: np.ndarray, labels: np.ndarray, training: int) -> np.ndarray:
    """Each case's probability of its label, from a linear probe that did not train on it."""
    probability = np.zeros(len(labels))
    folds = list(model_selection.KFold(3, shuffle=True, random_state=0).split(np.arange(training)))
    for fitted_on, held_out in [*folds, (np.arange(training), np.arange(training, len(labels)))]:
        # Weights do what C=0.02 would, whose name depends on the release of scikit-learn.
        weights = np.full(len(fitted_on), 0.02)
        probe = pipeline.make_pipeline(
            preprocessing.StandardScaler(), linear_model.LogisticRegression(tol=1e-3, max_iter=500)
        ).fit(features[fitted_on], labels[fitted_on], logisticregression__sample_weight=weights)
        is_label = probe.classes_ == labels[held_out, None]
        probability[held_out] = (probe.predict_proba(features[held_out]) * is_label).sum(axis=1)
    return probability
