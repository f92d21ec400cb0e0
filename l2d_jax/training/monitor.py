"""Progress bars, TensorBoard scalars and traces."""

import dataclasses
import os
import sys
import threading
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


@dataclasses.dataclass
class _Progress:
    bar: Any
    writer: Any
    done: int
    last_report: float


class ProgressMonitor:
    """Shows a bar for each stage, and writes each run's scalars under `folder/stage` if there is a folder.

    With `profile`, it also writes there a JAX trace of the start of the first stage of each name.
    """

    def __init__(self, folder: Path | None, profile: bool = False) -> None:
        self._folder, self._profile = folder, profile
        self._writer_class: Any = folder and _summary_writer()  # now, while no other thread imports
        self._stages: dict[str, _Progress] = {}
        self._traced: set[str] = set()
        self._tracing, self._reports_to_trace = "", 0
        self._turn = threading.Lock()

    def start(self, stage: str, total: int, done: int) -> None:
        with self._turn:
            writer = None
            if self._folder and done < total:
                writer = self._writer_class(str(self._folder / stage), filename_suffix=f".{os.getpid()}")
                if self._profile and Path(stage).name not in self._traced:
                    self._start_trace(self._folder, stage)
            bar = progress_bar(stage, "step", total, done, unit_scale=True)
            self._stages[stage] = _Progress(bar, writer, done, time.perf_counter())

    def report(
        self, stage: str, names: Sequence[str], first: int, last: int, scalars: dict[str, np.ndarray]
    ) -> None:
        with self._turn:
            progress, steps = self._stages[stage], (last - first) * len(names)
            progress.done += steps
            if writer := progress.writer:
                rate = steps / (time.perf_counter() - progress.last_report)
                writer.add_scalar("steps_per_second", rate, progress.done)
                for scalar, values in scalars.items():
                    for name, value in zip(names, values, strict=True):
                        writer.add_scalar(f"{scalar}/{name}", value, last)
            progress.bar.update(steps)
            self._reports_to_trace -= stage == self._tracing
            if self._reports_to_trace == 0:
                self._stop_trace(stage)
            progress.last_report = time.perf_counter()

    def stop(self, stage: str) -> None:
        progress = self._stages.pop(stage)
        progress.bar.close()
        self._stop_trace(stage)
        if progress.writer:
            progress.writer.close()

    def _start_trace(self, folder: Path, stage: str) -> None:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0  # or tracing the step in Python would fill the file
        jax.profiler.start_trace(folder / stage, create_perfetto_trace=True, profiler_options=options)
        self._traced.add(Path(stage).name)
        self._tracing, self._reports_to_trace = stage, _TRACED_REPORTS

    def _stop_trace(self, stage: str) -> None:
        if stage == self._tracing:
            jax.profiler.stop_trace()
            self._tracing = ""


def _summary_writer() -> Any:
    # tensorboardX would spend seconds on importing PyTorch, where that is installed, for one annotation.
    is_hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        from tensorboardX import SummaryWriter
    finally:
        if is_hidden:
            del sys.modules["torch"]
    return SummaryWriter


def with_progress(engine: Engine) -> Trainer:
    """A trainer for work outside a workdir: it shows a bar, and keeps nothing."""
    return Trainer(engine, monitor=ProgressMonitor(None))
