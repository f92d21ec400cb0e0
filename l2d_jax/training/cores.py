"""Keeps all of a CPU's cores busy with work that is too small to be split over them."""

import concurrent.futures
import contextvars
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from l2d_jax.backend import platform
from l2d_jax.training.background import postponed_termination
from l2d_jax.training.engine import Engine

T = TypeVar("T")
R = TypeVar("R")

_share: contextvars.ContextVar[int] = contextvars.ContextVar("cores", default=0)  # of a thread of ours


def on_all_cores(function: Callable[[T], R], items: Sequence[T], engine: Engine) -> list[R]:
    """The function's result for each item, begun in their order, with a thread for each core.

    JAX and NumPy let other threads run while they compile or compute. So one item's steps overlap another's
    compiling and scoring, as they would not on virtual devices. A SIGTERM, an interrupt or an error stops all
    items at their next report of the loss. Accelerators get one item at a time, and so do several devices,
    whose programs could otherwise wait for each other.
    """
    if len(items) < 2 or (cores := at_once(engine)) < 2:
        return list(map(function, items))
    threads = min(cores, len(items))

    def call(item: T) -> R:
        try:
            if stop.is_set():
                stop.exit()
            _share.set(cores // threads)
            return function(item)
        except BaseException:
            stop.set()
            raise

    with postponed_termination() as stop, concurrent.futures.ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(contextvars.copy_context().run, call, item) for item in items]
            # With a timeout, since a signal that reaches another thread would not wake this one.
            while concurrent.futures.wait(futures, timeout=0.1).not_done:
                pass
        except KeyboardInterrupt:
            stop.set()
            raise
        if errors := [error for future in futures if (error := future.exception())]:
            raise min(
                errors, key=lambda error: isinstance(error, SystemExit)
            )  # the cause, not those it stopped
    return [future.result() for future in futures]


def until_stopped(items: Iterable[T]) -> Iterator[T]:
    """For long work with no report of a loss. Outside `on_all_cores`, a signal stops such work by itself."""
    for item in items:
        if _share.get():
            with postponed_termination() as stop:
                if stop.is_set():
                    stop.exit()
        yield item


def at_once(engine: Engine) -> int:
    """How many items `on_all_cores` would work on at a time."""
    return _share.get() or core_count(engine)


def core_count(engine: Engine) -> int:
    """Of the whole process. It is 1 wherever items take turns."""
    if not platform.on_cpu() or engine.device_count > 1:
        return 1
    import joblib  # here, so that an accelerator's benchmark runs without it

    return engine.cores or joblib.cpu_count()
