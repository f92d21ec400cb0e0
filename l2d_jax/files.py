"""Users' paths, atomic writes, content digests and the cache folder."""

import contextlib
import functools
import hashlib
import operator
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from l2d_jax.errors import require
from l2d_jax.lazy_images import LazyImages

_ACCESS_LIST = "system.posix_acl_access"


def local_path(path: str | os.PathLike[str]) -> Path:
    """Refuses a URL, which would otherwise become a local folder with a name such as `gs:`."""
    require(
        not re.match(r"[a-zA-Z][a-zA-Z0-9+]+:/", os.fspath(path)),
        f"{path} is a URL, but only local paths work. Use a local disk or a shared file system such as NFS, "
        "and copy files to and from the storage.",
    )
    return Path(path).expanduser()


def format_of(path: Path) -> str:
    """The suffix, or the one before `.gz` or `.zip`."""
    return Path(re.sub(r"\.(gz|zip)$", "", path.name.lower())).suffix


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields an empty scratch file that replaces `path` only if the block succeeds.

    A file that is there keeps its owner and permissions. A symbolic link stays, and its target is replaced.
    """
    target = Path(os.path.realpath(path))
    require(target.is_file() or not os.path.lexists(target), f"{path} is not a file, and is not replaced.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.{path.name}")
    scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    try:
        yield scratch
        if target.exists():
            _take_permissions(scratch, target, target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def successor_folder(path: Path, earlier: Sequence[Path]) -> Iterator[Path]:
    """Yields where to make the new folder `path`, which nobody else can read until the block succeeds.

    It then gets the owner of the first `earlier` file or folder, and the permissions that they all share.
    """
    private = path.with_name(f"{path.name}.scratch")
    private.mkdir(0o700)
    try:
        yield (scratch := private / path.name)
        if found := [each for top in earlier if top.exists() for each in (top, *top.rglob("*"))]:
            mode = functools.reduce(operator.and_, (each.stat().st_mode for each in found), 0o666)
            folder_mode = mode | 0o700 | (mode & 0o444) >> 2  # who may read may also enter
            for each in (*scratch.rglob("*"), scratch):
                _take_permissions(each, found[0], folder_mode if each.is_dir() else mode)
        scratch.rename(path)
    finally:
        shutil.rmtree(private, ignore_errors=True)


def _take_permissions(new: Path, old: Path, mode: int) -> None:
    """As far as this user may, and the file system can."""
    before = old.stat()
    for owner in ((-1, before.st_gid), (before.st_uid, -1)):
        with contextlib.suppress(OSError, AttributeError):  # Windows has no owners to set
            os.chown(new, *owner)
    if new.stat().st_gid != before.st_gid:
        mode &= ~0o070  # these were meant for another group
    else:
        with contextlib.suppress(OSError, AttributeError):  # only Linux has such an access list
            os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
    with contextlib.suppress(OSError):
        new.chmod(mode & 0o777)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def marked_files(folder: Path, marks: Mapping[str, bytes]) -> list[str]:
    """The paths within `folder` that match a glob, and whose bytes begin with a match of its expression."""
    return [
        path.relative_to(folder).as_posix()
        for pattern, mark in marks.items()
        for path in sorted(folder.glob(pattern))
        if path.is_file() and re.match(mark, path.read_bytes(), re.DOTALL)
    ]


def digest(*parts: object) -> str:
    """A short name for the content of arrays and for the `repr` of anything else."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray | LazyImages):
            hashed.update(repr((part.shape, part.dtype.str)).encode())
            for piece in part if isinstance(part, LazyImages) else [part]:
                hashed.update(np.ascontiguousarray(piece).data)
        else:
            hashed.update(repr(part).encode())
    return hashed.hexdigest()[:20]


def cache_folder(given: str = "") -> Path:
    """Where downloads, features and compiled programs go unless a config gives a folder."""
    import platformdirs  # here, so that training and the benchmarks run without it

    return local_path(given or os.environ.get("L2D_CACHE_DIR") or platformdirs.user_cache_dir("l2d_jax"))
