"""Artificial answers to the cases that an expert has not answered."""

import numpy as np


def artificial_answers(
    random: np.random.Generator,
    p_correct: np.ndarray,
    labels: np.ndarray,
    classes: int,
    rows: np.ndarray,
    real_answers: np.ndarray,
) -> np.ndarray:
    """Equation 4: the label where the expert is predicted right, and else any other class.

    The real answers, given at `rows`, are kept.
    """
    wrong = (labels + random.integers(1, classes, len(labels))) % classes
    answers = np.where(p_correct > 0.5, labels, wrong)
    answers[rows] = real_answers
    return answers
