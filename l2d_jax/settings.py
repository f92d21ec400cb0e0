"""Settings are frozen dataclasses. This declares their fields and addresses them by dotted path."""

import dataclasses
import difflib
import itertools
import math
import numbers
import os
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from l2d_jax.errors import L2DError, require

T = TypeVar("T")
LARGEST_SEED = 2**31 - 1


def traced(default: float, low: float = 0.0, high: float = math.inf) -> Any:
    """A number that may differ between runs that train together, at no new compilation."""
    return dataclasses.field(default=default, metadata={"limits": (low, high)})


def static(default: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """A setting that shapes the compiled program. The limits apply to each number of a tuple."""
    return dataclasses.field(default=default, metadata={"limits": (low, high), "pytree_node": False})


def flatten(settings: Any) -> dict[str, Any]:
    """Every setting by its dotted path."""
    return {path: value for path, value, _ in _walk(settings)}


def _annotations(settings: Any) -> dict[str, Any]:
    """The declared type of every setting that is a dataclass field, by its dotted path."""
    return {path: field.type for path, _, field in _walk(settings) if field}


def check_limits(settings: Any) -> None:
    # Not in __post_init__: JAX rebuilds these objects around tracers, which cannot be compared.
    for path, value, field in _walk(settings):
        metadata: Mapping[str, Any] = field.metadata if field else {}
        low, high = metadata.get("limits", (-math.inf, math.inf))
        items = value if isinstance(value, tuple) else (value,)
        for number in items:
            if isinstance(number, int | float):
                limits = f"at least {low}" if high == math.inf else f"between {low} and {high}"
                require(math.isfinite(number), f"{path} must be a finite number, not {number}.")
                require(low <= number <= high, f"{path} must be {limits}, not {number}.")


def override(settings: T, changes: Mapping[str, Any]) -> T:
    """A copy with the values at the given dotted paths replaced."""
    changed: Any = settings
    for path, value in changes.items():
        name, _, rest = path.partition(".")
        if isinstance(changed, Mapping):
            changed = {**changed, name: override(changed[name], {rest: value}) if rest else value}
        else:
            # A stored model's settings may have outlived those of a user's method.
            require(hasattr(changed, name), f"There is no setting {name!r}. Register the method as it was.")
            value = override(getattr(changed, name), {rest: value}) if rest else value
            changed = dataclasses.replace(changed, **{name: value})
    return changed


def configured(
    settings: T, values: Mapping[str, Any], who: str, sweepable: tuple[str, ...] = ()
) -> tuple[T, dict[str, tuple[Any, ...]]]:
    """A copy with a user's values, each converted to its setting's type, and the sweep among them.

    Several values for a setting that takes one are a sweep. ml_collections' own flags cannot say that.
    """
    types, changes, sweep = _annotations(settings), {}, {}
    for path, value in values.items():
        if path not in types:
            near = difflib.get_close_matches(path, types, 1) or [known for known in types if path in known]
            sections = ", ".join(dict.fromkeys(known.partition(".")[0] for known in types))
            hint = f"Did you mean {near[0]}?" if near else f"Its settings are, or lie under: {sections}."
            raise L2DError(f"{who} has no setting {path}. {hint}")
        if types[path] is str:  # a path may hold a comma
            changes[path] = _convert(path, os.fspath(value) if isinstance(value, os.PathLike) else value, str)
        elif typing.get_origin(types[path]) is tuple:
            item_type = typing.get_args(types[path])[0]
            changes[path] = tuple(_convert(path, item, item_type) for item in _items(value))
        else:
            options = tuple(_convert(path, item, types[path]) for item in _items(value))
            require(options, f"{path} needs a value.")
            changes[path] = options[0]
            if len(options) > 1:
                others = f" Only settings under {', '.join(sweepable)} can be swept." * bool(sweepable)
                require(path.startswith(sweepable), f"{path} takes one value.{others}")
                sweep[path] = options
    return override(settings, changes), sweep


def checked_settings(settings: T, values: Mapping[str, Any], who: str, seed: int) -> T:
    """For a function that takes one value of each, and a seed."""
    require_seed(seed)
    settings, _ = configured(settings, values, who)
    check_limits(settings)
    return settings


def require_seed(seed: int) -> None:
    is_seed = isinstance(seed, numbers.Integral) and 0 <= seed <= LARGEST_SEED
    require(is_seed, f"seed must be a whole number from 0 to {LARGEST_SEED}, not {seed!r}.")


def variants(settings: T, sweep: Mapping[str, tuple[Any, ...]]) -> Iterator[tuple[dict[str, Any], T]]:
    """Every combination of the swept values, by path, and the settings with those in place."""
    for combination in itertools.product(*sweep.values()):
        values = dict(zip(sweep, combination, strict=True))
        yield values, override(settings, values)


def _items(value: Any) -> list[Any]:
    """Reads `a,b`, `(a, b)` and `['a', 'b']` alike."""
    if isinstance(value, str):
        return [item.strip(" '\"") for item in value.strip("()[] ").split(",") if item.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def _convert(path: str, value: Any, kind: Any) -> Any:
    import pydantic  # here, so that training and the benchmarks run without it

    try:
        return pydantic.TypeAdapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        raise L2DError(f"{path} cannot be {value!r}. {error.errors()[0]['msg']}.") from error


def _walk(
    value: Any, path: str = "", field: dataclasses.Field | None = None
) -> Iterator[tuple[str, Any, dataclasses.Field | None]]:
    prefix = f"{path}." if path else ""
    if dataclasses.is_dataclass(value):
        for inner in dataclasses.fields(value):
            yield from _walk(getattr(value, inner.name), prefix + inner.name, inner)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _walk(item, prefix + name)
    else:
        yield path, value, field
