"""Trains a stage's runs: resumes them, and groups those that can share a compiled program."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from l2d_jax.errors import require
from l2d_jax.notices import warn
from l2d_jax.training import hosts
from l2d_jax.training.background import postponed_termination
from l2d_jax.training.checkpoints import Checkpoints
from l2d_jax.training.engine import Engine
from l2d_jax.training.footprint import signature
from l2d_jax.training.health import UNCONFIDENT, DivergenceError, Health, label_of, warning_of
from l2d_jax.training.step import finish
from l2d_jax.training.sweep import Monitor, Reached, Sweep
from l2d_jax.training.task import Resident, Run, Trained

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
        """Trains every run to its last step, resuming from the stage's checkpoints.

        If some diverge, it raises once the others are finished, and keeps those for a call without them.
        """
        require(len({run.name for run in runs}) == len(runs), f"Two runs of {stage} have the same name.")
        wanted = [run for run in runs if (stage, run.name) not in self._spared]
        reached = self._reached(stage, wanted, source) if wanted else {}
        for run in wanted:
            state, self.health[stage, run.name] = reached[run.name]
            if not reached[run.name].health.has_diverged:
                self._spared[stage, run.name] = finish(run.task, state)
        healths = {name: each.health for name, each in reached.items()}
        if unconfident := [label_of(stage, name) for name, each in healths.items() if each.is_unconfident]:
            warn(warning_of(UNCONFIDENT, unconfident))
        if diverged := [name for name, health in healths.items() if health.has_diverged]:
            raise DivergenceError(diverged, stage)
        return [self._spared.pop((stage, run.name)) for run in runs]

    def _reached(self, stage: str, runs: Sequence[Run], source: Resident) -> dict[str, Reached]:
        with postponed_termination() as stop:
            # Hosts also wait for each other here, and so find the same checkpoints.
            if hosts.on_any(stop.is_set()):
                stop.exit()
        checkpoints = Checkpoints(self.folder / stage) if self.folder else None
        saved = checkpoints.restore({run.name for run in runs}) if checkpoints else {}
        if saved:
            steps = " and ".join(map(str, sorted({state.step for state in saved.values()})))
            log.info("Resuming %s: %d of %d runs from step %s.", stage, len(saved), len(runs), steps)
        by_program = collections.defaultdict(list)
        for run in runs:
            step = saved[run.name].step if run.name in saved else 0
            by_program[signature((run.task, run.inputs)), step].append(run)
        if self.monitor:
            total = sum(run.task.optimizer.steps for run in runs)
            self.monitor.start(stage, total, sum(state.step for state in saved.values()))
        reached: dict[str, Reached] = {}
        try:
            for alike in by_program.values():
                reached |= Sweep(alike, source, saved, self.engine, checkpoints, self.monitor).train()
        finally:
            if self.monitor:
                self.monitor.stop()
        return reached
