"""How sure a decision may be. Only true labels show the errors that the classifier and the experts share."""

from collections.abc import Sequence

import numpy as np

from l2d_jax.bayes.answer_router import AnswerRouter
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.ridge import FOLDS, fit_temperature
from l2d_jax.randomness import generator

_MOST_FOLDS, _ENOUGH_CASES, _MOST_CELLS = 3, 600, 100_000
_MOST_ANSWERS = 3  # of a case, about as many as `decide` would have asked for
# What real logs need if no label is true and if all are, and how far one log differs on the log scale.
_USUAL_TEMPERATURES, _DEVIATION = (1.28, 1.15), 0.12


def held_out_cases(is_labelled: np.ndarray, is_reviewed: np.ndarray, classes: int) -> list[np.ndarray]:
    """A few masks of reviewed cases with a true label, none so large that the fit would miss it much."""
    rows = generator("held out").permutation(np.flatnonzero(is_labelled & is_reviewed))
    size = -(-is_reviewed.sum() // FOLDS)
    rows = rows[: min(_MOST_FOLDS * size, _ENOUGH_CASES, _MOST_CELLS // classes)]
    folds = np.array_split(rows, -(-len(rows) // size)) if len(rows) else []
    return [np.isin(np.arange(len(is_labelled)), fold) for fold in folds]


def posterior_temperature(
    routers: Sequence[AnswerRouter],
    held_out: Sequence[np.ndarray],
    cases: Cases,
    reviews: Reviews,
    labelled: float,
) -> float:
    """From the cases that each router has not learnt from. `labelled` is the share of true labels."""
    log_probs, labels = [np.zeros((0, cases.classes))], [np.zeros(0, int)]
    for router, mask in zip(routers, held_out, strict=True):
        answers = reviews.of_cases(mask)
        answers = answers.at(
            np.argsort(-router.experts.weights.mean["expert"][answers.expert, 0, 0], kind="stable")
        )
        answers = answers.at(answers.places_in_case() < _MOST_ANSWERS).sorted()
        log_probs.append(np.log(router.posterior(cases.at(mask), answers).probs + 1e-12))
        labels.append(cases.labels[mask])
    usual = float(np.interp(labelled, (0, 1), _USUAL_TEMPERATURES))
    return max(fit_temperature(np.vstack(log_probs), np.concatenate(labels), usual, _DEVIATION), 1.0)
