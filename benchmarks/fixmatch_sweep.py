"""Embedding-FixMatch with the published settings: 64 labelled and 448 unlabelled cases a step."""

import dataclasses
import functools
import math

import jax
import numpy as np
import torch
from torch.nn import functional

from benchmarks.heads import CASES, CLASSES, RUNS, WIDTH, made_up_cases
from benchmarks.work import Setting, Work
from l2d_jax.core.arrays import take
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.expertise.predictors.batches import Answers, ViewBatch
from l2d_jax.expertise.predictors.ssl import FEATURE_LENGTH, EmbeddingFixMatch
from l2d_jax.settings import override
from l2d_jax.training.task import Step
from l2d_jax.training.trainer import Trainer

LABELLED, UNLABELLED = 64, 448
BUDGETS = [CLASSES * per_class for per_class in (2, 4, 6, 10, 20, 50, 250)] * 2
SCALE = FEATURE_LENGTH / WIDTH**0.5


def cross_entropy(lead, targets):
    return functional.binary_cross_entropy_with_logits(lead.float(), targets, reduction="none")


def confident(guess):
    return (guess - 0.5).abs() >= 0.45


def made_up_sweep(random: np.random.Generator, predictor, seeds: int = 1, cases: int = CASES):
    """A pool, and the jobs of the limited-expert study for so many seeds."""
    views = {view: random.standard_normal((1, cases, WIDTH), np.float32) for view in predictor.views}
    rows = random.permutation(cases)[: max(BUDGETS)]
    pool = Pool(made_up_cases(random, cases), views)
    jobs = [
        PredictorJob(
            "benchmark", f"{seed} {run}", seed, predictor, pool, rows[:budget], random.random(budget) < 0.7
        )
        for seed in range(seeds)
        for run, budget in enumerate(BUDGETS)
    ]
    return pool, jobs


class FixMatchSweep(Work):
    name, unit, units_a_step = "fixmatch_sweep", "run-steps", RUNS
    steps, loop_steps, gpu_steps = 400, 15, 10_000
    predictor = EmbeddingFixMatch()

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.pool, self.jobs = made_up_sweep(self.random, self.predictor)
        self.resident = Pool(self.pool.cases, jax.device_put(self.pool.views))
        self.answers = [Answers.padded(job.rows, job.correct, max(BUDGETS)) for job in self.jobs]
        self.views = setting.tensors(take(self.pool.views, 0))
        self.answered = self.views["weak"][self.answers[-1].rows]
        self.targets = setting.tensors(np.stack([run.correct for run in self.answers])).float()
        self.budgets = setting.tensors(np.array(BUDGETS))
        step = self._step(0, np.zeros(LABELLED, np.float32), np.arange(UNLABELLED))
        first = jax.jit(type(self.predictor).init)(self.predictor, step)
        self.params, self.state = jax.tree.map(lambda leaf: np.stack([leaf] * RUNS), first)

    def ours(self, steps):
        predictor = override(self.predictor, {"optimizer.steps": steps})
        jobs = [dataclasses.replace(job, predictor=predictor, pool=self.resident) for job in self.jobs]
        return predictor.fit(jobs, Trainer())

    def theirs(self, forward, steps):
        return self._train(self.params, self.state, forward, steps)

    def looped(self, steps):
        return [
            self._train(*take((self.params, self.state), run), functools.partial(self.of_runs, run), steps)
            for run in range(RUNS)
        ]

    def _train(self, params, state, losses, steps):
        params, state = self.setting.tensors(params, trained=True), self.setting.tensors(state)
        leaves, device = jax.tree.leaves(params), self.setting.device
        average = [torch.zeros_like(leaf) for leaf in leaves]
        numbers, places = (
            torch.arange(steps, device=device)[:, None],
            torch.rand(steps, LABELLED, device=device),
        )
        rows = torch.randint(CASES, (steps, UNLABELLED), device=device)
        optimizer = torch.optim.SGD(leaves, 0.03, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
        optimizer.register_step_post_hook(
            torch.no_grad()(lambda *_: torch._foreach_lerp_(average, leaves, 1e-3))
        )
        self.descend(
            optimizer,
            lambda number: 0.03 * math.cos(7 * math.pi * number / (16 * steps)),
            functools.partial(losses, params, state),
            numbers,
            places,
            rows,
        )
        return average

    def forward(self, params, state, number, places, rows):
        return self.of_runs(slice(None), params, state, number, places, rows)

    def of_runs(self, run, params, state, number, places, rows):
        """For one run, or for a slice of them along a first axis."""
        views = {name: table.index_select(0, rows) for name, table in self.views.items()}
        picks = (places * self.budgets[run, None]).long()
        features, targets = functional.embedding(picks, self.answered), self.targets[run].gather(-1, picks)
        head = params["head"]["params"]
        weight, bias = SCALE * head["output_weight"].diff(dim=-2), head["output_bias"].diff(dim=-2)

        def lead(features):
            """The logit of "right" less that of "wrong", by one matrix product for all runs."""
            return torch.addmm(bias.view(-1, 1), weight.view(-1, WIDTH), features.T).squeeze(0).float()

        with torch.no_grad():
            right, recent = lead(views["weak"]).sigmoid(), state["recent"]
            mean = right.mean(dim=-1, keepdim=True)
            recent.index_copy_(-2, number % recent.shape[-2], torch.stack([1 - mean, mean], dim=-1))
            totals = recent.sum(dim=-2)
            guess = right / (right + (1 - right) * (totals[..., 1:] / totals[..., :1]))
        supervised = cross_entropy((weight @ features.mT + bias)[..., 0, :], targets).mean(dim=-1)
        labelled = features, targets
        return supervised + self.unlabelled(
            params, state, number, views, labelled, guess, lead(views["strong"])
        )

    def unlabelled(self, params, state, number, views, labelled, guess, lead):
        """`guess` is the aligned chance of "right" for the weak view, and `lead` is of the strong one."""
        return (cross_entropy(lead, guess.round()) * confident(guess)).mean(dim=-1)

    def _step(self, run, places, rows):
        views = {name: table[0, rows] for name, table in self.pool.views.items()}
        batch = ViewBatch(views, self.pool.views["weak"], np.zeros(LABELLED, int), places)
        return Step(batch, self.answers[run], jax.random.key(0), np.int32(0))

    def checked_weights(self):
        """Large enough that some guesses are confident."""
        return self.disturbed(self.params, 0.7), self.state

    def check(self, forward):
        params, state = self.checked_weights()
        places, rows = self.random.random(LABELLED, np.float32), self.random.integers(CASES, size=UNLABELLED)
        loss, tensors = jax.jit(type(self.predictor).loss), self.setting.tensors
        ours = [
            loss(self.predictor, *take((params, state), run), self._step(run, places, rows)).loss
            for run in range(RUNS)
        ]
        batch = tensors([np.array([0]), places, rows])
        self.setting.assert_same(forward(tensors(params, trained=True), tensors(state), *batch), ours)
        alone = [self.of_runs(run, *tensors(take((params, state), run)), *batch) for run in range(RUNS)]
        self.setting.assert_same(torch.stack(alone), ours)
