"""Images that stay on the disk until some are needed, so that a set may be larger than memory."""

import dataclasses
import math
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from l2d_jax.errors import L2DError


@dataclasses.dataclass(frozen=True, eq=False)
class LazyImages:
    """Stands for uint8 [..., height, width, channel]. Indexing reads nothing, and `np.asarray` does.

    Attributes:
      load: the images with these numbers, which are along one axis.
      numbers: of the images that it holds, in any shape.
    """

    load: Callable[[np.ndarray], np.ndarray]
    numbers: np.ndarray
    image_shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.numbers.shape, *self.image_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (np.asarray(self[row]) for row in range(len(self)))

    def __getitem__(self, cases: Any) -> "LazyImages":
        return dataclasses.replace(self, numbers=np.asarray(self.numbers[cases]))

    def reshape(self, *shape: int) -> "LazyImages":
        """The last three axes stay."""
        return dataclasses.replace(self, numbers=self.numbers.reshape(shape[:-3]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.load(self.numbers.ravel()).reshape(self.shape), dtype)


Images = np.ndarray | LazyImages


def spooled(images: Iterable[np.ndarray]) -> LazyImages:
    """Writes images of one shape to a nameless temporary file, so that each is decoded only once."""
    file, turn, count, shape = tempfile.TemporaryFile(), threading.Lock(), 0, ()  # noqa: SIM115

    def load(numbers: np.ndarray) -> np.ndarray:
        loaded = np.empty((len(numbers), *shape), np.uint8)
        with turn:  # not by a memory map, whose pages would count as the process's own
            for number, image in zip(numbers.tolist(), loaded, strict=True):
                file.seek(number * image.nbytes)
                file.readinto(image.data)
        return loaded

    weakref.finalize(load, file.close)
    for image in images:
        count, shape = count + 1, image.shape
        try:
            file.write(image.tobytes())
        except OSError as error:
            raise L2DError(
                f"The images cannot be unpacked into {tempfile.gettempdir()} ({error.strerror}). "
                "Set TMPDIR to a folder with more room."
            ) from error
    return LazyImages(load, np.arange(count), shape)
