"""What `check` looks for in a folder of images."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from l2d_jax.errors import L2DError, require
from l2d_jax.files import atomically, digest
from l2d_jax.io.images import Survey, each_image, load_images, survey
from l2d_jax.notices import counted, some, warn
from l2d_jax.team.image_features import usual_size

_COLUMNS, _SHOWN = 8, 32


def check_images(paths: Sequence[Path], samples: Path | None) -> None:
    """Reads every file. `samples` gets a sheet of some, as a network would get them by default."""
    require(not samples or samples.suffix.lower() == ".png", "--samples is a picture. End its name in .png.")
    require(not (samples and samples.exists()), f"{samples} exists, and is not replaced. Give another name.")
    paths = list(dict.fromkeys(paths))  # cases may share a file on purpose
    try:
        side, scale = survey(paths)
    except L2DError:  # the pass below names those files with all the others
        side, scale = Survey(0, None)
    flat: list[str] = []
    by_content: dict[str, list[str]] = collections.defaultdict(list)
    for row, image in enumerate(each_image(paths, None, scale)):
        is_flat = (image == image[0, 0]).all()
        (flat if is_flat else by_content[digest(image)]).append(paths[row].name)
    if flat:
        warn(f"All pixels have one colour in {counted(len(flat), 'image')}: {some(flat, 10)}.")
    if twins := [" = ".join(names) for names in by_content.values() if len(names) > 1]:
        warn(
            f"Different files hold the same picture, in {counted(len(twins), 'set')}: {some(twins)}. "
            "Give each set's cases one group, so that no picture is in two splits."
        )
    if samples:
        shown = [paths[row] for row in np.unique(np.linspace(0, len(paths) - 1, _SHOWN).astype(int))]
        _save_sheet(load_images(shown, usual_size(side), scale), samples)


def _save_sheet(images: np.ndarray, path: Path) -> None:
    framed = np.pad(images, ((0, -len(images) % _COLUMNS), (2, 2), (2, 2), (0, 0)), constant_values=128)
    sheet = np.vstack([np.hstack(row) for row in framed.reshape(-1, _COLUMNS, *framed.shape[1:])])
    with atomically(path) as scratch:
        Image.fromarray(sheet).save(scratch, "PNG")
