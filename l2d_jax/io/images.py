"""Image files as a person would see them: upright 8-bit RGB, with deep ones on one scale."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps

from l2d_jax.errors import L2DError, require
from l2d_jax.io.formats.pictures import Picture, read_picture
from l2d_jax.lazy_images import LazyImages
from l2d_jax.notices import counted, some, warn
from l2d_jax.progress import progress_bar

R = TypeVar("R")
Scale = tuple[float, float]  # the values of deep images that are black and white

_SAMPLE = 256
_FOR_THE_SIDE = 25  # the first so many. Another number would change the images of a stored study
_USUAL_WHITES = (1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)))
_LIGHT_INK = 224  # which would hardly show on white
_AT_ONCE = 1024


class Survey(NamedTuple):
    side: int  # the typical shorter one
    scale: Scale | None  # None if none of them is deep


def survey(paths: Sequence[Path]) -> Survey:
    """From a sample, spread evenly over the files."""

    def measure(path: Path) -> tuple[int, Scale | None]:
        picture = read_picture(path)
        return min(picture.values.shape[:2]), _extremes(path, picture) if picture.is_deep else None

    spread = np.linspace(0, len(paths) - 1, _SAMPLE).astype(int)
    sample = [paths[row] for row in np.union1d(spread, range(min(_FOR_THE_SIDE, len(paths))))]
    sides, extremes = zip(*_for_all(measure, sample), strict=True)
    deep = np.array([each for each in extremes if each])
    return Survey(
        int(np.median(sides[:_FOR_THE_SIDE])), _usual(deep.min(), deep.max()) if len(deep) else None
    )


def _usual(low: float, high: float) -> Scale:
    """The range of a usual depth where the values fill a quarter of it, so that they look as in 8 bits."""
    white = next((white for white in _USUAL_WHITES if high <= white), np.inf)
    return (0.0, float(white)) if low >= 0 and high - low >= white / 4 else (float(low), float(high))


def _extremes(path: Path, picture: Picture) -> Scale:
    values = picture.values[np.isfinite(picture.values)]
    require(len(values), f"{path} has no pixel that is a number.")
    return float(values.min()), float(values.max())


def load_images(paths: Sequence[Path], side: int, scale: Scale | None) -> np.ndarray:
    images = np.empty((len(paths), side, side, 3), np.uint8)
    for row, image in enumerate(each_image(paths, side, scale)):
        images[row] = image
    return images


def lazily(paths: Sequence[Path], side: int, scale: Scale | None) -> LazyImages:
    """For one pass, since each use decodes the files again."""

    def load(numbers: np.ndarray) -> np.ndarray:
        return load_images([paths[number] for number in numbers], side, scale)

    return LazyImages(load, np.arange(len(paths)), (side, side, 3))


def each_image(paths: Sequence[Path], side: int | None, scale: Scale | None) -> Iterator[np.ndarray]:
    """After the last, it names every file that could not be read."""
    alone: list[Path] = []
    yield from _for_all(lambda path: _load(path, side, scale, alone), paths)
    if alone:
        warn(
            f"No scale is known for {counted(len(alone), 'image')} of more than 8 bits, such as "
            f"{some(sorted(path.name for path in alone))}, so each is stretched from its own darkest pixel "
            "to its lightest. Fit on such images, and they share one scale."
        )


def _load(path: Path, side: int | None, scale: Scale | None, alone: list[Path]) -> np.ndarray:
    picture = read_picture(path)
    values, opacity = picture.values, picture.opacity
    if picture.is_deep:
        darkest, lightest = _extremes(path, picture)
        alone += [path] * (scale is None)
        black, white = scale or (darkest, lightest)
        shares = (np.nan_to_num(values.astype(float), nan=black).clip(black, white) - black) / (
            white - black or 1
        )
        values = np.round(255 * shares).astype(np.uint8)
        require(
            darkest == lightest or np.ptp(values),
            f"{path} has values from {darkest:g} to {lightest:g}, and would be blank beside images from "
            f"{black:g} to {white:g}. Save all images in the same units.",
        )
    if opacity is not None and opacity.min() < 1:
        is_light = opacity.any() and values[opacity[..., 0] > 0].min() >= _LIGHT_INK
        values = np.round(opacity * values + (1 - opacity) * (0 if is_light else 255)).astype(np.uint8)
    return resized(values, side, picture.orientation)


def resized(values: np.ndarray, side: int | None, orientation: int = 1) -> np.ndarray:
    """RGB, from uint8 [height, width, 1 or 3]."""
    image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image = ImageOps.exif_transpose(image).convert("RGB")
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC) if side else image)


def _for_all(read: Callable[[Path], R], paths: Sequence[Path]) -> Iterator[R]:
    if len(paths) == 1:  # as a service asks, for which threads and a bar would cost more than the file
        yield read(paths[0])
        return
    errors = []
    # In threads, since one core decodes far more slowly than a GPU encodes.
    with ThreadPoolExecutor() as pool, progress_bar("reading images", "image", len(paths), delay=5) as bar:
        for first in range(0, len(paths), _AT_ONCE):
            for future in [pool.submit(read, path) for path in paths[first : first + _AT_ONCE]]:
                try:
                    yield future.result()
                except L2DError as error:
                    errors.append(str(error))
                bar.update()
    require(
        not errors,
        "\n".join(
            [f"{counted(len(errors), 'image')} cannot be used. Replace each, or leave its case out.", *errors]
        ),
    )
