"""The answer model of one case, by enumeration in plain Python."""

import dataclasses
import itertools
import math

import numpy as np

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


@dataclasses.dataclass
class OneCase:
    prior: np.ndarray  # [label]
    skill_logits: np.ndarray  # [expert, label]
    wrong: np.ndarray  # [label, answer], in proportion
    difficulty: float
    concordance: float

    def joint(self, answers):
        """[label], the chance of it and of these answers, which are {expert: class}."""
        classes, found = range(len(self.prior)), np.zeros(len(self.prior))
        for label, (node, weight) in itertools.product(classes, zip(_NODES, _WEIGHTS, strict=True)):
            chance = self.prior[label] * weight / _WEIGHTS.sum()
            urn = [0 if answer == label else self.wrong[label, answer] for answer in classes]
            urn = [balls / sum(urn) for balls in urn]
            for expert, answer in answers.items():
                right = 1 / (1 + math.exp(-self.skill_logits[expert, label] - self.difficulty * node))
                chance *= right if answer == label else (1 - right) * urn[answer] / sum(urn)
                urn[answer] += self.concordance * (answer != label)
            found[label] += chance
        return found

    def posterior(self, answers):
        return self.joint(answers) / self.joint(answers).sum()

    def worth(self, answers, expert, costs, fees, depth):
        """With the best choice of each later expert among `fees`, which is {expert: fee}."""

        def least(answers, depth):
            joint = self.joint(answers)
            others = [other for other in fees if depth and other not in answers]
            asking = [fees[other] * joint.sum() + after(answers, other, depth) for other in others]
            return min([(joint @ costs).min(), *asking])

        def after(answers, expert, depth):
            return sum(least(answers | {expert: answer}, depth - 1) for answer in range(len(costs)))

        return (least(answers, 0) - after(answers, expert, depth)) / self.joint(answers).sum()
