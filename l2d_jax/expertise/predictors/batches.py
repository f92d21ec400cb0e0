"""Batches of labelled and unlabelled cases, from cached views or from fresh ones."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.core.arrays import Array
from l2d_jax.embedding.fresh import ViewEmbedder
from l2d_jax.expertise.predictor import Pool
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import ImageBatches, Step, Task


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

    def at(self, places: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The rows at these places from 0 to 1, and whether the expert was right there."""
        picks = _index(places, self.known)
        return self.rows[picks], self.correct[picks]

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
        rows, right = answers.at(self.places)
        return self.weak[self.draws, rows], jnp.stack([~right, right]).astype(jnp.float32)


@pytree_dataclass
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


def pick_views(count: Array, key: jax.Array, predictor: Any, step: Step) -> FreshBatch:
    """For a run with a batch of its own: rows, of which the unlabelled are among the first so many."""
    rows, places = _rows_and_places(key, count, *predictor.batch_sizes)
    answered, right = step.inputs.at(places)
    return FreshBatch(dict.fromkeys(predictor.kinds, rows) | {"weak labelled": answered}, right[None])


class _Picked(NamedTuple):
    views: dict[str, jax.Array]  # the "unlabelled" rows, and the "labelled" ones of all runs, each only once
    answered: jax.Array  # [run, case], as places among the latter
    right: jax.Array
    draw: jax.Array  # of the augmentation


@pytree_dataclass
class FreshSampler:
    """Embeds new views at every step, once for all the runs of a seed.

    Attributes:
      answers: of all runs, by their slots.
      count: the unlabelled cases are the first so many.
      distinct: the most labelled cases that one step can pick for all runs.
    """

    embedder: ViewEmbedder
    answers: Answers
    count: Array
    kinds: tuple[str, ...] = struct.field(pytree_node=False)
    sizes: tuple[int, int] = struct.field(pytree_node=False)
    distinct: int = struct.field(pytree_node=False)
    is_shared: ClassVar[bool] = True

    @classmethod
    def batches(
        cls, pool: Pool, answers: Sequence[Answers], kinds: tuple[str, ...], sizes: tuple[int, int]
    ) -> ImageBatches:
        assert pool.fresh is not None
        # Runs that have the same labelled cases pick the same ones.
        distinct = sum(
            min(sizes[0], len(rows)) for rows in {tuple(each.rows[: each.known]) for each in answers}
        )
        stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *answers)
        sampler = cls(pool.fresh.embedder, stacked, unlabelled_count(pool), kinds, sizes, distinct)
        return ImageBatches(pool.fresh.images[: len(pool.cases.labels)], sampler)

    def pick(self, key: jax.Array, task: Task, step: Step) -> _Picked:
        key, view_key = jax.random.split(key)
        rows, places = _rows_and_places(key, self.count, *self.sizes)
        answered, right = jax.vmap(Answers.at, (0, None))(self.answers, places)
        distinct, answered = jnp.unique(answered, return_inverse=True, size=self.distinct)
        views = {"unlabelled": rows, "labelled": distinct}
        return _Picked(views, answered.reshape(right.shape), right, jax.random.bits(view_key))

    def batch(self, picked: _Picked, pixels: dict[str, jax.Array]) -> FreshBatch:
        wanted = [("weak", "labelled"), *((kind, "unlabelled") for kind in self.kinds)]
        labelled, *unlabelled = self.embedder(
            picked.draw, [(kind, picked.views[cases], pixels[cases]) for kind, cases in wanted]
        )
        views = dict(zip(self.kinds, unlabelled, strict=True))
        return FreshBatch(views | {"weak labelled": labelled[picked.answered.ravel()]}, picked.right)


def unlabelled_count(pool: Pool) -> np.int32:
    return np.int32(pool.unlabelled or len(pool.cases.labels))


def _rows_and_places(
    key: jax.Array, count: Array, labelled: int, unlabelled: int
) -> tuple[jax.Array, jax.Array]:
    row_key, place_key = jax.random.split(key)
    return jax.random.randint(row_key, (unlabelled,), 0, count), jax.random.uniform(place_key, (labelled,))


def _index(chances: jax.Array, count: Array) -> jax.Array:
    return jnp.minimum((chances * count).astype(jnp.int32), count - 1)
