"""What goes on beside the training loop: loading batches, writing, and noticing a request to stop."""

import collections
import contextlib
import contextvars
import signal
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn


def prefetched(load: Callable[[int], Any], steps: range, ahead: int = 2) -> Generator[Any, None, None]:
    with ThreadPoolExecutor(1) as pool:
        loading = collections.deque(pool.submit(load, step) for step in steps[:ahead])
        for position in range(len(steps)):
            loading.extend(pool.submit(load, step) for step in steps[position + ahead :][:1])
            yield loading.popleft().result()


@contextlib.contextmanager
def in_background(write: Callable[..., None], most_waiting: int = 16) -> Iterator[Callable[..., None]]:
    """Yields a function that calls `write` in another thread, in order.

    However the block ends, it waits for those calls. An error in one is raised at a later call, or there.
    Each call that waits keeps its arrays in memory.
    """
    waiting: collections.deque[Future[None]] = collections.deque()
    turn = threading.Lock()

    def submit(*arguments: Any) -> None:
        with turn:
            waiting.append(pool.submit(write, *arguments))
            while waiting and (waiting[0].done() or len(waiting) > most_waiting):
                waiting.popleft().result()

    def wait() -> None:
        for written in waiting:
            written.result()

    with ThreadPoolExecutor(1) as pool:
        try:
            yield submit
        except (SystemExit, KeyboardInterrupt):  # or a stop would seem to have saved what it has not
            wait()
            raise
        wait()


class Termination(threading.Event):
    """Set once a SIGTERM has come, or another thread has failed."""

    is_signalled = False

    def __call__(self, *_: object) -> None:
        self.is_signalled = True
        self.set()

    def exit(self) -> NoReturn:
        raise SystemExit(128 + signal.SIGTERM)


_postponed: contextvars.ContextVar[Termination | None] = contextvars.ContextVar("postponed", default=None)


@contextlib.contextmanager
def postponed_termination() -> Iterator[Termination]:
    """A SIGTERM only sets the event, so that the block can save. It takes effect when the outermost ends."""
    if requested := _postponed.get():
        yield requested
        return
    requested = Termination()
    with contextlib.ExitStack() as stack:
        stack.callback(_postponed.reset, _postponed.set(requested))
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, requested)
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield requested
    if requested.is_set():
        requested.exit()
