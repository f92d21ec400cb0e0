"""Progress bars, TensorBoard scalars and traces."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from l2d_jax.progress import progress_bar
from l2d_jax.training.engine import Engine
from l2d_jax.training.trainer import Trainer

_TRACED_REPORTS = 2  # the first has the compilation, and the second only steps


class ProgressMonitor:
    """Shows a bar for each stage, and writes each run's scalars under `folder/stage` if there is a folder.

    With `profile`, it also writes there a JAX trace of the start of the first stage of each name.
    """

    def __init__(self, folder: Path | None, profile: bool = False) -> None:
        self._folder, self._profile = folder, profile
        self._traced: set[str] = set()

    def start(self, stage: str, total: int, done: int) -> None:
        self._done, self._reports_to_trace = done, 0
        self._writer = None
        if self._folder and done < total:
            self._writer = _summary_writer(self._folder / stage)
            if self._profile and Path(stage).name not in self._traced:
                self._start_trace(self._folder / stage)
        self._bar = progress_bar(stage, "step", total, done, unit_scale=True)
        self._last_report = time.perf_counter()

    def report(self, names: Sequence[str], first: int, last: int, scalars: dict[str, np.ndarray]) -> None:
        steps = (last - first) * len(names)
        self._done += steps
        if self._writer:
            rate = steps / (time.perf_counter() - self._last_report)
            self._writer.add_scalar("steps_per_second", rate, self._done)
            for scalar, values in scalars.items():
                for name, value in zip(names, values, strict=True):
                    self._writer.add_scalar(f"{scalar}/{name}", value, last)
        self._bar.update(steps)
        self._reports_to_trace -= 1
        if self._reports_to_trace == 0:
            jax.profiler.stop_trace()
        self._last_report = time.perf_counter()

    def stop(self) -> None:
        self._bar.close()
        if self._reports_to_trace > 0:
            jax.profiler.stop_trace()
        if self._writer:
            self._writer.close()

    def _start_trace(self, folder: Path) -> None:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0  # or tracing the step in Python would fill the file
        jax.profiler.start_trace(folder, create_perfetto_trace=True, profiler_options=options)
        self._traced.add(folder.name)
        self._reports_to_trace = _TRACED_REPORTS


def _summary_writer(folder: Path) -> Any:
    # tensorboardX would spend seconds on importing PyTorch, where that is installed, for one annotation.
    is_hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        from tensorboardX import SummaryWriter
    finally:
        if is_hidden:
            del sys.modules["torch"]
    return SummaryWriter(str(folder), filename_suffix=f".{os.getpid()}")


def with_progress(engine: Engine) -> Trainer:
    """A trainer for work outside a workdir: it shows a bar, and keeps nothing."""
    return Trainer(engine, monitor=ProgressMonitor(None))
