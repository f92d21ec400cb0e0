"""The error that stands for a problem which the user can fix."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class L2DError(Exception):
    """Bad input or settings. The message names the cause and the remedy."""


class NoRowsError(L2DError):
    """A table or an array is well formed and empty. For a day's cases, that is no mistake."""


def require_rows(has_rows: object, message: str) -> None:
    if not has_rows:
        raise NoRowsError(message)


def require(condition: object, message: str) -> None:
    if not condition:
        raise L2DError(message)


def look_up(registry: Mapping[str, T], name: str, kind: str) -> T:
    require(name in registry, f"There is no {kind} named {name!r}. Choose from: {', '.join(registry)}.")
    return registry[name]
