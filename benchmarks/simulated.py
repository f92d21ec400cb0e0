"""Made-up logs of 10 classes, by simulated reviewers whose skill differs by class."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

CLASSES = 10


class Log(NamedTuple):
    cases: pd.DataFrame
    reviews: pd.DataFrame
    probabilities: pd.DataFrame

    def write(self, folder: Path) -> None:
        folder.mkdir()
        for name, table in self._asdict().items():
            table.to_csv(folder / f"{name}.csv", index=False, float_format="%.6g")


def simulate(cases: int, reviewers: int, answers: int, seed: int = 0) -> Log:
    """With so many answers to each case."""
    random = np.random.default_rng(seed)
    ids = pd.Index([f"c{case}" for case in range(cases)], name="case")
    labels = random.integers(CLASSES, size=cases)
    logits = 2.5 * (random.standard_normal((cases, CLASSES)) + 2.5 * np.eye(CLASSES)[labels])
    case = np.repeat(range(cases), answers)
    expert = (random.integers(reviewers, size=(cases, 1)) + np.arange(answers)).ravel() % reviewers
    skill = special.expit(random.normal(2, 0.7, (reviewers, 1)) + random.normal(0, 0.7, (reviewers, CLASSES)))
    right = random.random(len(case)) < skill[expert, labels[case]]
    answer = np.where(right, labels[case], (labels[case] + 1) % CLASSES)
    return Log(
        pd.DataFrame({"label": labels}, ids).reset_index(),
        pd.DataFrame({"expert": expert, "answer": answer}, ids[case]).reset_index(),
        pd.DataFrame(special.softmax(logits, axis=1), ids).reset_index(),
    )
