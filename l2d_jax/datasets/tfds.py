"""Image sets that tensorflow-datasets has prepared as `array_record`. TensorFlow is not needed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.errors import L2DError, require
from l2d_jax.files import local_path
from l2d_jax.io.writing import write_table
from l2d_jax.lazy_images import spooled
from l2d_jax.notices import some
from l2d_jax.randomness import generator

PREFIX = "tfds:"
# The fields of who answered and of what, in cifar10_h and in cifar100_n.
_ANNOTATIONS = (("annotator_ids", "human_labels"), ("worker_id", "noise_label"))
_FIELDS = ("id", "label", "coarse_label", *(field for pair in _ANNOTATIONS for field in pair))
_SPLITS = ("train", "validation", "test")


def load_tfds(name: str, data_dir: Path, side: int) -> Dataset:
    """A `coarse_label` is the class, with `label` the subclass. Images of mixed sizes get this side."""
    features, splits = _read(name, data_dir)
    labelled = ([example for example in splits.get(split, ()) if example["label"] >= 0] for split in _SPLITS)
    parts = [part for part in labelled if part]
    require(
        "train" in splits and len(parts) > 1,
        f"{name} needs labelled train and test splits, and has {some(splits)}.",
    )
    if len(parts) == 2:
        train, test = parts
        shuffled = [train[row] for row in generator("validation").permutation(len(train))]
        held_out = len(train) // 5
        parts = [shuffled[held_out:], shuffled[:held_out], test]
    examples = [example for part in parts for example in part]
    images = (example["image"].load() for example in examples)
    if len({example["image"].shape for example in examples}) > 1:
        images = (np.asarray(_picture(image).convert("RGB").resize((side, side))) for image in images)

    def column(field: str) -> np.ndarray:
        return np.array([example[field] for example in examples], np.int32)

    class_field = "coarse_label" if "coarse_label" in features else "label"
    return Dataset(
        name=name,
        images=spooled(images),
        labels=column(class_field),
        classes=tuple(features[class_field].names),
        sizes=(len(parts[0]), len(parts[1]), len(parts[2])),
        subclasses=None if class_field == "label" else column("label"),
    )


def export_tfds(name: str, data_dir: str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """Writes cases.csv, images/ and, if the set has annotators' answers, reviews.csv into a new folder."""
    folder = local_path(out)
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} is not empty. Name a new folder.",
    )
    features, splits = _read(name.removeprefix(PREFIX), local_path(data_dir))
    classes = [*features["label"].names, ""]  # the label -1 of an unlabelled example becomes empty
    reviews: list[tuple[str, ...]] = []
    cases: list[tuple[str, ...]] = []
    (folder / "images").mkdir(parents=True)
    for split, examples in splits.items():
        for number, example in enumerate(examples):
            case, file = example.get("id", f"{split}_{number}".encode()).decode(), f"{len(cases)}.png"
            _picture(example["image"].load()).save(folder / "images" / file)
            cases.append((case, classes[example["label"]], split if split in _SPLITS else "train", file))
            for expert_field, answer_field in (fields for fields in _ANNOTATIONS if fields[0] in example):
                pairs = zip(np.ravel(example[expert_field]), np.ravel(example[answer_field]), strict=True)
                reviews += [(case, str(expert), classes[answer]) for expert, answer in pairs if answer >= 0]
    write_table(pd.DataFrame(cases, columns=["case", "label", "split", "image"]), folder / "cases.csv")
    if reviews:
        write_table(pd.DataFrame(reviews, columns=["case", "expert", "answer"]), folder / "reviews.csv")


def _read(name: str, data_dir: Path) -> tuple[Any, dict[str, list[dict[str, Any]]]]:
    """The features, and each split's examples. They are stored shuffled, and come back in order of any id."""
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise L2DError("Reading tensorflow-datasets needs an extra: pip install 'l2d-jax[tfds]'.") from error
    # From the files alone: a builder by name would ask a server for its metadata.
    found = [
        path.parent
        for path in data_dir.glob(f"{name}/**/dataset_info.json")
        if any(path.parent.glob("*.array_record*"))
    ]
    require(
        found,
        f"{data_dir} has no {name} as array_record. Run tfds build with --file_format=array_record.",
    )
    require(
        len(found) == 1,
        f"{data_dir} has several forms of {name}. Name one of "
        f"{some(folder.relative_to(data_dir) for folder in found)}.",
    )
    builder = tfds.builder_from_directory(found[0])
    features = builder.info.features
    require(
        "image" in features and "label" in features,
        f"{name} has no image and label, only {some(features.keys())}.",
    )
    return features, {
        str(split): sorted(_without_pixels(source), key=lambda example: example.get("id", b""))
        for split, source in builder.as_data_source().items()
    }


class _Stored(NamedTuple):
    source: Any
    row: int
    shape: tuple[int, ...]

    def load(self) -> np.ndarray:
        return self.source[self.row]["image"]


def _without_pixels(source: Any) -> Iterator[dict[str, Any]]:
    """Only the fields that are read, since others may be as large as the image."""
    for row, example in enumerate(source):
        kept = {field: example[field] for field in _FIELDS if field in example}
        yield kept | {"image": _Stored(source, row, example["image"].shape)}


def _picture(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
