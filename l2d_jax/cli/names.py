"""The built-in configs. Apart from `config`, so that `--help` can list them without importing JAX."""

import importlib.resources
from pathlib import Path


def built_in_configs() -> dict[str, Path]:
    files = sorted(Path(str(file)) for file in importlib.resources.files("l2d_jax.configs").iterdir())
    return {file.stem: file for file in files if file.suffix == ".py" and not file.name.startswith("_")}
