"""Embedding-FixMatch with the published settings: 64 labelled and 448 unlabelled cases a step."""

import math

import jax
import numpy as np
import torch
from torch.nn import functional

from benchmarks.work import CASES, CLASSES, RUNS, WIDTH, Work
from l2d_jax.data.cases import Cases
from l2d_jax.expertise.batches import Answers, ViewBatch
from l2d_jax.expertise.learned import ALIGNMENT_BATCHES, FEATURE_LENGTH, EmbeddingFixMatch
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.settings import override
from l2d_jax.training.task import Step
from l2d_jax.training.trainer import Trainer

LABELLED, UNLABELLED, THRESHOLD = 64, 448, 0.95
BUDGETS = [CLASSES * per_class for per_class in (2, 4, 6, 10, 20, 50, 250)] * 2


class FixMatchSweep:
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        weak, strong = random.standard_normal((2, 1, CASES, WIDTH), np.float32)
        self.pool = Pool(
            Cases(weak[0], np.zeros((CASES, CLASSES), np.float32)), {"weak": weak, "strong": strong}
        )
        self.rows = random.permutation(CASES)[: max(BUDGETS)]
        self.correct = random.random((RUNS, len(self.rows))) < 0.7
        scale = FEATURE_LENGTH / WIDTH**0.5
        self.weak, self.strong = torch.from_numpy(scale * weak[0]), torch.from_numpy(scale * strong[0])
        self.answered = self.weak[self.rows]
        self.targets = torch.from_numpy(self.correct).long()

    def work(self) -> Work:
        return Work("fixmatch_sweep", 1000, self.ours, self.one_at_a_time, self.stacked, self.check)

    def ours(self, steps: int) -> object:
        predictor = override(EmbeddingFixMatch(), {"optimizer.steps": steps})
        jobs = [
            PredictorJob(str(run), 0, predictor, self.rows[:budget], self.correct[run, :budget])
            for run, budget in enumerate(BUDGETS)
        ]
        return predictor.fit(jobs, self.pool, Trainer(), "benchmark")

    def one_at_a_time(self, steps: int) -> object:
        return [self._train((), steps, lambda *a, run=run: self._loss(*a, run)) for run in range(RUNS)]

    def stacked(self, steps: int) -> object:
        return self._train((RUNS,), steps, lambda *arguments: self._losses(*arguments).sum())

    def _train(self, runs: tuple[int, ...], steps: int, loss) -> list[torch.Tensor]:
        params = [torch.zeros(*runs, 2, WIDTH, requires_grad=True), torch.zeros(*runs, 2, requires_grad=True)]
        average = [torch.zeros_like(param) for param in params]
        recent = torch.zeros(ALIGNMENT_BATCHES, *runs, 2)
        optimizer = torch.optim.SGD(params, 0.03, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda t: math.cos(7 * math.pi * t / (16 * steps))
        )
        batches = zip(torch.rand(steps, LABELLED), torch.randint(CASES, (steps, UNLABELLED)), strict=True)
        for number, (places, rows) in enumerate(batches):
            optimizer.zero_grad()
            loss(*params, recent, number % ALIGNMENT_BATCHES, places, rows).backward()
            optimizer.step()
            schedule.step()
            with torch.no_grad():
                torch._foreach_lerp_(average, params, 1e-3)
        return average

    def _loss(self, weight, bias, recent, slot, places, rows, run) -> torch.Tensor:
        with torch.no_grad():
            probs = functional.linear(self.weak.index_select(0, rows), weight, bias).softmax(dim=1)
            recent[slot] = probs.mean(dim=0)
            confidence, guess = functional.normalize(probs / recent.sum(dim=0), p=1, dim=1).max(dim=1)
        picks = (places * BUDGETS[run]).long()
        labelled = functional.linear(self.answered.index_select(0, picks), weight, bias)
        strong = functional.linear(self.strong.index_select(0, rows), weight, bias)
        unlabelled = functional.cross_entropy(strong, guess, reduction="none") * (confidence >= THRESHOLD)
        return functional.cross_entropy(labelled, self.targets[run, picks]) + unlabelled.mean()

    def _losses(self, weight, bias, recent, slot, places, rows) -> torch.Tensor:
        def shared(table: torch.Tensor) -> torch.Tensor:
            logits = torch.addmm(bias.view(-1, 1), weight.view(-1, WIDTH), table.index_select(0, rows).T)
            return logits.view(RUNS, 2, -1)

        with torch.no_grad():
            probs = shared(self.weak).softmax(dim=1)
            recent[slot] = probs.mean(dim=2)
            confidence, guess = functional.normalize(probs / recent.sum(dim=0)[..., None], p=1, dim=1).max(
                dim=1
            )
        picks = (places * torch.tensor(BUDGETS)[:, None]).long()
        features = self.answered.index_select(0, picks.view(-1)).view(RUNS, LABELLED, WIDTH)
        labelled = torch.baddbmm(bias[..., None], weight, features.transpose(1, 2))
        unlabelled = functional.cross_entropy(shared(self.strong), guess, reduction="none") * (
            confidence >= THRESHOLD
        )
        supervised = functional.cross_entropy(labelled, self.targets.gather(1, picks), reduction="none")
        return supervised.mean(dim=1) + unlabelled.mean(dim=1)

    def check(self) -> None:
        weight, bias = torch.randn(RUNS, 2, WIDTH), torch.randn(RUNS, 2)
        places, rows = torch.rand(LABELLED), torch.randint(CASES, (UNLABELLED,))
        recent = torch.zeros(ALIGNMENT_BATCHES, RUNS, 2)
        views = {name: table[0, rows] for name, table in self.pool.views.items()}
        batch = ViewBatch(views, self.pool.views["weak"], np.zeros(LABELLED, int), places.numpy())
        for run, stacked in enumerate(self._losses(weight, bias, recent.clone(), 0, places, rows)):
            head = {"output_weight": weight[run].numpy(), "output_bias": bias[run, :, None].numpy()}
            answers = Answers.padded(
                self.rows[: BUDGETS[run]], self.correct[run, : BUDGETS[run]], len(self.rows)
            )
            step = Step(batch, answers, jax.random.key(0), np.int32(0))
            ours = (
                EmbeddingFixMatch()
                .loss({"head": {"params": head}}, {"recent": recent[:, run].numpy()}, step)
                .loss
            )
            alone = self._loss(weight[run], bias[run], recent[:, run].clone(), 0, places, rows, run)
            np.testing.assert_allclose([stacked, alone], ours, rtol=1e-3)
