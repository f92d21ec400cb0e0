"""The pure training step, for one run and for a lane of runs that share their batches."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from l2d_jax.training import parallel
from l2d_jax.training.task import Outcome, Resident, Step, Task, Trained, Tree, take

Scalars = dict[str, jax.Array]


class Carry(NamedTuple):
    """All that a run needs to go on."""

    params: Tree
    state: Tree
    moments: Tree
    average: Tree


class Lane(NamedTuple):
    """Runs of one seed, stacked along a first axis. One gather of a batch serves them all."""

    seed: jax.Array
    tasks: Task
    inputs: Tree
    batch: Tree  # of a streamed source; None for a resident one


def begin(task: Task, step: Step) -> Carry:
    params, state = task.init(step)
    average = jax.tree.map(jnp.zeros_like, params) if task.optimizer.average else None
    return Carry(params, state, task.optimizer.transformation().init(params), average)


def update(task: Task, carry: Carry, step: Step) -> tuple[Carry, Scalars]:
    def objective(params: Tree) -> tuple[jax.Array, Outcome]:
        outcome = task.loss(params, carry.state, step)
        return outcome.loss, outcome

    gradients, outcome = jax.grad(objective, has_aux=True)(carry.params)
    gradients = parallel.averaged(gradients)
    updates, moments = task.optimizer.transformation().update(gradients, carry.moments, carry.params)
    params = optax.apply_updates(carry.params, updates)
    decay = task.optimizer.average
    average = optax.incremental_update(params, carry.average, 1 - decay) if decay else None
    return Carry(params, outcome.state, moments, average), {"loss": outcome.loss, **outcome.scalars}


def finish(task: Task, carry: Carry) -> Trained:
    if not task.optimizer.average:
        return Trained(carry.params, carry.state)
    weight = 1 - task.optimizer.average**task.optimizer.steps
    return Trained(jax.tree.map(lambda total: total / weight, carry.average), carry.state)


def _drawn(seed: jax.Array, number: jax.Array, source: Resident | None) -> Step:
    """Keys derive from the seed and the step's number, so neither a resume nor a neighbour alters a run."""
    batch_key, key = jax.random.split(jax.random.fold_in(jax.random.key(seed), number))
    return Step(None if source is None else source.draw(batch_key), None, key, number)


def _filled(step: Step, source: Resident | None, streamed: Tree) -> Step:
    return step._replace(batch=streamed if source is None else source.batch(step.batch))


def first_step(seed: jax.Array, source: Resident | None, streamed: Tree) -> Step:
    """What `init` reads: the batch of step 0, with a key of its own."""
    step = _filled(_drawn(seed, jnp.array(0), source), source, streamed)
    return step._replace(key=jax.random.fold_in(step.key, 2**31 - 1))


def begin_lane(lane: Lane, source: Resident | None) -> Carry:
    step = first_step(lane.seed, source, lane.batch)
    return over_first_axis(lambda task, inputs: begin(task, step._replace(inputs=inputs)))(
        lane.tasks, lane.inputs
    )


def advance_lane(
    lane: Lane, carries: Carry, source: Resident | None, numbers: jax.Array
) -> tuple[Carry, Scalars]:
    """Takes the steps with the given numbers, and returns each run's mean scalars."""

    def one_step(carries: Carry, drawn: Step) -> tuple[Carry, Scalars]:
        step = _filled(drawn, source, lane.batch)
        return over_first_axis(lambda task, carry, inputs: update(task, carry, step._replace(inputs=inputs)))(
            lane.tasks, carries, lane.inputs
        )

    if len(numbers) == 1:  # no scan: on a CPU, convolutions inside one are 25 times slower
        return one_step(carries, _drawn(lane.seed, numbers[0], source))
    # Drawn before the loop: inside it, the generator would be most of a small step's operations.
    drawn = jax.vmap(lambda number: _drawn(lane.seed, number, source))(numbers)
    carries, scalars = jax.lax.scan(one_step, carries, drawn)
    return carries, {name: values.mean(axis=0) for name, values in scalars.items()}


def over_first_axis(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """`vmap`, except over an axis of length one, where batched kernels would only be slower."""

    def mapped(*trees: Tree) -> Tree:
        if len(jax.tree.leaves(trees)[0]) > 1:
            return jax.vmap(function)(*trees)
        return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), function(*take(trees, 0)))

    return mapped
