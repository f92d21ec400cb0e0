import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from l2d_jax.training import footprint
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.task import Outcome

MB, RUNS = 2**20, 8
WEIGHTS = 2**16  # a quarter of a megabyte


@struct.dataclass
class Costly:
    """Makes each batch through an array of 16 MB, as an encoder of fresh views does."""

    data: np.ndarray

    def draw(self, key):
        return jax.random.uniform(key)

    def batch(self, drawn):
        return jnp.sort(jnp.sin(drawn * self.data[:, None] + self.data), axis=0)[1].mean()


@struct.dataclass
class Pull:
    optimizer: Optimizer = Optimizer(2)

    def init(self, step):
        return jnp.zeros(WEIGHTS), None

    def loss(self, params, state, step):
        return Outcome(jnp.sum((params - step.batch) ** 2))


OF = footprint.signature((Pull(), None, Costly(np.zeros(2048, np.float32)), None))


def test_a_groups_memory_counts_its_batch_once_and_each_runs_weights_and_moments():
    alone, whole = (footprint.group_bytes(OF, runs) for runs in (1, RUNS))
    assert 16 * MB < alone < 40 * MB
    assert (whole - alone) / (RUNS - 1) == pytest.approx(3 * 4 * WEIGHTS, rel=0.35)


def test_runs_that_the_bound_would_split_stay_together_if_their_compiled_step_fits():
    room = 1.01 * footprint.group_bytes(OF, RUNS)
    assert footprint.capacity(OF, [0] * RUNS, room, compiles=False) == 1
    assert footprint.capacity(OF, [0] * RUNS, room, compiles=True) == RUNS
    assert footprint.capacity(OF, [0, 1, 2] * RUNS, 2 * room, compiles=True) == 2 * RUNS


@pytest.mark.parametrize(
    ("room", "runs"),
    [(135, 7), (125, 5), (50, 3)],  # in the last, one run is too many, and the others may add a tenth
)
def test_a_group_that_does_not_fit_is_cut_by_what_each_run_adds(monkeypatch, room, runs):
    monkeypatch.setattr(footprint, "group_bytes", lambda of, runs: 100 + 5 * runs)
    assert footprint.capacity(OF, [0] * RUNS, room, compiles=True) == runs


def test_the_bound_serves_where_it_leaves_room_for_all_or_the_compiler_refuses(monkeypatch):
    def refuse(of, runs):
        asked.append(runs)
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED")

    asked, bound = [], footprint.run_bytes(OF)
    monkeypatch.setattr(footprint, "group_bytes", refuse)
    assert footprint.capacity(OF, [0] * RUNS, RUNS * bound, compiles=True) == RUNS
    assert not asked
    assert footprint.capacity(OF, [0] * RUNS, 3 * bound, compiles=True) == 3
