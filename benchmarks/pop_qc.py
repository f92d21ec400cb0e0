"""L2D-Pop with attention: 10 simulated experts, 100 context items each, and 256 cases a step."""

import torch
from torch.nn import functional

from benchmarks.heads import CASES, WIDTH, DeferralWork, simulated_panel
from benchmarks.torch_layers import attend, dense, layer_norm, mlp
from benchmarks.work import Setting
from l2d_jax.core.arrays import take
from l2d_jax.deferral.methods.pop import PopQC
from l2d_jax.networks.context import ATTENTION_HEADS

EXPERTS, SHORTER = 10, 3 / WIDTH**0.5


class PopQCStep(DeferralWork):
    name, unit, units_a_step = "pop_qc", "steps", 1
    steps, gpu_steps = 12, 1000
    method, batch = PopQC(sampled_experts=EXPERTS), 256

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.panels = [simulated_panel(self.random, self.cases, EXPERTS, contexts=True)]
        self.params = self.first_params()
        self.right, self.context = setting.tensors([self.panels[0].correct, take(self.panels[0].contexts, 0)])

    def theirs(self, forward, steps):
        return self.train(self.params, forward, steps)

    def forward(self, params, rows):
        head, layers = params["classifier"]["params"], params["rejector"]["params"]
        context, features = self.context, self.table.features.index_select(0, rows)
        classes, first = layers["Embed_0"]["embedding"], layers["items"]["Dense_0"]
        weight, *of_classes = first["weight"].split([WIDTH, classes.shape[1], classes.shape[1]], dim=1)
        items = functional.linear(SHORTER * context.cases.features, weight, first["bias"][:, 0])
        for ids, block in zip((context.cases.labels, context.answers), of_classes, strict=True):
            items = items + functional.embedding(ids, classes @ block.T)
        for number in range(1, len(layers["items"])):
            items = dense(layers["items"][f"Dense_{number}"], items.relu())
        normal = layer_norm(layers["LayerNorm_0"], items)
        items = items + self._attention(layers["self_attention"], normal, normal, normal)
        values = layer_norm(layers["LayerNorm_1"], items)
        vector = self._attention(layers["cross_attention"], features, context.cases.features, values)
        x = (dense(layers["query"], SHORTER * features) + dense(layers["expert"], vector)).relu()
        defer = dense(layers["output"], mlp(layers["rejector"], x).relu())[..., 0]

        logits = functional.linear(features, head["output_weight"], head["output_bias"][:, 0])
        logits = logits + self.table.log_probs.index_select(0, rows)
        outside = (rows[:, None] != context.rows[:, None]).all(dim=-1)
        total = torch.logaddexp(logits.logsumexp(dim=1), defer.masked_fill(~outside, -1e30))
        at_label = logits.gather(1, self.table.labels[rows, None])[:, 0]
        return (total - at_label + self.right[:, rows] * outside * (total - defer)).mean()

    def _attention(self, layers, *inputs):
        names = "query", "key", "value"
        parts = (
            dense(layers[name], x).expand(EXPERTS, -1, -1) for name, x in zip(names, inputs, strict=True)
        )
        return dense(layers["out"], attend(*parts, ATTENTION_HEADS, self.context.observed[:, None, None]))

    def check(self, forward):
        params, rows = self.disturbed(self.params, 0.05), self.random.integers(CASES, size=self.batch)
        theirs = forward(self.setting.tensors(params, trained=True), self.setting.tensors(rows))
        self.setting.assert_same(theirs, self.our_loss(params, rows))
