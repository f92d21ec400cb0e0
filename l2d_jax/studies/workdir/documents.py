"""A workdir's JSON files, each with the version of its format."""

import json
from pathlib import Path
from typing import Any

from l2d_jax.errors import L2DError, require
from l2d_jax.files import write_text

FORMAT_VERSION = 1


def write_document(path: Path, **content: Any) -> None:
    document = content | {"format_version": FORMAT_VERSION}
    write_text(path, json.dumps(document, indent=1, default=lambda array: array.tolist()) + "\n")


def read_document(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise L2DError(f"{path} is damaged, or was not written by l2d. Use a new workdir.") from error
    require(version <= FORMAT_VERSION, f"{path} has format {version}. Upgrade l2d_jax to read it.")
    return content
