"""The changes of config that a workdir takes: those that add runs, and leave the stored ones alone."""

import json
from collections.abc import Iterator
from typing import Any

from l2d_jax.expertise.predictors.registry import COMPLETE
from l2d_jax.studies.study import SWEEPABLE, Study

Config = dict[str, Any]  # resolved, as config.json has it

# These say where and how fast the work is done. The data itself is compared by its digest.
FREE = ("data_dir", "cache_dir", "engine.", "encoder.batch_size", "pipeline.block_size")
BY_NAME = ("method.", "predictor.", "expert.")  # present only for those in use


def as_config(study: Study) -> Config:
    return json.loads(json.dumps(study.resolved()))


def newly_swept(before: Config, study: Study) -> dict[str, Any]:
    """The paths that had one value and now have several, with that value."""
    return {
        path: before[path] for path in study.sweep if path in before and not isinstance(before[path], list)
    }


def comparable(config: Config) -> Config:
    """The precisions `auto` and `float32` share the data's digest."""
    return config | {"encoder.precision": "float32"} if config.get("encoder.precision") == "auto" else config


def refused_changes(before: Config, now: Config) -> Iterator[str]:
    before = comparable(before)
    for path, value in comparable(now).items():
        old: Any = before.get(path, value)
        if old == value or path.startswith(FREE):
            continue
        if path == "tune":  # which decides whether a swept value has rows of its own
            if any(isinstance(before.get(tuned), list) for tuned in {*old} ^ {*value}):
                yield f"tune was {old} and is now {value}"
        elif isinstance(value, list) and (isinstance(old, list) or path.startswith(SWEEPABLE)):
            implied = {"predictors": [COMPLETE], "artificial": ["native"] * ({"hard", "soft"} <= {*value})}
            kept = [*value, *implied.get(path, [])]
            if lost := [item for item in (old if isinstance(old, list) else [old]) if item not in kept]:
                yield f"{path} was {old} and is now {value} (to add to it, give {_listed([*lost, *value])})"
        else:
            yield f"{path} was {old} and is now {value}"


def _listed(values: list[Any]) -> str:
    return ",".join(map(str, values))
