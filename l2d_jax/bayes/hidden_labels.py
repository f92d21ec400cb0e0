"""What the answers say of labels that nobody knows, by the marginal likelihood of the answer model.

Only the skill's main effects are used. Smooth functions of a case could explain any answers under any label.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.bayes.answers import Answers, answer_model, answer_units, log_prior
from l2d_jax.core.arrays import Array, Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.classifier import Classifier, InputArrays, fit_classifier
from l2d_jax.randomness import generator
from l2d_jax.training.lbfgs import minimise

IMPOSSIBLE = np.float32(-1e4)  # a log-likelihood. Infinity would make gradients NaN
_CANDIDATES = 4  # labels of a case
_MOST_REVIEWS = 30_000  # to fit on
# Unbounded, these would take a case on which all agree for a very hard one of another class.
_BOUNDS = {"difficulty": 1.6, "concordance": 0.15}
_MOSTLY_RIGHT = 1.2  # the logit to start from, since classes could otherwise swap
# The prior deviation of each effect on the skill's logit, and then on the classifier's.
_DEVIATIONS = {"all": 1.0, "class": 0.5, "expert": 0.7, "expert_class": 0.4, "doubt": 0.3}
_DEVIATIONS |= {"scale": 0.5, "bias": 1.0}
_ROUNDS = 2  # of the experts' fit and the classifier's in turn
_LEAST_START = 1e-6  # of a given probability


def fit_with_hidden_labels(
    inputs: InputArrays,
    labels: np.ndarray,
    reviews: Reviews,
    shape: tuple[int, int],
    is_trusted: np.ndarray,
    groups: np.ndarray,
) -> tuple[Classifier, Cases]:
    """The classifier under which the log is likeliest, and its cases with a draw for each label of -1.

    `shape` counts the experts and the classes. The other arguments are as for `fit_classifier`.
    """
    latent, classes = LatentLabels(labels, reviews.sorted(), *shape), shape[1]
    given = (
        np.ones((len(labels), classes), np.float32) if inputs.probabilities is None else inputs.probabilities
    )
    given = given.clip(_LEAST_START)
    log_probs = np.log(given / given.sum(axis=1, keepdims=True))
    for _ in range(_ROUNDS):
        evidence = latent.log_evidence(log_probs)
        classifier, cases = fit_classifier("matrix", inputs, evidence, classes, is_trusted, groups)
        log_probs = cases.log_probs
    return classifier, cases.replace(labels=draw_labels(log_probs + evidence))


def under_each_label(cases: Cases, reviews: Reviews, probs: np.ndarray) -> tuple[Cases, Reviews]:
    """A copy of each case for each of its likely labels, whose reviews count by that label's chance."""
    is_likely = (probs >= 0.02) | (probs == probs.max(axis=1, keepdims=True))
    copy_number = is_likely.cumsum().reshape(probs.shape) - 1
    (case, label), (review, label_of_review) = np.nonzero(is_likely), np.nonzero(is_likely[reviews.case])
    copies = reviews.at(review)
    chance = probs[copies.case, label_of_review] * (1 if copies.weight is None else copies.weight)
    copies = copies.replace(case=copy_number[copies.case, label_of_review].astype(np.int32), weight=chance)
    return cases.at(case).replace(labels=label.astype(np.int32)), copies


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
        self._units = answer_units(classes, len(fitted) // 5) | {
            name: np.float32(1 + 0.1 * count * _DEVIATIONS[name] ** 2) ** -0.5
            for name, count in counts.items()
        }
        self._params = jax.tree.map(np.zeros_like, self._units)

    def log_evidence(self, log_probs: np.ndarray) -> np.ndarray:
        """[case, class]: the log-likelihood of each case's answers, and of its label if it has one."""
        classes, known = log_probs.shape[1], self._labels[:, None]
        evidence = np.where((known < 0) | (known == np.arange(classes)), np.float32(0), IMPOSSIBLE)
        log_probs, of_labels = log_probs[self._reviewed], evidence[self._reviewed]
        votes = self._reviews.votes(len(log_probs), classes)
        labels = np.argsort(-(of_labels + 20 * votes + log_probs.clip(-15)), axis=1, kind="stable")
        labels, rows = labels[:, :_CANDIDATES], self._fitted
        allowed = np.take_along_axis(of_labels, labels, axis=1)
        answers = Answers.of(self._reviews.of_cases(rows), labels[rows], classes)
        start = self._params | {name: 0 * self._params[name] for name in ("scale", "bias")}
        self._params = minimise(_loss, start, self._units, log_probs[rows], allowed[rows], answers)
        found = allowed + _log_likelihood(self._params, log_probs, Answers.of(self._reviews, labels, classes))
        found = np.asarray(found - found.max(axis=1, keepdims=True))
        # A label that is no candidate has no more votes than the last one that is.
        of_answers = np.where(of_labels < 0, IMPOSSIBLE, found[:, -1:])
        np.put_along_axis(of_answers, labels, found, axis=1)
        evidence[self._reviewed] = of_answers
        return evidence


