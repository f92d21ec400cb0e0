"""Lays runs that share a compiled program out over the devices, and trains them chunk by chunk."""

import contextlib
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import jax
import numpy as np

from l2d_jax.backend import compiling, platform
from l2d_jax.core.arrays import Tree, take
from l2d_jax.errors import require
from l2d_jax.lazy_images import LazyImages
from l2d_jax.training import devices, footprint, hosts
from l2d_jax.training.background import postponed_termination, prefetched
from l2d_jax.training.checkpoints import Saved
from l2d_jax.training.chunks import plan_chunks, repeat_last
from l2d_jax.training.cores import at_once, core_count, on_all_cores
from l2d_jax.training.engine import Engine
from l2d_jax.training.health import Health, size_of
from l2d_jax.training.step import SeedGroup, TrainState, image_rows
from l2d_jax.training.task import ImageBatches, Resident, Run, StagedRun

log = logging.getLogger(__name__)


class Monitor(Protocol):
    def start(self, stage: str, total: int, done: int) -> None:
        """Counts are in steps, summed over the stage's runs."""

    def report(
        self, stage: str, names: Sequence[str], first: int, last: int, scalars: dict[str, np.ndarray]
    ) -> None:
        """These runs went from step `first` to step `last`, with these means, one a run."""

    def stop(self, stage: str) -> None: ...


