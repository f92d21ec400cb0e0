"""A cache for functions of arrays, which have no hash."""

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

A = TypeVar("A")
R = TypeVar("R")


class OnceForEach(Generic[A, R]):
    """Calls a function once for each object, which must not change. It keeps no such object alive."""

    def __init__(self, function: Callable[[A], R]) -> None:
        self._function = function
        self._results: list[tuple[weakref.ref[A], R]] = []

    def __call__(self, argument: A) -> R:
        self._results = [(known, result) for known, result in self._results if known() is not None]
        for known, result in self._results:
            if known() is argument:
                return result
        result = self._function(argument)
        self._results.append((weakref.ref(argument), result))
        return result
