"""Embedding-CoMatch with FixMatch's batches, a projection to 64 numbers and a queue of 2,560 cases."""

import numpy as np
import torch
from torch.nn import functional

from benchmarks.fixmatch_sweep import FixMatchSweep, confident, cross_entropy
from benchmarks.torch_layers import mlp
from l2d_jax.expertise.predictors.ssl import EmbeddingCoMatch

KEEP, TEMPERATURE, EDGE = 0.9, 0.2, 0.8


class CoMatchSweep(FixMatchSweep):
    name = "comatch_sweep"
    steps, loop_steps, gpu_steps = 6, 4, 2000
    predictor = EmbeddingCoMatch()

    def unlabelled(self, params, state, number, views, labelled, guess, lead):
        def both(right):
            return torch.stack([1 - right, right], dim=-1)

        def project(features):
            return functional.normalize(mlp(params["projector"]["params"], features), dim=-1).float()

        with torch.no_grad():
            (features, targets), aligned = labelled, both(guess)
            weak, queue, votes = project(views["weak"]), state["z"], state["probs"]
            near = ((weak / TEMPERATURE) @ queue.flatten(-3, -2).mT).softmax(dim=-1) @ votes.flatten(-3, -2)
            guesses = KEEP * aligned + (1 - KEEP) * near / near.sum(dim=-1, keepdim=True).clamp_min(1e-12)
            slot = number % queue.shape[-3]
            queue.index_copy_(-3, slot, torch.cat([weak, project(features)], -2).unsqueeze(-3))
            votes.index_copy_(-3, slot, torch.cat([aligned, both(targets)], -2).unsqueeze(-3))
            edges = guesses @ guesses.mT
            edges.diagonal(dim1=-2, dim2=-1).fill_(1)
            edges *= edges >= EDGE
            edges /= edges.sum(dim=-1, keepdim=True)
        graph = ((project(views["strong"]) / TEMPERATURE) @ project(views["contrastive"]).mT).log_softmax(
            dim=-1
        )
        pseudo = cross_entropy(lead, guesses[..., 1]) * confident(guesses[..., 1])
        return (pseudo - (edges * graph).sum(dim=-1)).mean(dim=-1)

    def checked_weights(self):
        """With a full queue."""
        params, state = super().checked_weights()
        z, right = self.disturbed(state["z"], 1.0), self.random.random(state["probs"].shape[:-1], np.float32)
        full = {"z": z / np.linalg.norm(z, axis=-1, keepdims=True), "probs": np.stack([1 - right, right], -1)}
        return params, state | full
