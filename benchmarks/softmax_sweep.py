"""The softmax surrogate on linear heads, with AdamW and batches of 512."""

import functools

import numpy as np
import torch
from torch.nn import functional

from benchmarks.heads import CASES, CLASSES, RUNS, WIDTH, DeferralWork, simulated_panel
from benchmarks.work import Setting
from l2d_jax.core.arrays import take
from l2d_jax.deferral.methods.surrogates import Softmax


class SoftmaxSweep(DeferralWork):
    name, unit, units_a_step = "softmax_sweep", "run-steps", RUNS
    steps, loop_steps, gpu_steps = 250, 20, 10_000
    method, batch = Softmax(), 512

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.panels = [simulated_panel(self.random, self.cases, 1) for _ in range(RUNS)]
        self.right = setting.tensors(np.concatenate([panel.correct for panel in self.panels]))
        self.start = functional.pad(self.table.log_probs, (0, 1))
        self.zeros = [np.zeros((RUNS, CLASSES + 1, width), np.float32) for width in (WIDTH, 1)]

    def theirs(self, forward, steps):
        return self.train(self.zeros, forward, steps)

    def looped(self, steps):
        return [
            self.train(take(self.zeros, run), functools.partial(self._alone, run), steps)
            for run in range(RUNS)
        ]

    def forward(self, params, rows):
        weight, bias = params
        logits = torch.addmm(
            bias.view(-1, 1), weight.view(-1, WIDTH), self.table.features.index_select(0, rows).T
        )
        log_p = (logits.view(RUNS, -1, self.batch) + self.start.index_select(0, rows).T).log_softmax(dim=1)
        at_label = log_p.gather(1, self.table.labels[rows].expand(RUNS, 1, -1))[:, 0]
        return -(at_label + self.right[:, rows] * log_p[:, -1]).mean(dim=1)

    def _alone(self, run, params, rows):
        logits = functional.linear(self.table.features.index_select(0, rows), params[0], params[1][:, 0])
        log_p = (logits + self.start.index_select(0, rows)).log_softmax(dim=1)
        deferral = (self.right[run, rows] * log_p[:, -1]).mean()
        return functional.nll_loss(log_p, self.table.labels[rows]) - deferral

    def check(self, forward):
        (weight, bias), rows = self.disturbed(self.zeros, 0.1), self.random.integers(CASES, size=self.batch)
        ours = []
        for run in range(RUNS):
            params = {
                name: {"params": {"output_weight": weight[run, part], "output_bias": bias[run, part]}}
                for name, part in (("classifier", slice(CLASSES)), ("rejector", slice(CLASSES, None)))
            }
            ours.append(self.our_loss(params, rows, run))
        params, rows = self.setting.tensors([weight, bias], trained=True), self.setting.tensors(rows)
        self.setting.assert_same(forward(params, rows), ours)
        alone = [self._alone(run, take(params, run), rows) for run in range(RUNS)]
        self.setting.assert_same(torch.stack(alone), ours)
