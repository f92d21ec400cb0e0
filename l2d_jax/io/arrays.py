"""A user's arrays: inputs, labels and answers. Each is refused by its name if it is not what it should be."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.core.arguments import ArrayError, check_shapes
from l2d_jax.core.reviews import Reviews

UNKNOWN = -1  # an answer


def read_inputs(inputs: Any) -> np.ndarray:
    """float32 features [case, feature], or images as `read_images` gives them."""
    inputs = np.asarray(inputs)
    if inputs.ndim > 2:
        return read_images(inputs, "inputs")
    is_numbers = inputs.ndim == 2 and inputs.size and inputs.dtype.kind in "biuf"
    _require(is_numbers, "inputs", inputs, "features [case, feature] or uint8 images")
    _require(np.isfinite(inputs).all(), "inputs", inputs, "free of NaN and infinite values")
    return inputs.astype(np.float32, copy=False)


def read_images(images: Any, name: str) -> np.ndarray:
    """uint8 [case, height, width, channel]. Grey ones may come without the last axis."""
    given = np.asarray(images)
    images = given[..., None] if given.ndim == 3 else given
    is_laid_out = images.ndim == 4 and images.size and images.shape[3] in (1, 3) and images.shape[2] > 3
    _require(is_laid_out, name, given, "images [case, height, width, channel], with 1 or 3 channels last")
    _require(images.dtype == np.uint8, name, given, "images of the type uint8, from 0 to 255")
    return images


def read_labels(labels: Any, inputs: np.ndarray, classes: int | None) -> np.ndarray:
    labels = _read_classes(labels, "labels", 0, classes)
    check_shapes(inputs=(inputs.reshape(len(inputs), -1)[:, 0], "case"), labels=(labels, "case"))
    return labels


def read_answers(answers: Any, labels: np.ndarray, classes: int) -> tuple[Reviews, int]:
    """From [case] for one expert, or [case, expert]: the reviews, and the number of experts."""
    answers = _read_classes(answers, "answers", UNKNOWN, classes)
    check_shapes(labels=(labels, "case"), answers=(answers, "case expert" if answers.ndim > 1 else "case"))
    _require((answers != UNKNOWN).any(), "answers", answers, "known for some case")
    answers = answers.reshape(len(labels), -1)
    case, expert = np.nonzero(answers != UNKNOWN)
    return Reviews(case, expert, answers[case, expert]), answers.shape[1]


def read_validation(validation: Any, labels: np.ndarray) -> np.ndarray:
    mask = np.asarray(validation)
    check_shapes(labels=(labels, "case"), validation=(mask, "case"))
    _require(mask.dtype == bool, "validation", mask, "booleans")
    _require(0 < mask.mean() < 1, "validation", mask, "true for some cases, and false for others")
    return mask


def row_keys(rows: np.ndarray) -> np.ndarray:
    """A number by which each row is known again in another array. Equal rows are told apart by their turn."""
    sums = pd.Series([zlib.crc32(row.tobytes()) for row in rows], dtype=np.int64)
    return sums.to_numpy() + (sums.groupby(sums).cumcount().to_numpy() << 32)


def _read_classes(given: Any, name: str, least: int, classes: int | None) -> np.ndarray:
    given = np.asarray(given)
    most = "" if classes is None else f" to {classes - 1}"
    expected = f"numbers of classes from 0{most}" + ", or -1 where unknown" * (least == UNKNOWN)
    _require(given.dtype.kind in "biuf" and (given % 1 == 0).all(), name, given, expected)
    if len(wrong := given[(given < least) | (given >= (classes or 2**31))]):
        raise ArrayError(f"{name} must be {expected}, but one is {wrong[0]}.")
    return given.astype(np.int32)


def _require(condition: object, name: str, array: np.ndarray, expected: str) -> None:
    if not condition:
        raise ArrayError(f"{name} must be {expected}, but is {array.dtype} of the shape {array.shape}.")
