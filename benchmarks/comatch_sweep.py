"""Embedding-CoMatch with FixMatch's batches, a projection to 64 numbers and a queue of 2,560 cases."""

import numpy as np
import torch
from torch.nn import functional

from benchmarks.fixmatch_sweep import FixMatchSweep
from benchmarks.torch_layers import mlp
from l2d_jax.expertise.learned import EmbeddingCoMatch

KEEP, TEMPERATURE, EDGE = 0.9, 0.2, 0.8


class CoMatchSweep(FixMatchSweep):
    name = "comatch_sweep"
    steps, loop_steps = 6, 4
    predictor = EmbeddingCoMatch()

    def forward(self, params, state, number, places, rows):
        views, (features, targets) = self.unlabelled(rows), self.labelled(places)
        own = self.guesses(params, state, number, views["weak"]).mT
        log_p = self.logits(params, views["strong"]).log_softmax(dim=1).mT
        unlabelled = self._unlabelled(params, state, number, views, features, targets, own, log_p)
        return self.supervised(params, features, targets) + unlabelled

    def alone(self, run, params, state, number, places, rows):
        views, (features, targets) = self.unlabelled(rows), self.labelled(places, run)
        own = self.guesses_alone(params, state, number, views["weak"])
        log_p = self.logits_alone(params, views["strong"]).log_softmax(dim=1)
        unlabelled = self._unlabelled(params, state, number, views, features, targets, own, log_p)
        return functional.cross_entropy(self.logits_alone(params, features), targets) + unlabelled

    def _unlabelled(self, params, state, number, views, features, targets, own, log_p):
        """With or without a leading axis of runs. `own` and `log_p` are [case, 2]."""

        def project(features):
            return functional.normalize(mlp(params["projector"]["params"], features), dim=-1).float()

        with torch.no_grad():
            weak, queue, votes = project(views["weak"]), state["z"], state["probs"]
            near = ((weak / TEMPERATURE) @ queue.flatten(-3, -2).mT).softmax(dim=-1) @ votes.flatten(-3, -2)
            guesses = KEEP * own + (1 - KEEP) * near / near.sum(dim=-1, keepdim=True).clamp_min(1e-12)
            slot = number % queue.shape[-3]
            queue.index_copy_(-3, slot, torch.cat([weak, project(features)], -2).unsqueeze(-3))
            votes.index_copy_(-3, slot, torch.cat([own, functional.one_hot(targets, 2)], -2).unsqueeze(-3))
            edges = guesses @ guesses.mT
            edges.diagonal(dim1=-2, dim2=-1).fill_(1)
            edges *= edges >= EDGE
            edges /= edges.sum(dim=-1, keepdim=True)
        graph = ((project(views["strong"]) / TEMPERATURE) @ project(views["contrastive"]).mT).log_softmax(
            dim=-1
        )
        pseudo = (guesses * log_p).sum(dim=-1) * (guesses.amax(dim=-1) >= 0.95)
        return -(pseudo + (edges * graph).sum(dim=-1)).mean(dim=-1)

    def checked_weights(self):
        """With a full queue."""
        params, state = super().checked_weights()
        z, right = self.disturbed(state["z"], 1.0), self.random.random(state["probs"].shape[:-1], np.float32)
        full = {"z": z / np.linalg.norm(z, axis=-1, keepdims=True), "probs": np.stack([1 - right, right], -1)}
        return params, state | full
