"""Trains runs: resumes them, and groups those that can share a compiled program."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import jax

from l2d_jax.core.arrays import Tree, in_groups
from l2d_jax.errors import require
from l2d_jax.notices import warn
from l2d_jax.training import hosts
from l2d_jax.training.background import in_background, postponed_termination
from l2d_jax.training.checkpoints import Checkpoints, Saved
from l2d_jax.training.engine import Engine
from l2d_jax.training.footprint import signature
from l2d_jax.training.health import UNCONFIDENT, DivergenceError, Health, label_of, warning_of
from l2d_jax.training.step import finish
from l2d_jax.training.sweep import Monitor, Reached, Sweep
from l2d_jax.training.task import ImageBatches, Resident, Run, StagedRun, Trained

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Attributes:
    folder: for checkpoints.
    lock: by stage. Callers hold it around a stage that other workers need too, so that one of them trains
      it and the others find its checkpoint.
    health: of each run that it has trained or restored, by stage and name.
    """

    engine: Engine = Engine()
    folder: Path | None = None
    monitor: Monitor | None = None
    lock: Callable[[str], contextlib.AbstractContextManager] = contextlib.nullcontext
    health: dict[tuple[str, str], Health] = dataclasses.field(default_factory=dict, init=False, compare=False)
    _spared: dict[tuple[str, str], Trained] = dataclasses.field(
        default_factory=dict, init=False, compare=False
    )

    def train(self, stage: str, runs: Sequence[Run], source: Resident) -> list[Trained]:
        return self.train_together([StagedRun(stage, run, source) for run in runs])

    def train_together(self, runs: Sequence[StagedRun]) -> list[Trained]:
        """Trains every run to its last step, resuming from its stage's checkpoints.

        If some diverge, it raises once the others are finished, and keeps those for a call without them.
        """
        require(len({each.key for each in runs}) == len(runs), "Two runs of a stage have the same name.")
        wanted = [each for each in runs if each.key not in self._spared]
        for each, (state, health) in zip(wanted, self._reached(wanted) if wanted else [], strict=True):
            self.health[each.key] = health
            if not health.has_diverged:
                self._spared[each.key] = finish(each.run.task, state)
        if unconfident := [label_of(*each.key) for each in wanted if self.health[each.key].is_unconfident]:
            warn(warning_of(UNCONFIDENT, unconfident))
        if diverged := [each for each in wanted if self.health[each.key].has_diverged]:
            raise DivergenceError([each.run.name for each in diverged], diverged[0].stage)
        return [self._spared.pop(each.key) for each in runs]

    def _reached(self, runs: Sequence[StagedRun]) -> list[Reached]:
        with postponed_termination() as stop:
            # Hosts also wait for each other here, and so find the same checkpoints.
            if hosts.on_any(stop.is_set()):
                stop.exit()
        saved: dict[tuple[str, str], Saved] = {}

        def program(each: StagedRun) -> Hashable:
            images = each.data if isinstance(each.source, ImageBatches) else None  # too large to stack
            return signature((each.run.task, each.run.inputs, each.source)), images

        def sweeps(alike: list[StagedRun]) -> list[Reached]:
            widest = max(collections.Counter(each.batches for each in alike).values())
            return in_groups(
                alike,
                lambda each: each.key in saved and saved[each.key].step,
                lambda level: Sweep(level, widest, saved, self.engine, save, self.monitor).train(),
            )

        with contextlib.ExitStack() as stack:
            for stage in dict.fromkeys(each.stage for each in runs):
                of_stage = [each.run for each in runs if each.stage == stage]
                found = self._restore(stage, of_stage)
                saved |= {(stage, name): state for name, state in found.items()}
                if self.monitor:
                    total = sum(run.task.optimizer.steps for run in of_stage)
                    self.monitor.start(stage, total, sum(state.step for state in found.values()))
                    stack.callback(self.monitor.stop, stage)
            # The next steps go on while a checkpoint is written.
            stack.enter_context(postponed_termination())
            save = stack.enter_context(in_background(self._save, most_waiting=1))
            return in_groups(runs, program, sweeps)

    def _restore(self, stage: str, runs: Sequence[Run]) -> dict[str, Saved]:
        found = Checkpoints(self.folder / stage).restore({run.name for run in runs}) if self.folder else {}
        if found:
            steps = " and ".join(map(str, sorted({state.step for state in found.values()})))
            log.info("Resuming %s: %d of %d runs from step %s.", stage, len(found), len(runs), steps)
        return found

    def _save(self, stage: str, runs: dict[str, Health], step: int, states: Tree) -> None:
        if self.folder and hosts.is_primary():
            Checkpoints(self.folder / stage).save(runs, step, jax.tree.leaves(states))
