"""The model folder: `model.json`, and the Orbax arrays that it names. `schema.py` has the fields.

Saving writes new arrays beside the old ones and then replaces the JSON, which is the one atomic step.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from l2d_jax.errors import L2DError, require
from l2d_jax.files import digest, local_path, successor_folder, write_text
from l2d_jax.locking import locked
from l2d_jax.team.model import Model
from l2d_jax.team.storage.migrate import migrated
from l2d_jax.team.storage.schema import StoredModel
from l2d_jax.training.checkpoints import load_arrays, save_arrays

FORMAT_VERSION = 3
_DOCUMENT, _LOCK = "model.json", ".lock"
_ARRAYS = re.compile(r"arrays-[0-9a-f]{32}")


def require_writable(path: str | os.PathLike[str]) -> None:
    """Refuses a place that holds anything but a model."""
    folder = local_path(path)
    require(not folder.is_file(), f"{folder} is a file. A model is a folder.")
    if not folder.is_dir():
        return
    names = [entry.name for entry in folder.iterdir() if not entry.name.startswith(".")]
    require(
        not names or any(map(_ARRAYS.match, names)),
        f"{folder} is not empty and holds no model. Name a new folder.",
    )


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes into a new or empty folder, or over an older model. A failure leaves that one whole."""
    require_writable(path)
    folder, name = local_path(path), f"arrays-{uuid.uuid4().hex}"
    content, arrays = _without_arrays(StoredModel.model_validate(model).model_dump())
    document = {
        "format_version": FORMAT_VERSION,
        "arrays": name,
        "digest": _digest(content, arrays),
        "model": content,
    }
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / _LOCK):
        try:
            earlier = [folder / _DOCUMENT, *folder.glob("arrays-" + "?" * 32)]
            with successor_folder(folder / name, earlier) as scratch:
                save_arrays(scratch, arrays)
            write_text(folder / _DOCUMENT, json.dumps(document, ensure_ascii=False, indent=1) + "\n")
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            _remove_arrays(folder, lambda entry: entry.startswith(name))
            raise L2DError(f"The model cannot be written to {folder}: {str(error)[:200]}") from error
        _remove_arrays(folder, lambda entry: entry != name)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Opens a folder that `save_model` or `l2d fit` wrote, in this release or an earlier one."""
    folder = local_path(path)
    require(
        (folder / _DOCUMENT).is_file(), f"{folder} holds no model: it has no {_DOCUMENT}. Run l2d fit first."
    )
    while True:
        content = (folder / _DOCUMENT).read_bytes()
        try:
            return _load(folder, content)
        except L2DError:
            # A save removes the old arrays once it has replaced the JSON. A lock would need write access.
            if (folder / _DOCUMENT).read_bytes() == content:
                raise


def is_part_of_a_model(path: Path) -> bool:
    path = path.resolve()
    beside_arrays = path.name in (_DOCUMENT, _LOCK, f"{_LOCK}.lease") and any(
        map(_ARRAYS.match, (entry.name for entry in path.parent.glob("*")))
    )
    return beside_arrays or any(map(_ARRAYS.match, path.parts))


def _load(folder: Path, content: bytes) -> Model:
    part = _DOCUMENT
    try:
        document = json.loads(content)
        version = document["format_version"]
        require(
            version <= FORMAT_VERSION, f"The model {folder} has format {version}. Upgrade l2d_jax to read it."
        )
        part = _ARRAYS.findall(document["arrays"])[0]
        arrays = load_arrays(folder / part)
        require(
            _digest(document["model"], arrays) == document["digest"],
            f"The model {folder} is damaged: its content does not match its digest. Restore it, or fit it "
            "again.",
        )
        part = _DOCUMENT
        return StoredModel.model_validate(
            migrated(_with_arrays(document["model"], arrays), version)
        ).restored()
    except L2DError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds, bare Exception included
        raise L2DError(
            f"The model {folder} is damaged: {part} cannot be read. Restore it, or fit it again."
        ) from error


def as_model(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def _digest(content: Any, arrays: dict[str, np.ndarray]) -> str:
    return digest(json.dumps(content, sort_keys=True).encode(), *(arrays[key] for key in sorted(arrays)))


def _without_arrays(fields: dict[str, Any]) -> tuple[Any, dict[str, np.ndarray]]:
    """Plain JSON with a reference in place of each array, and the arrays by the keys of those references."""
    arrays: dict[str, np.ndarray] = {}

    def reference(array: np.ndarray) -> dict[str, Any]:
        key = None
        if array.size:  # Orbax cannot store an empty array
            key = str(len(arrays))
            arrays[key] = array
        return {"$array": key, "shape": array.shape, "dtype": array.dtype.name}

    return json.loads(json.dumps(fields, default=reference)), arrays


def _with_arrays(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_with_arrays(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" not in value:
        return {key: _with_arrays(item, arrays) for key, item in value.items()}
    return arrays[value["$array"]] if value["$array"] else np.zeros(value["shape"], value["dtype"])


def _remove_arrays(folder: Path, is_unwanted: Callable[[str], bool]) -> None:
    for entry in folder.iterdir():
        if _ARRAYS.match(entry.name) and is_unwanted(entry.name):
            shutil.rmtree(entry, ignore_errors=True)
