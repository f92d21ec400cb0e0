"""The pure training step, for one run and for a group of runs that share their batches."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from l2d_jax.core.arrays import Tree, take
from l2d_jax.training import parallel
from l2d_jax.training.task import ImageBatches, Outcome, Resident, Step, Task, Trained, Unpicked

Scalars = dict[str, jax.Array]


class TrainState(NamedTuple):
    """All that a run needs to go on."""

    params: Tree
    state: Tree
    opt_state: Tree
    average: Tree


class SeedGroup(NamedTuple):
    """Runs of one seed, stacked along a first axis. One gather of a batch serves them all."""

    seed: jax.Array
    tasks: Task
    inputs: Tree
    pixels: Tree  # the images of one step, where they come from the host
    source: Resident | None = None  # its own data, in place of what all groups share


def begin(task: Task, step: Step) -> TrainState:
    params, state = task.init(_with_images(task, step))
    average = jax.tree.map(jnp.zeros_like, params) if task.optimizer.average else None
    return TrainState(params, state, task.optimizer.transformation().init(params), average)


def update(task: Task, train_state: TrainState, step: Step) -> tuple[TrainState, Scalars]:
    step = _with_images(task, step)

    def objective(params: Tree) -> tuple[jax.Array, Outcome]:
        outcome = task.loss(params, train_state.state, step)
        return outcome.loss, outcome

    grads, outcome = jax.grad(objective, has_aux=True)(train_state.params)
    grads = parallel.averaged(grads)
    updates, opt_state = task.optimizer.transformation().update(
        grads, train_state.opt_state, train_state.params
    )
    params = optax.apply_updates(train_state.params, updates)
    decay = task.optimizer.average
    average = optax.incremental_update(params, train_state.average, 1 - decay) if decay else None
    return TrainState(params, outcome.state, opt_state, average), {"loss": outcome.loss, **outcome.scalars}


def finish(task: Task, train_state: TrainState) -> Trained:
    if not task.optimizer.average:
        return Trained(train_state.params, train_state.state)
    weight = 1 - task.optimizer.average**task.optimizer.steps
    return Trained(jax.tree.map(lambda total: total / weight, train_state.average), train_state.state)


def _drawn(seed: jax.Array, number: jax.Array, source: Resident) -> Step:
    """Keys derive from the seed and the step's number, so neither a resume nor a neighbour alters a run."""
    batch_key, key = jax.random.split(jax.random.fold_in(jax.random.key(seed), number))
    return Step(source.draw(batch_key), None, key, number)


def _filled(step: Step, source: Resident, pixels: Tree) -> Step:
    batch = source.batch(step.batch)
    return step._replace(batch=batch if pixels is None else batch._replace(pixels=pixels))


def _with_images(task: Task, step: Step) -> Step:
    """Under `vmap`, whatever reads nothing of the run's own is still computed only once."""
    if not isinstance(step.batch, Unpicked):
        return step
    source, key, pixels = step.batch
    picked = source.sampler.pick(key, task, step._replace(batch=None))
    return step._replace(batch=_image_batch(source, picked, pixels))


@jax.jit  # so that a run's footprint counts the batch alone, and not all that goes into it
def _image_batch(source: ImageBatches, picked: Tree, pixels: Tree) -> Tree:
    if pixels is None:
        pixels = {name: source.images[rows] for name, rows in picked.views.items()}
    return source.sampler.batch(picked, pixels)


@jax.jit
def image_rows(
    seed: jax.Array, task: Task, inputs: Tree, source: ImageBatches, number: jax.Array
) -> dict[str, jax.Array]:
    """The images that this step will pick, for the host to send."""
    step = _drawn(seed, number, source)
    return source.sampler.pick(step.batch, task, step._replace(batch=None, inputs=inputs)).views


def first_step(seed: jax.Array, source: Resident, pixels: Tree) -> Step:
    """What `init` reads: the batch of step 0, with a key of its own."""
    step = _filled(_drawn(seed, jnp.array(0), source), source, pixels)
    return step._replace(key=jax.random.fold_in(step.key, 2**31 - 1))


def begin_group(group: SeedGroup, shared: Resident) -> TrainState:
    step = first_step(group.seed, group.source or shared, group.pixels)

    def begin_run(task: Task, inputs: Tree) -> TrainState:
        return begin(task, step._replace(inputs=inputs))

    return over_first_axis(begin_run)(group.tasks, group.inputs)


def advance_group(
    group: SeedGroup,
    states: TrainState,
    shared: Resident,
    numbers: jax.Array,
    end: jax.Array | None = None,
) -> tuple[TrainState, Scalars]:
    """Takes the steps with the given numbers, and returns each run's mean scalars.

    Steps from `end` on are computed and dropped. A GPU would have to ask the host at each step whether to
    leave a loop or skip its body, and a shorter loop would be another program.
    """
    source = group.source or shared

    def one_step(states: TrainState, drawn: Step) -> tuple[TrainState, Scalars]:
        step = _filled(drawn, source, group.pixels)

        def update_run(task: Task, train_state: TrainState, inputs: Tree) -> tuple[TrainState, Scalars]:
            return update(task, train_state, step._replace(inputs=inputs))

        updated, scalars = over_first_axis(update_run)(group.tasks, states, group.inputs)
        if end is not None:
            updated = jax.tree.map(functools.partial(jnp.where, step.number < end), updated, states)
        return updated, scalars

    if len(numbers) == 1:  # no scan: on a CPU, convolutions inside one are 25 times slower
        return one_step(states, _drawn(group.seed, numbers[0], source))
    # Drawn before the loop: inside it, the generator would be most of a small step's operations.
    drawn = jax.vmap(_drawn, in_axes=(None, 0, None))(group.seed, numbers, source)
    states, scalars = jax.lax.scan(one_step, states, drawn)
    is_taken = None if end is None else (numbers < end)[:, None]
    return states, {name: values.mean(axis=0, where=is_taken) for name, values in scalars.items()}


def over_first_axis(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """`vmap`, except over an axis of length one, where batched kernels would only be slower."""

    def mapped(*trees: Tree) -> Tree:
        if len(jax.tree.leaves(trees)[0]) > 1:
            return jax.vmap(function)(*trees)
        return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), function(*take(trees, 0)))

    return mapped