class Reached(NamedTuple):
    state: TrainState
    health: Health


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Its runs all stand at the same step. Each host builds the same sweep, and feeds its own devices.

    Attributes:
      widest: the most runs that share their batches, with those that stand at another step.
      saved: by stage and name.
      save: takes a stage, some of its runs' health by name, their step and their states.
    """

    staged: Sequence[StagedRun]
    widest: int
    saved: dict[tuple[str, str], Saved]
    engine: Engine
    save: Callable[[str, dict[str, Health], int, TrainState], None]
    monitor: Monitor | None

    def train(self) -> list[Reached]:
        """A run that diverges stays in its chunk, so that the others' programs and results are the same."""
        restored = dict(enumerate(map(self._restored, self.staged))) if self._first_step else {}
        reached = dict(restored)
        if self._first_step < self._steps and not _have_all_diverged(
            each.health for each in reached.values()
        ):
            chunks, shared = self._plan(), self._resident if len(self._data) == 1 else None
            shared = devices.place(shared, len(hosts.local_part(chunks[0])), split=False)
            train = functools.partial(self._train_chunk, restored=restored, shared=shared)
            # A network's convolutions keep all cores busy by themselves.
            for of_chunk in (
                map(train, chunks) if self._on_images else on_all_cores(train, chunks, self.engine)
            ):
                reached |= of_chunk
        return [
            Reached(state, health.at_the_end((state.params, state.average)))
            for _, (state, health) in sorted(reached.items())
        ]

    @functools.cached_property
    def runs(self) -> list[Run]:
        return [each.run for each in self.staged]

    @property
    def source(self) -> Resident:
        """The others have its shapes."""
        return self.staged[0].source

    @functools.cached_property
    def _data(self) -> set[Hashable]:
        return {each.data for each in self.staged}

    @functools.cached_property
    def _batches(self) -> list[Hashable]:
        return [each.batches for each in self.staged]

    @property
    def _first_step(self) -> int:
        saved = self.saved.get(self.staged[0].key)
        return saved.step if saved else 0

    @property
    def _steps(self) -> int:
        return self.runs[0].task.optimizer.steps

    @property
    def _on_images(self) -> bool:
        return isinstance(self.source, ImageBatches)

    @property
    def _has_own_batches(self) -> bool:
        """Whether each run has its own. If not, those of a seed share theirs."""
        return isinstance(self.source, ImageBatches) and not self.source.sampler.is_shared

    @property
    def _shares_batches(self) -> bool:
        if not self._on_images:
            return False
        batches = len(self.runs) if self._has_own_batches else len(set(self._batches))
        return {"auto": batches < self.engine.device_count, "batch": True, "runs": False}[self.engine.split]

    @functools.cached_property
    def _resident(self) -> Resident:
        """The source, without images that do not fit on the device."""
        if not isinstance(self.source, ImageBatches):
            return self.source
        images = self.source.images
        fits = images.nbytes <= platform.device_bytes() // 2
        if isinstance(images, LazyImages):  # a CPU gains nothing from holding them
            images = np.asarray(images) if fits and not platform.on_cpu() else None
        return ImageBatches(images if fits else None, self.source.sampler)

    @property
    def _is_streamed(self) -> bool:
        return isinstance(self._resident, ImageBatches) and self._resident.images is None

    def _loader(self, run: Run) -> Callable[[int], Tree]:
        """The images of each of the run's steps. The device still picks them, so the results are equal."""
        assert isinstance(self.source, ImageBatches)
        images, picker = self.source.images, jax.device_put((run.seed, run.task, run.inputs, self._resident))
        return lambda step: jax.tree.map(
            lambda rows: np.asarray(images[rows]), jax.device_get(image_rows(*picker, jax.device_put(step)))
        )

    @functools.cached_property
    def _signature(self) -> footprint.Signature:
        run = self.runs[0]
        pixels = self._loader(run)(0) if self._is_streamed else None
        return footprint.signature((run.task, run.inputs, self._resident, pixels))

    def _plan(self) -> list[np.ndarray]:
        """Chunks [device, group, run] of positions in `runs`."""
        count = 1 if self._shares_batches else self.engine.device_count
        if (
            self._has_own_batches or len(self.runs) == self.widest == 1
        ):  # under `vmap`, convolutions are only slower
            chunks = plan_chunks(range(len(self.runs)), capacity=1, devices=count, stack_seeds=False)
        else:
            stacks = self.engine.stacks_seeds and not self._on_images
            chunks = plan_chunks(self._batches, capacity := self._capacity(), count, stacks)
            if count == chunks[0].shape[-1] == 1 < min(capacity, self.widest):
                # On a CPU, a run rounds alike in groups of any size but one. So a resume leaves none alone.
                chunks = [chunk.repeat(2, axis=-1) for chunk in chunks]
        if self._shares_batches or hosts.are_several():  # among several hosts, `pmap` waits for every device
            return [repeat_last(chunk, self.engine.device_count) for chunk in chunks]
        return chunks

    def _capacity(self) -> int:
        """The runs that fit on one device, and few enough that each core of a CPU gets a chunk of heads.

        There, larger chunks of heads would not repay a compilation.
        """
        data = len(self._data) * footprint.bytes_of(self._resident)
        room = self.engine.memory_mb * 2**20 or platform.room_for_runs(data)
        if not self._on_images:
            room = self.engine.memory_mb * 2**20 / core_count(self.engine) or platform.room_for_heads(data)
        compiles = self._on_images or not platform.on_cpu()
        fitting = footprint.capacity(self._signature, self._batches, room, compiles)
        return (
            fitting
            if self._on_images
            else min(fitting, max(2, math.ceil(len(self.runs) / at_once(self.engine))))
        )

    def _stride(self) -> int:
        """The steps in one call. One program serves to the end, so it leaves the fewest steps to drop."""
        cannot_scan = self._is_streamed or (self._on_images and not platform.scans_convolutions())
        if self.engine.loop == "python" or cannot_scan:
            return 1
        most = min(self.engine.log_steps, self._steps)
        return min(range(most, most // 2, -1), key=lambda count: -self._steps % count)

    def _restored(self, staged: StagedRun) -> Reached:
        (_, leaves, health), blank = self.saved[staged.key], footprint.state_shapes(self._signature)
        require(
            [leaf.shape for leaf in leaves] == [leaf.shape for leaf in jax.tree.leaves(blank)],
            f"The checkpoint of the run {staged.run.name!r} is of another network. Use a new workdir.",
        )
        return Reached(jax.tree.unflatten(jax.tree.structure(blank), leaves), health)

    def _by_stage(self, positions: np.ndarray) -> Iterator[tuple[str, list[str], np.ndarray]]:
        """The names of each stage's runs among these, and their rows."""
        stages, names = np.array([self.staged[position].key for position in positions], object).T
        for stage in dict.fromkeys(stages):
            yield stage, list(names[stages == stage]), np.flatnonzero(stages == stage)

    def _train_chunk(
        self, chunk: np.ndarray, restored: dict[int, Reached], shared: Tree
    ) -> dict[int, Reached]:
        positions, slots = np.unique(chunk, return_index=True)  # without the repeats that fill gaps
        local, stages = hosts.local_part(chunk), list(self._by_stage(positions))
        local_runs = [self.runs[position] for position in local.flat]
        leaders = local_runs[:: local.shape[-1]]  # the first run of each group
        loaders = {run.name: self._loader(run) for run in leaders if self._is_streamed}

        def stacked(trees: list[Tree], axes: tuple[int, ...] = local.shape) -> Tree:
            tree = jax.tree.map(lambda *leaves: np.reshape(leaves, axes + np.shape(leaves[0])), *trees)
            return devices.place(tree, len(local), split=True)

        def by_run(tree: Tree) -> Tree:
            whole = jax.device_get(tree) if self._shares_batches else hosts.joined(jax.device_get(tree))
            return take(whole, np.unravel_index(slots, chunk.shape))

        def groups_at(step: int) -> SeedGroup:
            if not loaders:
                return groups
            pixels = {name: load(step) for name, load in loaders.items()}
            return groups._replace(pixels=stacked([pixels[run.name] for run in leaders], local.shape[:2]))

        tasks, inputs = stacked([(run.task, run.inputs) for run in local_runs])
        own = [None if shared else self.staged[position].source for position in local[..., 0].flat]
        seeds, sources = stacked(
            [(run.seed, source) for run, source in zip(leaders, own, strict=True)], local.shape[:2]
        )
        groups = SeedGroup(seeds, tasks, inputs, None, sources)
        step, steps, stride = self._first_step, self._steps, self._stride()
        end = steps if (steps - step) % stride else None
        optimisation = compiling.LIGHT if self.engine.compile == "quick" else None
        if step:
            states = stacked([restored[position].state for position in local.flat])
            health = [restored[position].health for position in positions]
        else:
            # Placed as `advance` returns them, or its second call would compile it again.
            states = devices.place(devices.begin(groups_at(0), shared), len(local), split=True)
            first_params = by_run(states.params)
            health = [Health(float(size_of(take(first_params, row)))) for row in range(len(positions))]
        last_save, is_over = time.monotonic(), False
        feed = prefetched(groups_at, range(step, steps, stride))
        with contextlib.closing(feed), postponed_termination() as stop:
            while not is_over:
                first, reports = step, []
                while step < steps and step + stride <= first + self.engine.log_steps:
                    numbers = np.arange(step, step + stride, dtype=np.int32)
                    states, scalars = devices.advance(
                        next(feed), states, shared, numbers, end, self._shares_batches, optimisation
                    )
                    reports.append(scalars)
                    step = min(step + stride, steps)
                    if stop.is_set() and not hosts.are_several():  # hosts can agree only at a report
                        break
                stopping = hosts.on_any(stop.is_set())
                means = by_run(
                    jax.tree.map(lambda *values: np.mean(values, axis=0), *jax.device_get(reports))
                )
                health = [each.after_steps(take(means, row), first == 0) for row, each in enumerate(health)]
                is_over = step == steps or _have_all_diverged(health)
                for stage, names, rows in stages:
                    if self.monitor:
                        self.monitor.report(stage, names, first, step, take(means, rows))
                is_due = hosts.on_any(time.monotonic() - last_save >= self.engine.checkpoint_seconds)
                if is_due or stopping or is_over:
                    on_host = by_run(states)
                    for stage, names, rows in stages:
                        by_name = {name: health[row] for name, row in zip(names, rows, strict=True)}
                        self.save(stage, by_name, step, on_host if len(stages) == 1 else take(on_host, rows))
                    last_save = time.monotonic()
                if stopping:
                    if stop.is_signalled or hosts.are_several():
                        log.info("Stopped by SIGTERM at step %d. Run the same command again to resume.", step)
                    stop.exit()
        return {position: Reached(take(on_host, row), health[row]) for row, position in enumerate(positions)}


def _have_all_diverged(runs: Iterable[Health]) -> bool:
    return {health.has_diverged for health in runs} == {True}
