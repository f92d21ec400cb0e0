"""Dataclasses for compiled programs to take as arguments, where one of several classes may stand."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax
from flax import struct

T = TypeVar("T")


@dataclass_transform(field_specifiers=(struct.field,))
def pytree_dataclass(cls: type[T]) -> type[T]:
    """As `flax.struct.dataclass`, but the class is part of the tree's structure.

    JAX 0.10 holds the structures of any two registered dataclasses equal if their static values are. Its
    caches then give one method another's program whenever their hashes happen to meet.
    """
    made: Any = dataclasses.dataclass(frozen=True)(cls)
    fields = dataclasses.fields(made)
    traced = [field.name for field in fields if field.metadata.get("pytree_node", True)]
    static = [field.name for field in fields if field.name not in traced]

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(node, name) for name in traced], (made, *(getattr(node, name) for name in static))

    def flatten_with_keys(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, structure = flatten(node)
        return list(zip(map(jax.tree_util.GetAttrKey, traced), children, strict=True)), structure

    def unflatten(structure: tuple[Any, ...], children: Any) -> Any:
        return made(**dict(zip([*static, *traced], [*structure[1:], *children], strict=True)))

    jax.tree_util.register_pytree_with_keys(made, flatten_with_keys, unflatten, flatten)
    made.replace = _replace
    return cls


def _replace(self: Any, /, **changes: Any) -> Any:
    return dataclasses.replace(self, **changes)
