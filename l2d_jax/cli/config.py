"""ml_collections configs, and their conversion to a study's frozen settings."""

import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from flax import traverse_util
from ml_collections import ConfigDict

from l2d_jax.cli.names import built_in_configs
from l2d_jax.errors import L2DError, look_up, require
from l2d_jax.registration import described
from l2d_jax.settings import configured, flatten, override
from l2d_jax.studies.kinds import STUDIES
from l2d_jax.studies.runner import run_study
from l2d_jax.studies.study import SWEEPABLE, Study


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
    study, sweep = configured(study, values | dict(overrides or {}), f"The {study.name} study", SWEEPABLE)
    return override(study, {"sweep": sweep})
