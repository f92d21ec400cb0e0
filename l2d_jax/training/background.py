"""What goes on beside the training loop: loading batches, writing, and noticing a request to stop."""

import collections
import contextlib
import signal
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn

_AHEAD = 2
_BEHIND = 16  # writes that may wait, each with its arrays in memory


def prefetched(load: Callable[[int], Any], steps: range) -> Generator[Any, None, None]:
    with ThreadPoolExecutor(1) as pool:
        loading = collections.deque(pool.submit(load, step) for step in steps[:_AHEAD])
        for position in range(len(steps)):
            loading.extend(pool.submit(load, step) for step in steps[position + _AHEAD :][:1])
            yield loading.popleft().result()


@contextlib.contextmanager
def in_background(write: Callable[..., None]) -> Iterator[Callable[..., None]]:
    """Yields a function that calls `write` in another thread, in order.

    However the block ends, it waits for those calls. An error in one is raised at a later call, or there.
    """
    waiting: collections.deque[Future[None]] = collections.deque()

    def submit(*arguments: Any) -> None:
        waiting.append(pool.submit(write, *arguments))
        while waiting and (waiting[0].done() or len(waiting) > _BEHIND):
            waiting.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        yield submit
    for written in waiting:
        written.result()


class Termination(threading.Event):
    """Set once a SIGTERM has come."""

    def __call__(self, *_: object) -> None:
        self.set()

    def exit(self) -> NoReturn:
        raise SystemExit(128 + signal.SIGTERM)


@contextlib.contextmanager
def postponed_termination() -> Iterator[Termination]:
    """A SIGTERM only sets the event, so that the block can save. It takes effect when the outermost ends."""
    before = signal.getsignal(signal.SIGTERM)
    if isinstance(before, Termination):
        yield before
        return
    requested = Termination()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return
    signal.signal(signal.SIGTERM, requested)
    try:
        yield requested
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
    if requested.is_set():
        requested.exit()
