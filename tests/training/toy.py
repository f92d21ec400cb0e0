"""Ridge regression, whose answer is known in closed form."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.task import Minibatches, Outcome, Run

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
SOURCE = Minibatches(X, 32)
TRACES = []


@struct.dataclass
class Regression:
    optimizer: Optimizer

    def init(self, step):
        return jax.random.normal(step.key, (3,)), jnp.zeros(())

    def loss(self, params, state, step):
        TRACES.append(1)
        rows, x = step.batch
        return Outcome(
            ((x @ params - step.inputs[rows]) ** 2).mean() / 2, state + 1, {"norm": params @ params}
        )


def run(seed=0, slope=1.0, rate=0.1, steps=40, **optimizer):
    task = Regression(Optimizer(steps, rate, kind="sgd", **optimizer))
    return Run(
        f"seed={seed} slope={slope} rate={rate} steps={steps}", seed, task, X @ np.float32([slope, 2, -1])
    )


def sweep():
    """Uneven seeds and two programs."""
    runs = [
        run(seed, slope, rate, average=0.9)
        for seed in range(3)
        for slope in (1, 3, 5)
        for rate in (0.01, 0.03)
    ]
    return [*runs[:-1], run(steps=30, rate=0.01)]
