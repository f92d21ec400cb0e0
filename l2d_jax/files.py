"""Users' paths, atomic writes, content digests and the cache folder."""

import contextlib
import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from l2d_jax.errors import require


def local_path(path: str | os.PathLike[str]) -> Path:
    """Refuses a URL, which would otherwise become a local folder with a name such as `gs:`."""
    require(
        not re.match(r"[a-zA-Z][a-zA-Z0-9+]+:/", os.fspath(path)),
        f"{path} is a URL, but only local paths work. Mount the storage, with gcsfuse for example, "
        "or copy the files.",
    )
    return Path(path).expanduser()


def format_of(path: Path) -> str:
    """The suffix, or the one before `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def digest(*parts: object) -> str:
    """A short name for the content of arrays and for the `repr` of anything else."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(repr((part.shape, part.dtype.str)).encode())
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update(repr(part).encode())
    return hashed.hexdigest()[:20]


def cache_folder(given: str = "") -> Path:
    """Where downloads, features and compiled programs go unless a config gives a folder."""
    import platformdirs  # here, so that training and the benchmarks run without it

    return local_path(given or os.environ.get("L2D_CACHE_DIR") or platformdirs.user_cache_dir("l2d_jax"))
