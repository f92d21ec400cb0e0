"""The user's folder of images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from l2d_jax.errors import L2DError, require
from l2d_jax.io.case_table import CaseTable
from l2d_jax.notices import counted, some
from l2d_jax.progress import progress_bar

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")


def list_images(folder: Path) -> pd.Series:
    """Every image in the folder and below it, indexed by its name without the suffix."""
    require(folder.is_dir(), f"{folder} is not a folder of images.")
    files = [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in _SUFFIXES]
    files = [path for path in files if not _is_hidden(path.relative_to(folder))]
    require(files, f"{folder} holds no image. The suffixes read are {', '.join(_SUFFIXES)}.")
    return pd.Series(files, index=[path.stem for path in files])


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def find_images(folder: Path, names: Sequence[str]) -> list[Path]:
    """Each name is a path within the folder, or a file's name, with or without its suffix."""
    files = list_images(folder).to_list()
    by_name: dict[str, set[Path]] = {}
    for path in files:
        for name in (path.name, path.stem):
            by_name.setdefault(name, set()).add(path)
    by_name |= {path.relative_to(folder).as_posix(): {path} for path in files}
    found = [by_name.get(name.replace("\\", "/").removeprefix("./"), set()) for name in names]
    missing = [name for name, paths in zip(names, found, strict=True) if not paths]
    require(
        not missing,
        f"{folder} has no image for {counted(len(missing), 'case')}, such as {some(missing[:3])}. "
        "Name each file after its case, or give its path within the folder in the cases' image column.",
    )
    for name, paths in zip(names, found, strict=True):
        if len(paths) > 1:
            raise L2DError(
                f"{name!r} could be {some(sorted(paths))}. Give its path in the cases' image column."
            )
    return [next(iter(paths)) for paths in found]


def typical_side(paths: Sequence[Path]) -> int:
    return int(np.median([min(load_image(path).shape[:2]) for path in paths[:25]]))


def load_images(paths: Sequence[Path], side: int) -> np.ndarray:
    images = np.empty((len(paths), side, side, 3), np.uint8)
    with progress_bar("reading images", "image", len(paths), delay=1) as bar:
        for row, path in enumerate(paths):
            images[row] = load_image(path, side)
            bar.update()
    return images


def load_image(path: Path, side: int | None = None) -> np.ndarray:
    """Upright uint8 RGB, resized to a square if a side is given."""
    try:
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP"]) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith(("I", "F")):  # deeper than 8 bits, which converting would clip
                pixels = np.asarray(image, float)
                stretched = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
                image = Image.fromarray(stretched.round().astype(np.uint8))
            image = image.convert("RGB")
            return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC) if side else image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise L2DError(
            f"{path} cannot be read as an image ({error}). Replace it, or leave its case out."
        ) from error


def image_paths(folder: Path, cases: CaseTable) -> list[Path]:
    names = cases.optional("image")
    return find_images(folder, list(cases.table.ids if names is None else names))
