"""What the skill model leaves open: which wrong class an expert gives, and what a case's answers share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.core import answers as formulas
from l2d_jax.core.arguments import namespace_of
from l2d_jax.core.arrays import Array, Tree
from l2d_jax.core.reviews import Reviews
from l2d_jax.training.lbfgs import minimise

_LEAST_LOG_PROB = -14.0


@jax.tree_util.register_static
class _Bound(int):
    """A size that a compiled program depends on."""


class Answers(NamedTuple):
    """Reviews that are sorted by case and cover every case, under some labels that each case may have.

    Attributes:
      labels: [case, candidate].
      wrong_counts: [case, candidate], the answers that are wrong under each.
    """

    reviews: Reviews
    repeats: Array
    labels: Array
    wrong_counts: Array
    most: _Bound

    @classmethod
    def of(cls, reviews: Reviews, labels: np.ndarray, classes: int) -> "Answers":
        votes = reviews.votes(len(labels), classes)
        wrong = votes.sum(axis=1, keepdims=True) - np.take_along_axis(votes, labels, axis=1)
        plain = Reviews(reviews.case, reviews.expert, reviews.answer)
        most = _Bound(2 ** int(wrong.max()).bit_length())
        return cls(plain, reviews.repeats().astype(np.float32), labels, wrong, most)


@struct.dataclass
class AnswerModel:
    """Attributes:
    confusion: [label, answer], the logits of the wrong answers.
    lure: their weight on the classifier's log-probability of the answer: people and models err alike.
    concordance: how much a wrong answer makes the same one likelier on its case.
    difficulty: the deviation, on the skill's logit, of what all answers to a case share.
    """

    confusion: Array
    lure: Array
    concordance: Array
    difficulty: Array

    def wrong_answers(self, log_probs: Array) -> "WrongAnswers":
        xp = namespace_of(self.confusion, log_probs)
        odds = xp.exp(self.confusion) * (1 - np.eye(len(self.confusion), dtype=np.float32))
        lures = xp.exp(self.lure * xp.maximum(log_probs, _LEAST_LOG_PROB))
        return WrongAnswers(odds, lures, lures @ odds.T)

    def at_nodes(self, logits: Array) -> Array:
        """[node, ...], from the logits of a skill that is averaged over the difficulty."""
        undone_shrinkage = (1 + np.float32(np.pi / 8) * self.difficulty**2) ** 0.5
        return formulas.at_nodes(logits * undone_shrinkage, self.difficulty)

    def log_likelihood(self, log_probs: Array, logits: Array, answers: Answers) -> Array:
        """[node, case, candidate], with the nodes' weights, from the skill's `logits` [review, candidate]."""
        reviews, labels = answers.reviews, answers.labels[answers.reviews.case]
        case, answer = reviews.case[:, None], reviews.answer[:, None]
        wrong = self.wrong_answers(log_probs).chance(case, labels, answer)
        terms = formulas.answer_terms(
            self.at_nodes(logits), answer == labels, wrong, answers.repeats[:, None], self.concordance
        )
        by_case: Array
        if isinstance(terms, np.ndarray):
            by_case = np.add.reduceat(terms, np.flatnonzero(np.diff(reviews.case, prepend=-1)), axis=1)
        else:
            by_case = jnp.zeros((len(terms), *answers.labels.shape)).at[:, reviews.case].add(terms)
        urn = formulas.urn_terms(answers.wrong_counts, self.concordance, answers.most)
        return by_case + urn + formulas.LOG_NODE_WEIGHTS[:, None, None]


class WrongAnswers(NamedTuple):
    """W(answer | label, case) as factors, since the whole is too large where there are many classes."""

    odds: Array  # [label, answer]
    lures: Array  # [case, answer]
    totals: Array  # [case, label]

    def chance(self, case: Array, label: Array, answer: Array) -> Array:
        return self.odds[label, answer] * self.lures[case, answer] / self.totals[case, label]

    def cost(self, costs: Array) -> Array:
        """[case, label], of a wrong answer."""
        return self.lures @ (self.odds * costs).T / self.totals


def fit_answers(
    log_probs: np.ndarray, labels: np.ndarray, logits: np.ndarray, reviews: Reviews
) -> AnswerModel:
    """From reviews that are sorted by case and cover every case, and the skill's `logits` at the labels."""
    classes = log_probs.shape[1]
    answers = Answers.of(reviews, labels[:, None], classes)
    units = answer_units(classes, int(answers.wrong_counts.sum()))
    start = jax.tree.map(np.zeros_like, units)
    params = minimise(_labelled_loss, start, units, log_probs, logits[:, None], answers)
    return jax.device_get(answer_model(params))


def answer_model(params: Tree) -> AnswerModel:
    """From parameters whose prior is the standard Gaussian."""
    xp = namespace_of(params["pairs"])
    # Where one class is taken for another, the reverse tends to happen too.
    confusion = 0.8 * params["pairs"] + 0.35 * params["pairs"].T + 0.7 * params["answers"]
    concordance, difficulty = xp.exp(params["concordance"] - 1.5), xp.exp(0.5 * params["difficulty"])
    return AnswerModel(confusion, 0.2 + 0.3 * params["lure"], concordance, difficulty)


def answer_units(classes: int, wrong_answers: int) -> Tree:
    """Roughly each parameter's posterior deviation."""
    shapes = {
        "pairs": (classes, classes),
        "answers": (classes,),
        "lure": (),
        "concordance": (),
        "difficulty": (),
    }
    return {
        name: np.full(shape, (1 + 0.2 * wrong_answers / np.prod(shape)) ** -0.5, np.float32)
        for name, shape in shapes.items()
    }


def log_prior(params: Tree) -> Array:
    """Of the standard Gaussian, less a constant."""
    return -sum((leaf**2).sum() for leaf in jax.tree.leaves(params)) / 2


def _labelled_loss(params: Tree, log_probs: Array, logits: Array, answers: Answers) -> Array:
    by_node = answer_model(params).log_likelihood(log_probs, logits, answers)
    return -jax.nn.logsumexp(by_node, axis=0).sum() - log_prior(params)
