"""ml_collections configs, and their conversion to a study's frozen settings."""

import difflib
import os
import runpy
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic
from flax import traverse_util
from ml_collections import ConfigDict

from l2d_jax.cli.names import built_in_configs
from l2d_jax.errors import L2DError, look_up, require
from l2d_jax.registration import described
from l2d_jax.settings import annotations, flatten, override
from l2d_jax.studies.runner import STUDIES, run_study
from l2d_jax.studies.study import Study


def base_config(study: str) -> ConfigDict:
    """Every setting of the "limited" or the "population" study, at its default."""
    settings = {"study": study, **flatten(look_up(STUDIES, study, "study").settings())}

    def as_config(section: dict[str, Any]) -> ConfigDict:
        # Not type safe, so that a number can become a list to sweep. `to_study` checks the types.
        nested = {
            key: as_config(value) if isinstance(value, dict) else value for key, value in section.items()
        }
        return ConfigDict(nested, type_safe=False)

    return as_config(traverse_util.unflatten_dict(settings, sep=".")).lock()


def load_config(name: str | os.PathLike[str]) -> ConfigDict:
    """A built-in config by its name, or what `get_config()` returns in a Python file, which is run."""
    built_in = built_in_configs()
    path = built_in.get(str(name), Path(name).expanduser())
    require(path.is_file(), f"The config {name} is not a file, nor one of: {', '.join(built_in)}.")
    require(path.suffix == ".py", f"The config {name} must be a Python file that defines get_config().")
    try:
        config = runpy.run_path(str(path)).get("get_config", lambda: None)()
    except Exception as error:  # the user's own code can raise anything
        raise L2DError(described(error, str(path))) from error
    require(
        isinstance(config, ConfigDict) and "study" in config,
        f"{path} must define get_config(), which starts from l2d_jax.base_config() or load_config().",
    )
    return config


def run(config: ConfigDict | str | os.PathLike[str], workdir: str | os.PathLike[str]) -> pd.DataFrame:
    """Does what `l2d run` does, for a config or its name, and returns the rows of results.csv."""
    return run_study(
        to_study(config if isinstance(config, ConfigDict) else load_config(config)), workdir
    ).table


def to_study(config: ConfigDict, overrides: Mapping[str, str] | None = None) -> Study:
    """Converts each value to its setting's type. Several values for a setting that takes one are a sweep."""
    values = traverse_util.flatten_dict(config.to_dict(), sep=".")
    study = look_up(STUDIES, values.pop("study"), "study").settings()
    types = annotations(study)
    changes, sweep = {}, {}
    for path, value in {**values, **(overrides or {})}.items():
        if path not in types:
            below = [known for known in types if known.startswith(f"{path}.")]
            near = difflib.get_close_matches(path, types, 1) or below
            hint = f"Did you mean {near[0]}?" if near else "Add --show_config to list them."
            raise L2DError(f"The {study.name} study has no setting {path}. {hint}")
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
                sweep[path] = options
    return override(study, changes | {"sweep": sweep})


def _items(value: Any) -> list[Any]:
    """Reads `a,b`, `(a, b)` and `['a', 'b']` alike."""
    if isinstance(value, str):
        return [item.strip(" '\"") for item in value.strip("()[] ").split(",") if item.strip()]
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _convert(path: str, value: Any, kind: Any) -> Any:
    try:
        return pydantic.TypeAdapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        raise L2DError(f"{path} cannot be {value!r}. {error.errors()[0]['msg']}.") from error
