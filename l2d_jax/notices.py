"""Warnings about a user's data. They go to the log, and into whichever report is being made."""

import contextlib
import contextvars
import logging
from collections.abc import Iterable, Iterator

_collecting: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("notices", default=None)


def warn(message: str) -> None:
    logging.getLogger(__name__).warning("Warning: %s", message)
    if (messages := _collecting.get()) is not None:
        messages.append(message)


@contextlib.contextmanager
def collected() -> Iterator[list[str]]:
    messages: list[str] = []
    token = _collecting.set(messages)
    try:
        yield messages
    finally:
        _collecting.reset(token)


def some(names: Iterable[object], shown: int = 3, longest: int = 60) -> str:
    """The first few names, for a message."""
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - shown:,} more" if len(distinct) > shown else ""
    return ", ".join(repr(str(name)[:longest]) for name in distinct[:shown]) + rest


def counted(count: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"
