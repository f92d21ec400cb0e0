"""How the work is carried out. None of this changes a result beyond rounding."""

import dataclasses
from typing import Literal

import jax

from l2d_jax.backend import platform
from l2d_jax.settings import static


@dataclasses.dataclass(frozen=True)
class Engine:
    memory_mb: float = static(0.0, 0.0)  # for one device's chunk of runs; 0 to go by the device's memory
    devices: int = static(0, 0)  # the most to use; 0 for all
    cores: int = static(0, 0)  # the most heads or stages that a CPU works on at once; 0 for one a core
    loop: Literal["scan", "python"] = "scan"
    stack_seeds: Literal["auto", "always", "never"] = "auto"  # "auto": on accelerators only
    # Of work on images. "auto": runs, if each device gets one.
    split: Literal["auto", "runs", "batch"] = "auto"
    compile: Literal["full", "quick"] = "full"  # "quick" pays on one CPU device, for a few seconds of steps
    log_steps: int = static(250, 1)  # the most steps between two reports of the loss
    checkpoint_seconds: float = static(60.0, 0.0)

    @property
    def device_count(self) -> int:
        """Of all hosts."""
        count = jax.device_count()
        return count if jax.process_count() > 1 else min(self.devices or count, count)

    @property
    def stacks_seeds(self) -> bool:
        return {"auto": not platform.on_cpu(), "always": True, "never": False}[self.stack_seeds]