def draw_labels(log_posterior: np.ndarray) -> np.ndarray:
    """One draw a case. Like cases get evenly spread random numbers, so their shares vary little."""
    posterior = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True), dtype=float)
    posterior /= posterior.sum(axis=1, keepdims=True)
    ranked = np.argsort(-posterior, axis=1, kind="stable")
    cumulative = np.take_along_axis(posterior, ranked, axis=1).cumsum(axis=1)
    places = np.lexsort([cumulative[:, 0], ranked[:, 0]]).argsort()
    uniform = (0.5 + places * (5**0.5 - 1) / 2) % 1
    return ranked[np.arange(len(ranked)), (cumulative[:, :-1] < uniform[:, None]).sum(axis=1)].astype(
        np.int32
    )


def sample_of_cases(reviews: Reviews, most: int, is_preferred: np.ndarray) -> np.ndarray:
    """A mask of cases with about `most` reviews in all. Preferred ones come first, for up to half of them."""
    sizes = np.bincount(reviews.case, minlength=len(is_preferred))
    order = generator("sample of cases").permutation(len(sizes))
    is_early = is_preferred[order] & (np.cumsum(sizes[order] * is_preferred[order]) <= most / 2)
    order = order[np.argsort(~is_early, kind="stable")]
    return np.isin(np.arange(len(sizes)), order[np.cumsum(sizes[order]) - sizes[order] < most]) & (sizes > 0)


@jax.jit
def _log_likelihood(params: Tree, log_probs: Array, answers: Answers) -> Array:
    """[case, candidate]."""
    effect = {name: deviation * params[name] for name, deviation in _DEVIATIONS.items()}
    reviews, probs = answers.reviews, jnp.exp(log_probs)
    doubt = jnp.log(1e-3 - (probs * log_probs).sum(axis=1, keepdims=True))
    of_label = jnp.take_along_axis(probs, answers.labels, axis=1) - (probs**2).sum(axis=1, keepdims=True)
    of_case = (
        effect["class"][answers.labels] + effect["doubt"][0] * (doubt + 2) + 2 * effect["doubt"][1] * of_label
    )
    expert = reviews.expert[:, None]
    of_expert = effect["expert"][expert] + effect["expert_class"][expert, answers.labels[reviews.case]]
    logits = _MOSTLY_RIGHT + effect["all"] + of_case[reviews.case] + of_expert
    model = answer_model(params)
    model = dataclasses.replace(
        model, **{name: most * jnp.tanh(getattr(model, name) / most) for name, most in _BOUNDS.items()}
    )
    return jax.nn.logsumexp(model.log_likelihood(log_probs, logits, answers), axis=0)


def _loss(params: Tree, log_probs: Array, allowed: Array, answers: Answers) -> Array:
    scale, bias = (_DEVIATIONS[name] * params[name] for name in ("scale", "bias"))
    prior = jnp.take_along_axis(jax.nn.log_softmax(jnp.exp(scale) * log_probs + bias), answers.labels, axis=1)
    joint = prior + allowed + _log_likelihood(params, log_probs, answers)
    return -jax.nn.logsumexp(joint, axis=1).sum() - log_prior(params)
