"""Identity-free deferral: 32 of 64 simulated experts and 256 cases a step."""

import jax
import torch
from torch.nn import functional

from benchmarks.heads import CASES, DeferralWork, simulated_panel
from benchmarks.torch_layers import mlp
from benchmarks.work import Setting
from l2d_jax.core.arrays import take
from l2d_jax.deferral.methods.adapting import profile, sample_experts
from l2d_jax.deferral.methods.ifd import CENTRE, IFD, SCALE

EXPERTS, SAMPLED = 64, 32


class IFDStep(DeferralWork):
    name, unit, units_a_step = "ifd", "steps", 1
    steps, loop_steps, gpu_steps = 125, 10, 5000
    method, batch = IFD(sampled_experts=SAMPLED), 256

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.panels = [simulated_panel(self.random, self.cases, EXPERTS, contexts=True)]
        self.params = self.first_params()
        # All that depends on the expert alone is worked out before the clock starts.
        profiles = profile(take(self.panels[0].contexts, 0))
        self.mean, self.variance = setting.tensors([profiles.mean, profiles.variance])
        self.best = self.mean == self.mean.amax(dim=1, keepdim=True)
        self.weights = (
            (self.mean - self.variance.sqrt()).relu() * self.best / self.best.sum(dim=1, keepdim=True)
        )
        self.centre, self.scale = setting.tensors([CENTRE, SCALE])

    def theirs(self, forward, steps):
        experts = torch.rand(steps, EXPERTS, device=self.setting.device).topk(SAMPLED).indices
        return self.train(self.params, forward, steps, experts)

    def looped(self, steps):
        return self.theirs(self._in_turn, steps)

    def forward(self, params, rows, experts):
        return self._loss(params, *self._classified(params, rows), experts)

    def _in_turn(self, params, rows, experts):
        shared = self._classified(params, rows)
        return torch.stack([self._loss(params, *shared, expert) for expert in experts[:, None]]).mean()

    def _classified(self, params, rows):
        head, labels = params["classifier"]["params"], self.table.labels[rows]
        logits = torch.addmm(
            head["output_bias"], head["output_weight"], self.table.features.index_select(0, rows).T
        )
        log_p = (logits + self.table.log_probs.index_select(0, rows).T).log_softmax(dim=0)
        probs = log_p.detach().exp()
        return labels, functional.nll_loss(log_p.T, labels, reduction="none"), probs, *probs.max(dim=0)

    def _loss(self, params, labels, surprise, probs, top_p, top, experts):
        """Ties between two probabilities are ignored, which spares this side some work."""
        mean, variance = self.mean[experts], self.variance[experts]
        best_p, best = (probs * self.best[experts, :, None]).max(dim=1)
        roles = mean[:, top], variance[:, top], mean.gather(1, best), variance.gather(1, best)
        state = torch.stack([top_p.expand_as(best_p), best_p, *roles], dim=-1)
        defer = mlp(params["rejector"]["params"], (state - self.centre) * self.scale)[..., 0]
        total = functional.softplus(defer)  # since the class probabilities sum to 1
        return (total + surprise + self.weights[experts][:, labels] * (total - defer)).mean()

    def check(self, forward):
        params, rows = self.disturbed(self.params, 0.05), self.random.integers(CASES, size=self.batch)
        batch = self.setting.tensors([rows, sample_experts(jax.random.key(0), EXPERTS, SAMPLED)])
        for side in (forward, self._in_turn):
            theirs = side(self.setting.tensors(params, trained=True), *batch)
            self.setting.assert_same(theirs, self.our_loss(params, rows))
