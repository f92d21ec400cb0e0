"""What the skill model leaves open: which wrong class an expert gives, and what a case's answers share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.core import answers as formulas
from l2d_jax.core.arguments import namespace_of
from l2d_jax.core.arrays import Array, Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.randomness import generator
from l2d_jax.training.lbfgs import minimise

_LEAST_LOG_PROB = -14.0
_MOST_REVIEWS, _MOST_A_CASE = 60_000, 8  # to fit on: more would barely move it
_AMPLE_ANSWERS = 10  # for one parameter
_FEW_CANDIDATES = 32  # classes for each, from which gathering them is faster than a product over all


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
    temperature: of the posterior of a case that has answers. It stands for the errors that the classifier and
      the experts share beyond all of the above.
    """

    confusion: Array
    lure: Array
    concordance: Array
    difficulty: Array
    temperature: Array = 1.0

    def wrong_answers(self, log_probs: Array, labels: Array = None) -> "WrongAnswers":
        """Under every label, or only under `labels` [case, candidate] if those are far fewer."""
        xp = namespace_of(self.confusion, log_probs)
        odds = xp.exp(self.confusion) * (1 - np.eye(len(self.confusion), dtype=np.float32))
        lures = xp.exp(self.lure * xp.maximum(log_probs, _LEAST_LOG_PROB))
        if labels is None or _FEW_CANDIDATES * labels.shape[1] > len(odds):
            return WrongAnswers(odds, lures, lures @ odds.T)
        totals = (odds[labels] * lures[:, None]).sum(axis=2)
        return WrongAnswers(
            odds, lures, jnp.put_along_axis(jnp.ones_like(lures), labels, totals, 1, inplace=False)
        )

    def at_nodes(self, logits: Array) -> Array:
        """[node, ...], from the logits of a skill that is averaged over the difficulty."""
        undone_shrinkage = (1 + np.float32(np.pi / 8) * self.difficulty**2) ** 0.5
        return formulas.at_nodes(logits * undone_shrinkage, self.difficulty)

    def log_likelihood(self, log_probs: Array, logits: Array, answers: Answers) -> Array:
        """[node, case, candidate], with the nodes' weights, from the skill's `logits` [review, candidate]."""
        reviews, labels = answers.reviews, answers.labels[answers.reviews.case]
        case, answer = reviews.case[:, None], reviews.answer[:, None]
        wrong = self.wrong_answers(log_probs, answers.labels).chance(case, labels, answer)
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


def fit_answers(cases: Cases, weight: np.ndarray, reviews: Reviews, logits: np.ndarray) -> AnswerModel:
    """From cases that each count by their `weight`, and the skill's `logits` [review] at their labels."""
    # Many answers to a few cases would show little of which classes are confused.
    rows = generator("answers of a case").permutation(len(reviews))
    rows = rows[reviews.at(rows).places_in_case() < _MOST_A_CASE]
    kept = sample_of_cases(reviews.at(rows), _MOST_REVIEWS, np.zeros(len(weight), bool))
    rows = rows[kept[reviews.case[rows]]]
    rows = rows[reviews.case[rows].argsort(kind="stable")]
    classes, log_probs, weight = cases.classes, cases.log_probs[kept], weight[kept].astype(np.float32)
    answers = Answers.of(reviews.at(rows).of_cases(kept), cases.labels[kept, None], classes)
    wrong = float(weight @ answers.wrong_counts[:, 0])
    deviations = answer_deviations(classes, wrong)
    units = answer_units(classes, wrong, deviations)
    start = jax.tree.map(np.zeros_like, units)
    params = minimise(
        _labelled_loss, start, units, deviations, log_probs, logits[rows, None], answers, weight
    )
    return answer_model(jax.tree.map(np.multiply, params, deviations))


def sample_of_cases(reviews: Reviews, most: int, is_preferred: np.ndarray) -> np.ndarray:
    """A mask of cases with about `most` reviews in all. Preferred ones come first, for up to half of them."""
    sizes = np.bincount(reviews.case, minlength=len(is_preferred))
    order = generator("sample of cases").permutation(len(sizes))
    is_early = is_preferred[order] & (np.cumsum(sizes[order] * is_preferred[order]) <= most / 2)
    order = order[np.argsort(~is_early, kind="stable")]
    return np.isin(np.arange(len(sizes)), order[np.cumsum(sizes[order]) - sizes[order] < most]) & (sizes > 0)


def answer_model(params: Tree) -> AnswerModel:
    """From parameters whose prior is the standard Gaussian."""
    xp = namespace_of(params["pairs"])
    # Where one class is taken for another, the reverse tends to happen too.
    confusion = 0.8 * params["pairs"] + 0.35 * params["pairs"].T + 0.7 * params["answers"]
    concordance, difficulty = xp.exp(params["concordance"] - 1.5), xp.exp(0.5 * params["difficulty"])
    return AnswerModel(confusion, 0.2 + 0.3 * params["lure"], concordance, difficulty)


def trusted_share(count: Array) -> Array:
    """Of the prior deviation, for a parameter that rests on so many answers.

    A maximum over many parameters with a few answers each would explain those answers by chance, and so
    confirm whichever labels it began with.
    """
    return count / (count + _AMPLE_ANSWERS)


def answer_deviations(classes: int, wrong_answers: float) -> Tree:
    """The factors on the parameters of `answer_model`."""
    shapes = _shapes(classes)
    return {
        name: np.float32(trusted_share(wrong_answers / np.prod(shape)) if shape else 1)
        for name, shape in shapes.items()
    }


def answer_units(classes: int, wrong_answers: float, deviations: Tree) -> Tree:
    """Roughly each parameter's posterior deviation."""
    return {
        name: np.full(
            shape, (1 + 0.2 * deviations[name] ** 2 * wrong_answers / np.prod(shape)) ** -0.5, np.float32
        )
        for name, shape in _shapes(classes).items()
    }


def _shapes(classes: int) -> dict[str, tuple[int, ...]]:
    return {
        "pairs": (classes, classes),
        "answers": (classes,),
        "lure": (),
        "concordance": (),
        "difficulty": (),
    }


def log_prior(params: Tree) -> Array:
    """Of the standard Gaussian, less a constant."""
    return -sum((leaf**2).sum() for leaf in jax.tree.leaves(params)) / 2


def _labelled_loss(
    params: Tree, deviations: Tree, log_probs: Array, logits: Array, answers: Answers, weight: Array
) -> Array:
    by_node = answer_model(jax.tree.map(jnp.multiply, params, deviations)).log_likelihood(
        log_probs, logits, answers
    )
    return -(weight[:, None] * jax.nn.logsumexp(by_node, axis=0)).sum() - log_prior(params)
