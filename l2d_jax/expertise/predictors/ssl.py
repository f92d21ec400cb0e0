"""Embedding-NN, Embedding-FixMatch and Embedding-CoMatch: a linear layer that says wrong or right."""

import functools
from collections.abc import Sequence
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.backend.kernels import one_run_at_a_time, product
from l2d_jax.core import ssl as formulas
from l2d_jax.core.arrays import Tree, in_groups
from l2d_jax.core.cases import Cases
from l2d_jax.expertise.predictor import Expertise, PredictorJob
from l2d_jax.expertise.predictors.batches import Answers, FreshSampler, ViewBatches
from l2d_jax.networks.heads import MLP, Head
from l2d_jax.settings import static, traced
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Outcome, Run, StagedRun, Step
from l2d_jax.training.trainer import Trainer

HEAD = Head(2)
ALIGNMENT_BATCHES = 32
# Standardised embeddings are scaled to this length. Unscaled, the published learning rate makes the
# layer sure of every case within a few steps, before the unlabelled ones can count.
FEATURE_LENGTH = 3.5
PUBLISHED = Optimizer(
    steps=51_200, learning_rate=0.03, weight_decay=5e-4, kind="sgd", schedule="fixmatch", average=0.999
)


@pytree_dataclass
class EmbeddingNN:
    """Trains on the answered cases alone."""

    optimizer: Optimizer = PUBLISHED
    labelled_batch: int = static(64, 1)
    views: ClassVar[tuple[str, ...]] = ()
    kinds: ClassVar[tuple[str, ...]] = ()  # of the views that its loss reads
    calibrated: ClassVar[bool] = False
    runs_alone: ClassVar[bool] = False
    feature_length: ClassVar[float | None] = FEATURE_LENGTH

    @property
    def batch_sizes(self) -> tuple[int, int]:
        return self.labelled_batch, 0

    @classmethod
    def logits(cls, params: Tree, features: jax.Array) -> jax.Array:
        """[2, case], up to a shift. A softmax sees only their difference, which takes half the work."""
        weight, bias = (params["head"]["params"][name] for name in ("output_weight", "output_bias"))
        # Scaling the weights is the same as scaling the features, with far fewer numbers to multiply.
        scale = cls.feature_length / features.shape[-1] ** 0.5 if cls.feature_length else 1
        difference = jnp.einsum("oi,ni->on", scale * (weight[1:] - weight[:1]), features)
        return jnp.pad(difference, ((1, 0), (0, 0))) + bias

    @classmethod
    def p_correct(cls, params: Tree, cases: Cases) -> np.ndarray:
        return np.asarray(_p_correct(cls, {"head": params["head"]}, cases.features))

    def init(self, step: Step) -> tuple[Tree, Tree]:
        features, _ = step.batch.labelled(step.inputs)
        return {"head": HEAD.init(step.key, features)}, None

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome:
        features, targets = step.batch.labelled(step.inputs)
        return Outcome(formulas.cross_entropy(self.logits(params, features), targets).mean())

    @staticmethod
    def fit(jobs: Sequence[PredictorJob], trainer: Trainer) -> list[Expertise]:
        staged = in_groups(jobs, lambda job: (job.stage, job.pool, job.predictor.batch_sizes), _with_batches)
        return [
            functools.partial(EmbeddingNN.p_correct, params) for params, _ in trainer.train_together(staged)
        ]


def _with_batches(jobs: list[PredictorJob]) -> list[StagedRun]:
    """Of one stage, pool and size of batch."""
    pool, views, sizes, runs = (
        jobs[0].pool,
        jobs[0].predictor.views,
        jobs[0].predictor.batch_sizes,
        as_runs(jobs),
    )
    source = (
        FreshSampler.batches(pool, [run.inputs for run in runs], views, sizes)
        if views and pool.fresh
        else ViewBatches.of(pool, views, *sizes)
    )
    return [StagedRun(jobs[0].stage, run, source) for run in runs]


def as_runs(jobs: Sequence[PredictorJob]) -> list[Run]:
    length = max(len(job.rows) for job in jobs)
    return [
        Run(
            job.name,
            job.seed,
            job.predictor,
            Answers.padded(job.rows, job.correct, length)._replace(slot=slot),
        )
        for slot, job in enumerate(jobs)
    ]


@pytree_dataclass
class EmbeddingFixMatch(EmbeddingNN):
    """Adds a loss on the strong view of each unanswered case whose weak view gets a confident pseudo-label.

    Attributes:
      alignment: what the pseudo-labels are scaled towards on average: half right ("uniform", as the
        authors' code does), the rate among the answered cases ("labelled"), or nothing ("off").
    """

    unlabelled_batch: int = static(448, 1)
    threshold: float = traced(0.95, 0.0, 1.0)
    unlabelled_weight: float = traced(1.0)
    alignment: Literal["uniform", "labelled", "off"] = static("uniform")
    kinds: ClassVar[tuple[str, ...]] = ("weak", "strong")
    views: ClassVar[tuple[str, ...]] = kinds

    @property
    def batch_sizes(self) -> tuple[int, int]:
        return self.labelled_batch, self.unlabelled_batch

    def init(self, step: Step) -> tuple[Tree, Tree]:
        params, _ = super().init(step)
        return params, {"recent": jnp.zeros((ALIGNMENT_BATCHES, 2))}

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome:
        pseudo_labels, recent = self._aligned_probs(params, state, step)
        strong_logits = self.logits(params, step.batch.unlabelled["strong"])
        unlabelled_loss = formulas.pseudo_label_loss.cases_last(
            pseudo_labels, strong_logits, self.threshold, hard=True
        )
        loss = super().loss(params, None, step).loss + self.unlabelled_weight * unlabelled_loss.mean()
        return Outcome(loss, {"recent": recent}, self._scalars(pseudo_labels))

    def _aligned_probs(self, params: Tree, state: Tree, step: Step) -> tuple[jax.Array, jax.Array]:
        """The aligned probabilities of the weak views, and the means of the latest batches."""
        probs = formulas.weak_probs(self.logits(params, step.batch.unlabelled["weak"]))
        recent = _enqueue(state["recent"], probs.mean(axis=1), step)
        if self.alignment == "off":
            return probs, recent
        target = step.inputs.rates() if self.alignment == "labelled" else jnp.ones(2)
        return formulas.align_distribution.cases_last(probs, recent.sum(axis=0), target), recent

    def _scalars(self, pseudo_labels: jax.Array) -> dict[str, jax.Array]:
        """Shares of the unlabelled batch: with a pseudo-label, and with one that says the expert is right."""
        confident = formulas.is_confident(pseudo_labels, self.threshold)
        says_right = pseudo_labels[1] > pseudo_labels[0]
        return {"confident": confident.mean(), "confident_right": (confident & says_right).mean()}


