"""The softmax surrogate on linear heads, with AdamW and batches of 512."""

import jax
import numpy as np
import torch
from scipy import special
from torch.nn import functional

from benchmarks.work import CASES, CLASSES, RUNS, WIDTH, Work
from l2d_jax.data.cases import Cases
from l2d_jax.deferral.fitting import DeferralTask, MethodJob, fit_methods
from l2d_jax.deferral.method import Panel, Training
from l2d_jax.deferral.surrogates import Softmax
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.task import Minibatch, Step
from l2d_jax.training.trainer import Trainer

BATCH, RATE = 512, 3e-3


class SoftmaxSweep:
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        self.cases = Cases(
            random.standard_normal((CASES, WIDTH), np.float32),
            special.log_softmax(random.standard_normal((CASES, CLASSES), np.float32), axis=1),
            random.integers(CLASSES, size=CASES, dtype=np.int32),
        )
        self.resident = self.cases.on_device()
        self.correct = (random.random((RUNS, CASES)) < 0.7).astype(np.float32)
        self.features, self.right = torch.from_numpy(self.cases.features), torch.from_numpy(self.correct)
        self.start = functional.pad(torch.from_numpy(self.cases.log_probs), (0, 1))
        self.labels = torch.from_numpy(self.cases.labels).long()

    def work(self) -> Work:
        return Work("softmax_sweep", 500, self.ours, self.one_at_a_time, self.stacked, self.check)

    def ours(self, steps: int) -> object:
        training = Training(Optimizer(steps, RATE), BATCH)
        jobs = [MethodJob(str(run), 0, Softmax(), training, self._panel(run)) for run in range(RUNS)]
        return fit_methods(jobs, self.resident, Trainer(), "benchmark")

    def one_at_a_time(self, steps: int) -> object:
        return [
            self._train((), steps, lambda w, b, rows, run=run: self._loss(w, b, rows, run))
            for run in range(RUNS)
        ]

    def stacked(self, steps: int) -> object:
        return self._train((RUNS,), steps, lambda *arguments: self._losses(*arguments).sum())

    def _panel(self, run: int) -> Panel:
        return Panel(self.correct[run : run + 1], np.ones((1, CASES), bool))

    def _train(self, runs: tuple[int, ...], steps: int, loss) -> torch.Tensor:
        weight = torch.zeros(*runs, CLASSES + 1, WIDTH, requires_grad=True)
        bias = torch.zeros(*runs, CLASSES + 1, requires_grad=True)
        optimizer = torch.optim.AdamW([weight, bias], RATE, weight_decay=0.0, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        for rows in torch.randint(CASES, (steps, BATCH)):
            optimizer.zero_grad()
            loss(weight, bias, rows).backward()
            optimizer.step()
            schedule.step()
        return weight

    def _loss(self, weight: torch.Tensor, bias: torch.Tensor, rows: torch.Tensor, run: int) -> torch.Tensor:
        logits = functional.linear(self.features.index_select(0, rows), weight, bias)
        log_p = (logits + self.start.index_select(0, rows)).log_softmax(dim=1)
        return functional.nll_loss(log_p, self.labels[rows]) - (self.right[run, rows] * log_p[:, -1]).mean()

    def _losses(self, weight: torch.Tensor, bias: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        logits = torch.addmm(bias.view(-1, 1), weight.view(-1, WIDTH), self.features.index_select(0, rows).T)
        log_p = (logits.view(RUNS, -1, BATCH) + self.start.index_select(0, rows).T).log_softmax(dim=1)
        at_label = log_p.gather(1, self.labels[rows].expand(RUNS, 1, BATCH))[:, 0]
        return -(at_label + self.right[:, rows] * log_p[:, -1]).mean(dim=1)

    def check(self) -> None:
        weight, bias = 0.1 * torch.randn(RUNS, CLASSES + 1, WIDTH), torch.randn(RUNS, CLASSES + 1)
        rows = torch.randint(CASES, (BATCH,))
        batch = Minibatch(rows.numpy(), self.cases.at(rows.numpy()))
        for run, stacked in enumerate(self._losses(weight, bias, rows)):
            params = {
                name: {
                    "params": {
                        "output_weight": weight[run, part].numpy(),
                        "output_bias": bias[run, part, None].numpy(),
                    }
                }
                for name, part in (("classifier", slice(CLASSES)), ("rejector", slice(CLASSES, None)))
            }
            step = Step(batch, self._panel(run), jax.random.key(0), np.int32(0))
            ours = DeferralTask(Softmax(), Training()).loss(params, None, step).loss
            np.testing.assert_allclose(
                [stacked, self._loss(weight[run], bias[run], rows, run)], ours, rtol=1e-3
            )
