"""What the benchmarks on cached features share: made-up cases of CIFAR-100's size, and AdamW."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from scipy import special

from benchmarks.work import Setting, Work
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Context, Reviews
from l2d_jax.deferral.fitting import DeferralTask, MethodJob, fit_methods
from l2d_jax.deferral.method import Panel, Trainable, Training
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.task import Minibatch, Step
from l2d_jax.training.trainer import Trainer

RUNS = 14  # one seed of the limited-expert study: 2 experts and 7 label budgets
CASES, WIDTH, CLASSES = 40_000, 512, 20
CONTEXT, RATE = 100, 1e-3


def made_up_cases(random: np.random.Generator, count: int = CASES) -> Cases:
    return Cases(
        random.standard_normal((count, WIDTH), np.float32),
        special.log_softmax(random.standard_normal((count, CLASSES), np.float32), axis=1),
        random.integers(CLASSES, size=count, dtype=np.int32),
    )


def simulated_panel(random: np.random.Generator, cases: Cases, experts: int, contexts: bool = False) -> Panel:
    right = random.random((experts, len(cases.labels))) < 0.7
    panel = Panel(right.astype(np.float32), np.ones_like(right))
    if not contexts:
        return panel
    case = np.concatenate([random.permutation(right.shape[1])[:CONTEXT] for _ in right])
    expert = np.repeat(range(experts), CONTEXT)
    answer = (cases.labels[case] + ~right[expert, case]) % CLASSES
    context = Context.of_reviews(cases, Reviews(case, expert, answer), experts)
    return panel.replace(contexts=jax.tree.map(lambda array: array[None], context))


class DeferralWork(Work):
    """A method trained for each of `panels`."""

    method: Trainable
    batch: int
    panels: list[Panel]

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.cases = made_up_cases(self.random)
        self.resident, self.table = self.cases.on_device(), setting.tensors(self.cases)

    def ours(self, steps: int) -> object:
        training = Training(Optimizer(steps, RATE), self.batch)
        jobs = [
            MethodJob("benchmark", str(run), 0, self.method, training, self.resident, panel)
            for run, panel in enumerate(self.panels)
        ]
        return fit_methods(jobs, Trainer())

    def train(
        self, params: Any, losses: Callable[..., torch.Tensor], steps: int, *draws: torch.Tensor
    ) -> Any:
        """`losses` takes the parameters, the rows of a batch, and the step's row of any further `draws`."""
        params = self.setting.tensors(params, trained=True)
        batches = torch.randint(CASES, (steps, self.batch), device=self.setting.device)
        self.descend(
            torch.optim.AdamW(jax.tree.leaves(params), RATE, weight_decay=0.0, fused=True),
            lambda number: RATE * (1 + math.cos(math.pi * number / steps)) / 2,
            functools.partial(losses, params),
            batches,
            *draws,
        )
        return params

    def first_params(self) -> Any:
        init = jax.jit(lambda cases, panel: self.method.init(Training(), jax.random.key(0), cases, panel)[0])
        return jax.device_get(init(self.cases.at(slice(1)), self.panels[0]))

    def our_loss(self, params: Any, rows: np.ndarray, run: int = 0) -> jax.Array:
        step = Step(Minibatch(rows, self.cases.at(rows)), self.panels[run], jax.random.key(0), np.int32(0))
        return _loss(DeferralTask(self.method, Training()), params, None, step).loss


_loss = jax.jit(DeferralTask.loss)
