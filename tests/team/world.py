"""A made-up log whose best routing is known: each simulated reviewer is good in one class."""

import dataclasses

import numpy as np
import pandas as pd
from scipy import special

CLASSES = np.array(["cat", "dog", "émeu"])
SKILL = {"a": (0.97, 0.45, 0.45), "b": (0.45, 0.97, 0.45), "007": (0.45, 0.45, 0.97)}


@dataclasses.dataclass
class World:
    cases: pd.DataFrame
    reviews: pd.DataFrame
    probabilities: pd.DataFrame  # the true posterior
    features: pd.DataFrame

    @property
    def posterior(self):
        return self.probabilities[CLASSES].to_numpy()

    def write(self, folder):
        """Returns the flags that read the files."""
        for name in ("cases", "reviews", "probabilities"):
            getattr(self, name).to_csv(folder / f"{name}.csv", index=False)
        return [f"--{name}={folder / name}.csv" for name in ("cases", "reviews", "probabilities")]

    def true_accuracy(self, routes, skill=SKILL):
        """The expected accuracy of these routes, by the truth."""
        kept = (self.posterior * (routes["prediction"].to_numpy()[:, None] == CLASSES)).sum(axis=1)
        skill = np.array([skill.get(name, (0, 0, 0)) for name in routes["expert"]])
        return np.where(routes["expert"].isna(), kept, (self.posterior * skill).sum(axis=1)).mean()

    @property
    def best_accuracy(self):
        options = np.vstack([np.eye(3), list(SKILL.values())])
        return (self.posterior @ options.T).max(axis=1).mean()


def make_world(seed=0, count=600, skill=SKILL, answered=0.7, signal=1.1):
    """`signal` is how well the features show the label. Several values are taken in turn."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    signal = np.resize(signal, (count, 1))
    features = signal * np.eye(3, 4)[labels] + random.standard_normal((count, 4))
    ids = [f"{seed}-{number:04}" for number in range(count)]
    reviews = []
    for name, accuracies in skill.items():
        right = random.random(count) < np.array(accuracies)[labels]
        answers = CLASSES[np.where(right, labels, (labels + random.integers(1, 3, count)) % 3)]
        table = pd.DataFrame({"case": ids, "expert": name, "answer": answers})
        reviews.append(table[random.random(count) < answered])

    def with_ids(values, columns):
        return pd.DataFrame(values, pd.Index(ids, name="case"), columns).reset_index()

    return World(
        pd.DataFrame({"case": ids, "label": CLASSES[labels]}),
        pd.concat(reviews, ignore_index=True),
        with_ids(special.softmax(signal * features[:, :3], axis=1), CLASSES),
        with_ids(features, list("wxyz")),
    )


PAST, TODAY = make_world(), make_world(1)
