"""Batches of labelled and unlabelled cases, from cached views or from fresh ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.core.arrays import Array
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.randomness import generator
from l2d_jax.training.task import Run


class Answers(NamedTuple):
    """One run's labelled cases, padded so that all label budgets train together."""

    rows: Array
    correct: Array
    known: Array  # how many entries are real
    slot: Array = None  # the run's place in a fresh batch

    @classmethod
    def padded(cls, rows: np.ndarray, correct: np.ndarray, length: int) -> "Answers":
        padding = (0, length - len(rows))
        return cls(np.pad(rows, padding).astype(np.int32), np.pad(correct, padding), np.int32(len(rows)))

    def rates(self) -> jax.Array:
        """The smoothed shares of wrong and of right answers."""
        right = (self.correct.sum() + 1) / (self.known + 2)
        return jnp.stack([1 - right, right])


class ViewBatch(NamedTuple):
    unlabelled: dict[str, jax.Array]  # by kind of view, [case, feature]
    weak: jax.Array  # the whole table [draw, case, feature], from which each run takes its labelled cases
    draws: jax.Array  # for each labelled slot, which draw
    places: jax.Array  # and where among the run's answers, from 0 to 1

    def labelled(self, answers: Answers) -> tuple[jax.Array, jax.Array]:
        """Features [case, feature] and one-hot targets [2, case]."""
        picks = jnp.minimum((self.places * answers.known).astype(jnp.int32), answers.known - 1)
        right = answers.correct[picks]
        return self.weak[self.draws, answers.rows[picks]], jnp.stack([~right, right]).astype(jnp.float32)


@struct.dataclass
class ViewBatches:
    weak: Array  # [draw, case, feature] for every case
    strong: dict[str, Array]  # the same for the cases that have augmented views
    labelled: int = struct.field(pytree_node=False)
    unlabelled: int = struct.field(pytree_node=False)

    @classmethod
    def of(cls, pool: Pool, views: tuple[str, ...], labelled: int, unlabelled: int) -> "ViewBatches":
        weak = pool.views["weak"] if views else np.asarray(pool.cases.features)[None]
        if weak.shape[1] < len(pool.cases.features):
            # A labelled case without augmented views stands in for its own weak view.
            weak = np.repeat(np.asarray(pool.cases.features)[None], len(weak), axis=0)
            weak[:, : pool.views["weak"].shape[1]] = pool.views["weak"]
        return cls(weak, {view: pool.views[view] for view in views if view != "weak"}, labelled, unlabelled)

    @property
    def _tables(self) -> dict[str, Array]:
        """Those of the unlabelled cases, in the order in which they are drawn."""
        return {"weak": self.weak, **self.strong} if self.strong else {}

    def draw(self, key: jax.Array) -> tuple[dict[str, jax.Array], jax.Array, jax.Array]:
        chances = jax.random.uniform(key, (2 * self.labelled + (2 + len(self.strong)) * self.unlabelled,))
        places, draws = chances[: 2 * self.labelled].reshape(2, -1)
        rows = {}  # of each table, with its draws laid end to end
        if self.strong:
            cases, *views = chances[2 * self.labelled :].reshape(-1, self.unlabelled)
            cases = _index(cases, min(table.shape[1] for table in self._tables.values()))
            for (name, table), chance in zip(self._tables.items(), views, strict=True):
                rows[name] = _index(chance, len(table)) * table.shape[1] + cases
        return rows, _index(draws, len(self.weak)), places

    def batch(self, drawn: tuple[dict[str, jax.Array], jax.Array, jax.Array]) -> ViewBatch:
        rows, draws, places = drawn
        unlabelled = {name: jax.lax.collapse(table, 0, 2)[rows[name]] for name, table in self._tables.items()}
        return ViewBatch(unlabelled, self.weak, draws, places)


class FreshBatch(NamedTuple):
    views: dict[str, Array]  # "weak labelled" holds every run's labelled cases in turn
    right: Array  # [run, case]

    @property
    def unlabelled(self) -> dict[str, jax.Array]:
        return self.views

    def labelled(self, answers: Answers) -> tuple[jax.Array, jax.Array]:
        features, right = self.views["weak labelled"].reshape(*self.right.shape, -1), self.right[answers.slot]
        return features[answers.slot], jnp.stack([~right, right]).astype(jnp.float32)


def fresh_batches(
    jobs: Sequence[PredictorJob], pool: Pool, fetch: Callable[[np.ndarray, str, int], np.ndarray]
) -> Callable[[Run, int], FreshBatch]:
    """For jobs with the same batch sizes. `fetch` gives what stands for (rows, view, step)."""
    (labelled, unlabelled), kinds = jobs[0].predictor.batch_sizes, jobs[0].predictor.kinds

    def load(run: Run, step: int) -> FreshBatch:
        random = generator("fresh", run.seed, step)
        places = random.random(labelled)
        rows = random.integers(pool.unlabelled or len(pool.cases.labels), size=unlabelled)
        picks = [(job, (places * len(job.rows)).astype(int)) for job in jobs]
        views = {kind: fetch(rows, kind, step) for kind in kinds}
        answered = np.concatenate([job.rows[picked] for job, picked in picks])
        views["weak labelled"] = fetch(answered, "weak", step)
        return FreshBatch(views, np.stack([job.correct[picked] for job, picked in picks]))

    return load


def _index(chances: jax.Array, count: int) -> jax.Array:
    return jnp.minimum((chances * count).astype(jnp.int32), count - 1)
