"""What the answers say of labels that nobody knows, by the marginal likelihood of the answer model.

Only the skill's main effects are used. Smooth functions of a case could explain any answers under any label.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # which loads `special` on first use: routing never needs it

from l2d_jax.bayes.answers import (
    Answers,
    answer_deviations,
    answer_model,
    answer_units,
    log_prior,
    sample_of_cases,
    trusted_share,
)
from l2d_jax.core.arrays import Array, Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.classifier import Classifier, InputArrays, fit_classifier
from l2d_jax.embedding.ridge import IMPOSSIBLE
from l2d_jax.training.lbfgs import minimise

_CANDIDATES = 4  # labels of a case
_MOST_REVIEWS = 30_000  # to fit on
# Unbounded, these would take a case on which all agree for a very hard one of another class.
_BOUNDS = {"difficulty": 1.6, "concordance": 0.15}
_MOSTLY_RIGHT = 1.2  # the logit to start from, since classes could otherwise swap
# The prior deviation of each effect on the skill's logit, and then on the classifier's.
_DEVIATIONS = {"all": 1.0, "class": 0.5, "expert": 0.7, "expert_class": 0.4, "doubt": 0.4}
_DEVIATIONS |= {"scale": 0.5, "bias": 1.0}
# People err on the cases that the classifier doubts, and on the labels that it finds unlikely.
_USUAL_DOUBT = (-0.8, 1.0)
_ENOUGH_LABELS = 30  # for the classifier to start from them alone
_LEAST_WEIGHT = 0.1  # of a second label
_LEAST_START = 1e-6  # of a given probability


def fit_with_hidden_labels(
    inputs: InputArrays,
    labels: np.ndarray,
    reviews: Reviews,
    shape: tuple[int, int],
    is_trusted: np.ndarray,
    groups: np.ndarray,
) -> tuple[Classifier, Cases, np.ndarray]:
    """The likeliest classifier, its cases with a draw for each label of -1, and each label's chance.

    `shape` counts the experts and the classes. The other arguments are as for `fit_classifier`.
    """
    latent, classes = LatentLabels(labels, reviews.sorted(), *shape), shape[1]
    given = (
        np.ones((len(labels), classes), np.float32) if inputs.probabilities is None else inputs.probabilities
    )
    given = given.clip(_LEAST_START)
    log_probs = np.log(given / given.sum(axis=1, keepdims=True))
    # Agreement alone cannot tell a good classifier from good experts, so true labels have the first word.
    has_enough = (is_trusted & (labels >= 0)).sum() >= _ENOUGH_LABELS
    evidence = _of_labels(labels, classes) if has_enough else latent.log_evidence(log_probs)
    _, cases = fit_classifier("matrix", inputs, evidence, classes, is_trusted, groups)
    evidence = latent.log_evidence(cases.log_probs)
    classifier, cases = fit_classifier("matrix", inputs, evidence, classes, is_trusted, groups)
    chances = scipy.special.softmax(cases.log_probs + evidence, axis=1)
    return classifier, cases.replace(labels=draw_labels(chances)), chances


def _of_labels(labels: np.ndarray, classes: int) -> np.ndarray:
    """[case, class], as a log-likelihood."""
    known = labels[:, None]
    return np.where((known < 0) | (known == np.arange(classes)), np.float32(0), IMPOSSIBLE)


class Completed(NamedTuple):
    """Copies of the reviewed cases, each under one label."""

    cases: Cases
    origin: np.ndarray  # [copy], its case
    weight: np.ndarray  # [copy]
    reviews: Reviews  # which count by that weight too


def completed(cases: Cases, reviews: Reviews, chances: np.ndarray) -> Completed:
    """Each case under its likeliest label, and under one that is drawn from the others, by their chances.

    One draw alone would pass its luck off as evidence of the experts' skill. Where the other labels are
    unlikely, few cases get that second copy, and it counts for as much more.
    """
    [rows] = reviews.covers(len(chances)).nonzero()
    likeliest = chances[rows].argmax(axis=1)
    others = np.where(np.arange(cases.classes) == likeliest[:, None], 0, chances[rows])
    rest = others.sum(axis=1)
    is_doubtful = rest > _LEAST_WEIGHT * _evenly_spread(rest)
    rest = np.where(is_doubtful, rest.clip(_LEAST_WEIGHT), 0)
    origin, weight = np.append(rows, rows[is_doubtful]), np.append(1 - rest, rest[is_doubtful])
    labels = np.append(likeliest, draw_labels(others[is_doubtful])).astype(np.int32)
    first = reviews.of_cases(reviews.covers(len(chances)))
    second = first.of_cases(is_doubtful)
    copies = first.plus(second.replace(case=second.case + len(rows)))
    of_reviews = weight[copies.case] * (1 if copies.weight is None else copies.weight)
    copies = copies.replace(weight=of_reviews.astype(np.float32))
    return Completed(cases.at(origin).replace(labels=labels), origin, weight, copies)


class LatentLabels:
    """Each call goes on from the last, under a classifier that has been fitted to the last one's result."""

    def __init__(self, labels: np.ndarray, reviews: Reviews, experts: int, classes: int) -> None:
        """`labels` are -1 where unknown, and `reviews` are sorted by case."""
        self._labels, self._reviewed = labels, reviews.covers(len(labels))
        self._reviews = reviews.of_cases(self._reviewed)
        self._fitted = sample_of_cases(self._reviews, _MOST_REVIEWS, labels[self._reviewed] >= 0)
        fitted = self._reviews.of_cases(self._fitted)
        by_expert = np.bincount(fitted.expert, minlength=experts)
        counts = {
            "all": len(fitted),
            "class": np.full(classes, len(fitted) / classes),
            "expert": by_expert,
            "expert_class": np.tile(by_expert[:, None] / classes, classes),
            "doubt": np.full(2, len(fitted)),
            "scale": 4 * self._fitted.sum(),
            "bias": np.full(classes, self._fitted.sum() / classes),
        }
        deviations, wrong = dict(_DEVIATIONS), len(fitted) // 5
        for name in ("class", "expert_class"):
            deviations[name] *= trusted_share(counts[name])
        for name, of_one_label in {"scale": 0.7, "bias": 0.7 / classes}.items():  # which they have set
            deviations[name] = (deviations[name] ** -2 + of_one_label * (labels >= 0).sum()) ** -0.5
        self._deviations = jax.tree.map(np.float32, answer_deviations(classes, wrong) | deviations)
        self._units = answer_units(classes, wrong, self._deviations) | {
            name: np.float32(1 + 0.1 * count * deviations[name] ** 2) ** -0.5
            for name, count in counts.items()
        }
        self._params = jax.tree.map(np.zeros_like, self._units)

    def log_evidence(self, log_probs: np.ndarray) -> np.ndarray:
        """[case, class]: the log-likelihood of each case's answers, and of its label if it has one."""
        classes = log_probs.shape[1]
        evidence = _of_labels(self._labels, classes)
        log_probs, of_labels = log_probs[self._reviewed], evidence[self._reviewed]
        votes = self._reviews.votes(len(log_probs), classes)
        labels = np.argsort(-(of_labels + 20 * votes + log_probs.clip(-15)), axis=1, kind="stable")
        labels, rows = labels[:, :_CANDIDATES], self._fitted
        allowed = np.take_along_axis(of_labels, labels, axis=1)
        answers = Answers.of(self._reviews.of_cases(rows), labels[rows], classes)
        start = self._params | {name: 0 * self._params[name] for name in ("scale", "bias")}
        self._params = minimise(
            _loss, start, self._units, self._deviations, log_probs[rows], allowed[rows], answers
        )
        effects = jax.tree.map(np.multiply, self._params, self._deviations)
        found = allowed + _log_likelihood(effects, log_probs, Answers.of(self._reviews, labels, classes))
        found = np.asarray(found - found.max(axis=1, keepdims=True))
        # A label that is no candidate has no more votes than the last one that is.
        of_answers = np.where(of_labels < 0, IMPOSSIBLE, found[:, -1:])
        np.put_along_axis(of_answers, labels, found, axis=1)
        evidence[self._reviewed] = of_answers
        return evidence


