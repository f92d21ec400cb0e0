"""What goes on beside the training loop: loading the next batches, and noticing a request to stop."""

import collections
import contextlib
import signal
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_AHEAD = 2


def prefetched(load: Callable[[int], Any], steps: range) -> Generator[Any, None, None]:
    with ThreadPoolExecutor(1) as pool:
        loading = collections.deque(pool.submit(load, step) for step in steps[:_AHEAD])
        for position in range(len(steps)):
            loading.extend(pool.submit(load, step) for step in steps[position + _AHEAD :][:1])
            yield loading.popleft().result()


@contextlib.contextmanager
def postponed_termination() -> Iterator[threading.Event]:
    """A SIGTERM only sets the event, so that the block can save. It takes effect when the block ends."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return
    before = signal.signal(signal.SIGTERM, lambda *_: requested.set())
    try:
        yield requested
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
    if requested.is_set():
        raise SystemExit(128 + signal.SIGTERM)
