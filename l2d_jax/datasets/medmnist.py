"""MedMNIST's .npz layout (Yang et al. 2023)."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.download import Download
from l2d_jax.errors import L2DError, require

_RECORD = "https://zenodo.org/records/10519652/files"
DOWNLOADS = {
    name: Download(f"{_RECORD}/{name}.npz?download=1", f"{name}.npz", f"md5:{md5}")
    for name, md5 in {
        "bloodmnist": "7053d0359d879ad8a5505303e11de1dc",
        "dermamnist": "0744692d530f8e62ec473284d019b0c7",
        "organamnist": "68e3f8846a6bd62f0c9bf841c0d9eacc",
    }.items()
}
_SPLITS = ("train", "val", "test")


def load_medmnist(download: Download, data_dir: Path) -> Dataset:
    """Reads the file from `data_dir`, downloading it if it is absent. Classes are named by their number."""
    path = data_dir / download.file
    if not path.exists():
        download.fetch(data_dir)
    remedy = "Delete it to download it again."
    try:
        with np.load(path, allow_pickle=False) as arrays:
            images = [arrays[f"{split}_images"] for split in _SPLITS]
            labels = [arrays[f"{split}_labels"] for split in _SPLITS]
    except KeyError as error:
        raise L2DError(f"{path} is not in MedMNIST's layout: {error.args[0]}. {remedy}") from error
    except (EOFError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise L2DError(f"{path} is not an .npz file of plain arrays. {remedy}") from error
    for split, pixels, classes in zip(_SPLITS, images, labels, strict=True):
        require(
            pixels.dtype == np.uint8
            and pixels.ndim >= 3
            and pixels.shape[3:] in ((), (1,), (3,))
            and pixels.shape[1:] == images[0].shape[1:]
            and len(pixels),
            f"{path}: {split}_images must be 8-bit grey or colour images of one size, "
            f"not {pixels.dtype} of shape {pixels.shape}.",
        )
        require(
            classes.dtype.kind in "iu" and classes.size == len(pixels) and classes.min() >= 0,
            f"{path}: {split}_labels must hold one class number for each of the {len(pixels)} images.",
        )
    all_images, all_labels = np.concatenate(images), np.concatenate(labels, axis=None).astype(np.int32)
    return Dataset(
        name=path.stem,
        images=all_images if all_images.ndim == 4 else all_images[..., None],
        labels=all_labels,
        classes=tuple(map(str, range(all_labels.max() + 1))),
        sizes=(len(images[0]), len(images[1]), len(images[2])),
    )
