"""MedMNIST's .npz layout (Yang et al. 2023)."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.download import Download
from l2d_jax.errors import L2DError, require
from l2d_jax.lazy_images import spooled

_RECORD = "https://zenodo.org/records/10519652/files"
_SIZES = ("", "_64", "_128", "_224")  # the first is 28 pixels
# The published MD5 of each size. ChestMNIST has several labels to an image, and the others are volumes.
_CHECKSUMS = {
    "pathmnist": (
        "a8b06965200029087d5bd730944a56c1",
        "55aa9c1e0525abe5a6b9d8343a507616",
        "ac42d08fb904d92c244187169d1fd1d9",
        "2c51a510bcdc9cf8ddb2af93af1eadec",
    ),
    "dermamnist": (
        "0744692d530f8e62ec473284d019b0c7",
        "b70a2f5635c6199aeaa28c31d7202e1f",
        "2defd784463fa5243564e855ed717de1",
        "8974907d8e169bef5f5b96bc506ae45d",
    ),
    "octmnist": (
        "c68d92d5b585d8d81f7112f81e2d0842",
        "e229e9440236b774d9f0dfef9d07bdaf",
        "0a97e76651ace45c5d943ee3f65b63ae",
        "abc493b6d529d5de7569faaef2773ba3",
    ),
    "pneumoniamnist": (
        "28209eda62fecd6e6a2d98b1501bb15f",
        "8f4eceb4ccffa70c672198ea285246c6",
        "05b46931834c231683c68f40c47b2971",
        "d6a3c71de1b945ea11211b03746c1fe1",
    ),
    "retinamnist": (
        "bd4c0672f1bba3e3a89f0e4e876791e4",
        "afda852cc34dcda56f86ad2b2457dbcc",
        "e48e916a24454daf90583d4e6efb1a18",
        "eae7e3b6f3fcbda4ae613ebdcbe35348",
    ),
    "breastmnist": (
        "750601b1f35ba3300ea97c75c52ff8f6",
        "742edef2a1fd1524b2efff4bd7ba9364",
        "363e4b3f8d712e9b5de15470a2aaadf1",
        "b56378a6eefa9fed602bb16d192d4c8b",
    ),
    "bloodmnist": (
        "7053d0359d879ad8a5505303e11de1dc",
        "2b94928a2ae4916078ca51e05b6b800b",
        "adace1e0ed228fccda1f39692059dd4c",
        "b718ff6835fcbdb22ba9eacccd7b2601",
    ),
    "tissuemnist": (
        "ebe78ee8b05294063de985d821c1c34b",
        "123ece2eba09d0aa5d698fda57103344",
        "61b955355d7425a89687b06cca3ce0c2",
        "b077128c4a949f0a4eb01517f9037b9c",
    ),
    "organamnist": (
        "68e3f8846a6bd62f0c9bf841c0d9eacc",
        "2dcccc29b88e6da5a01161ef20cda288",
        "eeae80d0a227a8d099027e1b3cfd3b60",
        "50747347e05c87dd3aaf92c49f9f3170",
    ),
    "organcmnist": (
        "b9ceb9546e10131b32923c5bbeaea2b1",
        "3ce34a8724ea6f548e6db4744d03b6a9",
        "773c1f009daa3fe5d9a2a201b2a7ed94",
        "050f5e875dc056f6768abf94ec9995d1",
    ),
    "organsmnist": (
        "9ab87b696fb54e2a387ebe992d6ed5f1",
        "53a6d115339d874c25e309a994ff46d3",
        "ded0c5fa01a95dc4978b956f613e9b8e",
        "b354719e553fbbb2513d5533f52a4cb1",
    ),
}
DOWNLOADS = {
    name + size: Download(f"{_RECORD}/{name}{size}.npz?download=1", f"{name}{size}.npz", f"md5:{md5}")
    for name, checksums in _CHECKSUMS.items()
    for size, md5 in zip(_SIZES, checksums, strict=True)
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
            labels = [arrays[f"{split}_labels"] for split in _SPLITS]
            images = spooled(_each_image(path, arrays.zip, labels))
    except L2DError:
        raise
    except KeyError as error:
        raise L2DError(f"{path} is not in MedMNIST's layout: {error.args[0]}. {remedy}") from error
    except (EOFError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise L2DError(f"{path} is not an .npz file of plain arrays. {remedy}") from error
    all_labels = np.concatenate(labels, axis=None).astype(np.int32)
    return Dataset(
        name=path.stem,
        images=images,
        labels=all_labels,
        classes=tuple(map(str, range(all_labels.max() + 1))),
        sizes=(labels[0].size, labels[1].size, labels[2].size),
    )


def _each_image(path: Path, archive: zipfile.ZipFile, labels: list[np.ndarray]) -> Iterator[np.ndarray]:
    """One at a time, since NumPy would load a whole split, and the largest takes 13 GB."""
    sizes = set()
    for split, classes in zip(_SPLITS, labels, strict=True):
        with archive.open(f"{split}_images.npy") as file:
            npy.read_magic(file)
            shape, is_by_columns, dtype = npy.read_array_header_1_0(file)
            sizes.add(shape[1:])
            require(
                dtype == np.uint8
                and len(shape) >= 3
                and shape[3:] in ((), (1,), (3,))
                and len(sizes) == 1
                and math.prod(shape),
                f"{path}: {split}_images must be 8-bit grey or colour images of one size, "
                f"not {dtype} of shape {shape}.",
            )
            require(
                classes.dtype.kind in "iu" and classes.size == shape[0] and classes.min() >= 0,
                f"{path}: {split}_labels must hold one class number for each of the {shape[0]} images.",
            )
            if is_by_columns:
                yield from map(np.atleast_3d, np.frombuffer(file.read(), dtype).reshape(shape, order="F"))
                continue
            for _ in range(shape[0]):
                yield np.atleast_3d(np.frombuffer(file.read(math.prod(shape[1:])), dtype).reshape(shape[1:]))
