"""Compiling on a CPU: less optimisation for programs that run briefly, and room for many programs."""

import functools
import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from l2d_jax.backend import platform

# LLVM's levels. A small step compiles about 2 and 3 times as fast, and runs 1.5 and 10 times as long.
LIGHT, NONE = 1, 0
_OLDER_EMITTERS = {"xla_cpu_use_fusion_emitters": False}
_MAPS, _MOST_MAPS = Path("/proc/self/maps"), 40_000


@functools.cache
def jit(function: Callable[..., Any], optimisation: int | None, **options: Any) -> Callable[..., Any]:
    """`jax.jit` at this level, or at the usual one for None. Call the result outside any other program."""
    if optimisation is None or not platform.on_cpu():
        return jax.jit(function, **options)
    compiler_options: dict[str, Any] = {"xla_backend_optimization_level": optimisation}
    if jax.__version_info__ < (0, 11):  # which dropped them
        compiler_options |= _OLDER_EMITTERS
    return jax.jit(function, compiler_options=compiler_options, **options)


def make_room() -> None:
    """Each kernel holds memory maps, and a few dozen fits would pass Linux's limit of 65,530 and crash."""
    if _MAPS.exists() and _MAPS.read_bytes().count(b"\n") > _MOST_MAPS:
        jax.clear_caches()
        gc.collect()
