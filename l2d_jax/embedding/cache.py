"""Encoder features on disk, so that each view of an image is encoded once."""

from pathlib import Path
from typing import Protocol

import numpy as np

from l2d_jax.embedding.encoder import Encoder
from l2d_jax.files import atomically, digest
from l2d_jax.progress import progress_bar

FORMAT_VERSION = 1  # part of every key: raise it when resizing or augmentation changes
SHARD = 1024  # images in a file, and so the most that an interruption loses


class Images(Protocol):
    """uint8 [case, height, width, channel]: an array, or anything that loads a slice of one."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def cached_features(
    folder: Path, encoder: Encoder, images: Images, view: str = "plain", draw: int = 0
) -> np.ndarray:
    """Features [case, feature], keyed by the pixels, the encoder's weights and size, and the view."""
    shards = []
    with progress_bar(f"encoding {view} views", "image", len(images), delay=1) as bar:
        for first in range(0, len(images), SHARD):
            shard = images[first : first + SHARD]
            key = digest(FORMAT_VERSION, shard, first, encoder.fingerprint, view, draw)
            path = folder / f"{view}-{key}.npy"
            try:
                features = np.load(path, allow_pickle=False)
            except (FileNotFoundError, EOFError, ValueError):  # a damaged shard is only a missing one
                features = encoder.encode(shard, view, draw, first + np.arange(len(shard)))
                with atomically(path) as scratch:
                    np.save(scratch, features)
            shards.append(features)
            bar.update(len(shard))
    return np.concatenate(shards)
