"""Encoder features on disk, so that each text, and each view of an image, is encoded once."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from l2d_jax.embedding.encoder import Encoder
from l2d_jax.embedding.text import TextEncoder
from l2d_jax.files import atomically, digest
from l2d_jax.lazy_images import Images, LazyImages
from l2d_jax.locking import BusyError, locked
from l2d_jax.progress import progress_bar
from l2d_jax.training.background import prefetched

FORMAT_VERSION = 1  # part of every key: raise it when resizing or augmentation changes
SHARD = 1024  # cases in a file, and so the most that an interruption loses
_Key = tuple[str, str, int]  # what identifies an encoder, a view and a draw


def cached_features(
    folder: Path, encoder: Encoder, images: Images, view: str = "plain", draw: int = 0
) -> np.ndarray:
    """Features [case, feature], keyed by the pixels, the encoder's weights and size, and the view."""

    def encode(shard: np.ndarray, first: int) -> np.ndarray:
        return encoder.encode(shard, view, draw, first + np.arange(len(shard)))

    with progress_bar(f"encoding {view} views", "image", len(images), delay=1) as bar:
        return _by_shards(folder, images, encode, (encoder.cache_key, view, draw), bar)


def cached_text_features(folder: Path, encoder: TextEncoder, texts: list[str]) -> np.ndarray:
    """Features [case, feature], keyed by the texts and the encoder's files."""
    with progress_bar("encoding texts", "text", len(texts), delay=1) as bar:
        return _by_shards(
            folder, texts, lambda shard, _: encoder.encode(shard), (encoder.fingerprint, "text", 0), bar
        )


def _by_shards(
    folder: Path, cases: Any, encode: Callable[[Any, int], np.ndarray], key: _Key, bar: tqdm
) -> np.ndarray:
    shards: dict[int, np.ndarray | None] = {}

    def read(position: int) -> tuple[int, Any, Path]:
        shard = cases[(first := firsts[position]) : first + SHARD]
        shard = np.asarray(shard) if isinstance(shard, LazyImages) else shard  # once, to digest and to encode
        return first, shard, _path(folder, shard, first, key)

    # A shard that another process is encoding is passed over at first, so that workers share the work.
    for waits in (False, True):
        firsts = [first for first in range(0, len(cases), SHARD) if shards.get(first) is None]
        # The next shard is read and digested meanwhile, so that the device does not wait for the disk.
        # One is enough, and each takes 150 MB at 224 pixels.
        with contextlib.closing(prefetched(read, range(len(firsts)), ahead=1)) as feed:
            for first, shard, path in feed:
                if (features := _load(path)) is None:
                    lock = locked(folder / ".locks" / path.stem, "always" if waits else "never")
                    with contextlib.suppress(BusyError), lock:
                        if (features := _load(path)) is None:
                            features = encode(shard, first)
                            with atomically(path) as scratch:
                                np.save(scratch, features)
                shards[first] = features
                bar.update(0 if features is None else len(shard))
    return np.concatenate([features for features in shards.values() if features is not None])


def count_cached(folder: Path, encoder: Encoder, images: Images, view: str, draw: int) -> int:
    shards = {first: images[first : first + SHARD] for first in range(0, len(images), SHARD)}
    return sum(
        len(shard)
        for first, shard in shards.items()
        if _path(folder, shard, first, (encoder.cache_key, view, draw)).exists()
    )


def _path(folder: Path, shard: object, first: int, key: _Key) -> Path:
    return folder / f"{key[1]}-{digest(FORMAT_VERSION, shard, first, *key)}.npy"


def _load(path: Path) -> np.ndarray | None:
    try:
        return np.load(path, allow_pickle=False)
    except (FileNotFoundError, EOFError, ValueError):  # a damaged shard is only a missing one
        return None