@pytree_dataclass
class EmbeddingCoMatch(EmbeddingFixMatch):
    """Smooths the pseudo-labels by their neighbours in a queue, and learns the neighbours by a graph loss.

    Attributes:
      queue_batches: the queue holds this many batches, labelled cases included: 2,560 rows by default.
      keep: the share of a pseudo-label that comes from the case itself.
    """

    projection_hidden: int = static(128, 1)
    projection_width: int = static(64, 1)
    queue_batches: int = static(5, 1)
    keep: float = traced(0.9, 0.0, 1.0)
    temperature: float = traced(0.2, 0.025)
    graph_threshold: float = traced(0.8, 0.0, 1.0)
    graph_weight: float = traced(1.0)
    kinds: ClassVar[tuple[str, ...]] = ("weak", "strong", "contrastive")
    views: ClassVar[tuple[str, ...]] = kinds

    @property
    def _projector(self) -> MLP:
        return MLP((self.projection_hidden, self.projection_width))

    def init(self, step: Step) -> tuple[Tree, Tree]:
        params, state = super().init(step)
        rows = (self.queue_batches, sum(self.batch_sizes))
        features, _ = step.batch.labelled(step.inputs)
        params["projector"] = self._projector.init(step.key, features.T)
        return params, state | {
            "probs": jnp.zeros((*rows, 2)),
            "z": jnp.zeros((*rows, self.projection_width)),
        }

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome:
        views = step.batch.unlabelled
        features, targets = step.batch.labelled(step.inputs)
        probs, recent = self._aligned_probs(params, state, step)
        weak_z = jax.lax.stop_gradient(self._project(params, views["weak"]))
        labelled_z = jax.lax.stop_gradient(self._project(params, features))
        pseudo_labels = jax.lax.stop_gradient(self._smooth(probs, weak_z, state))
        strong_logits = self.logits(params, views["strong"])
        unlabelled_loss = formulas.pseudo_label_loss.cases_last(pseudo_labels, strong_logits, self.threshold)
        graph_loss = self._graph_loss(
            pseudo_labels, self._project(params, views["strong"]), self._project(params, views["contrastive"])
        )
        loss = formulas.cross_entropy(self.logits(params, features), targets).mean()
        loss += self.unlabelled_weight * unlabelled_loss.mean() + self.graph_weight * graph_loss.mean()
        state = {
            "recent": recent,
            "probs": _enqueue(state["probs"], jnp.hstack([probs, targets]).T, step),
            "z": _enqueue(state["z"], jnp.vstack([weak_z, labelled_z]), step),
        }
        return Outcome(loss, state, self._scalars(pseudo_labels))

    def _project(self, params: Tree, features: jax.Array) -> jax.Array:
        """[case, dimension], of unit length."""
        z = jnp.asarray(self._projector.apply(params["projector"], features.T))
        return (z * jax.lax.rsqrt((z**2).sum(axis=0) + 1e-12)).T

    @property
    def _largest_similarity(self) -> float:
        """Products of unit vectors are bounded, which saves a softmax its pass for the maximum."""
        return 1 / self.temperature

    def _smooth(self, probs: jax.Array, z: jax.Array, state: Tree) -> jax.Array:
        memory_probs = state["probs"].reshape(-1, 2).T
        memory_z = state["z"].reshape(-1, self.projection_width)
        operands = z / self.temperature, memory_probs, memory_z, self._largest_similarity
        votes = one_run_at_a_time(_memory_votes)(*jax.lax.stop_gradient(operands))
        return formulas.smooth(probs, votes, self.keep)

    def _graph_loss(self, pseudo_labels: jax.Array, first_z: jax.Array, second_z: jax.Array) -> jax.Array:
        # With two classes, outer products fuse into the loss, as a matrix product would not.
        agreements = sum(jnp.outer(of_class, of_class) for of_class in pseudo_labels)
        similarities = product(second_z, (first_z / self.temperature).T)
        return formulas.graph_loss(agreements, similarities, self.graph_threshold, self._largest_similarity)


def _memory_votes(
    scaled_z: jax.Array, memory_probs: jax.Array, memory_z: jax.Array, shift: float
) -> jax.Array:
    return formulas.memory_votes(memory_probs, memory_z @ scaled_z.T, shift)


def _enqueue(queue: jax.Array, entry: jax.Array, step: Step) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(queue, entry, step.number % len(queue), axis=0)


@functools.partial(jax.jit, static_argnums=0)
def _p_correct(kind: type[EmbeddingNN], params: Tree, features: jax.Array) -> jax.Array:
    return jax.nn.softmax(kind.logits(params, features), axis=0)[1]