def draw_labels(chances: np.ndarray) -> np.ndarray:
    """One draw a case. Like cases get evenly spread random numbers, so their shares vary little."""
    posterior = chances / chances.sum(axis=1, keepdims=True, dtype=float)
    ranked = np.argsort(-posterior, axis=1, kind="stable")
    cumulative = np.take_along_axis(posterior, ranked, axis=1).cumsum(axis=1)
    uniform = _evenly_spread(cumulative[:, 0], ranked[:, 0])
    return ranked[np.arange(len(ranked)), (cumulative[:, :-1] < uniform[:, None]).sum(axis=1)].astype(
        np.int32
    )


def _evenly_spread(*keys: np.ndarray) -> np.ndarray:
    """Numbers from 0 to 1, which cover that range within any run of the sorted keys."""
    return (0.5 + np.lexsort(keys).argsort() * (5**0.5 - 1) / 2) % 1


@jax.jit
def _log_likelihood(effect: Tree, log_probs: Array, answers: Answers) -> Array:
    """[case, candidate]."""
    of_doubt, of_agreement = effect["doubt"] + jnp.array(_USUAL_DOUBT)
    reviews, probs = answers.reviews, jnp.exp(log_probs)
    doubt = jnp.log(1e-3 - (probs * log_probs).sum(axis=1, keepdims=True))
    of_label = jnp.take_along_axis(probs, answers.labels, axis=1) - (probs**2).sum(axis=1, keepdims=True)
    of_case = (
        effect["class"][answers.labels] + of_doubt * (doubt - doubt.mean()) + 2 * of_agreement * of_label
    )
    expert = reviews.expert[:, None]
    of_expert = effect["expert"][expert] + effect["expert_class"][expert, answers.labels[reviews.case]]
    logits = _MOSTLY_RIGHT + effect["all"] + of_case[reviews.case] + of_expert
    model = answer_model(effect)
    model = dataclasses.replace(
        model, **{name: most * jnp.tanh(getattr(model, name) / most) for name, most in _BOUNDS.items()}
    )
    return jax.nn.logsumexp(model.log_likelihood(log_probs, logits, answers), axis=0)


def _loss(params: Tree, deviations: Tree, log_probs: Array, allowed: Array, answers: Answers) -> Array:
    effects = jax.tree.map(jnp.multiply, params, deviations)
    scale, bias = effects["scale"], effects["bias"]
    prior = jax.nn.log_softmax(jnp.exp(scale) * log_probs + bias)
    # The last candidate stands for all other labels too. Without them, a surer classifier would always gain.
    is_other = (jnp.arange(prior.shape[1]) != answers.labels[:, :-1, None]).all(axis=1)
    of_others = jax.nn.logsumexp(prior, axis=1, keepdims=True, where=is_other)
    prior = jnp.hstack([jnp.take_along_axis(prior, answers.labels[:, :-1], axis=1), of_others])
    joint = prior + allowed + _log_likelihood(effects, log_probs, answers)
    return -jax.nn.logsumexp(joint, axis=1).sum() - log_prior(params)
