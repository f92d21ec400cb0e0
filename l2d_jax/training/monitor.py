"""Progress bars and TensorBoard scalars."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter

from l2d_jax.progress import progress_bar


class ProgressMonitor:
    """Shows a bar for each stage, and writes each run's scalars under `folder/stage` if there is a folder."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def start(self, stage: str, total: int, done: int) -> None:
        self._writer = (
            SummaryWriter(str(self._folder / stage), filename_suffix=f".{os.getpid()}")
            if self._folder
            else None
        )
        self._bar = progress_bar(stage, "step", total, done, unit_scale=True)

    def report(self, names: Sequence[str], first: int, last: int, scalars: dict[str, np.ndarray]) -> None:
        if self._writer:
            for scalar, values in scalars.items():
                for name, value in zip(names, values, strict=True):
                    self._writer.add_scalar(f"{scalar}/{name}", value, last)
        self._bar.update((last - first) * len(names))

    def stop(self) -> None:
        self._bar.close()
        if self._writer:
            self._writer.close()
