"""A folder of a user's tables as a study's data set, through the readers of `fit`."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.embedding.classifier import seems_trained_on
from l2d_jax.errors import require
from l2d_jax.io.case_table import TEST, TRAIN, VALIDATION
from l2d_jax.io.formats.grids import is_parquet_folder
from l2d_jax.io.image_folder import ImageFolder
from l2d_jax.io.images import each_image, survey
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import HELP, SINGLE, Layout
from l2d_jax.io.log import Log
from l2d_jax.io.names import class_key, match
from l2d_jax.lazy_images import spooled
from l2d_jax.notices import counted, some, warn

_NONE = "none"
# The splits that are made of training groups where the files have none, and one in how many they take.
_HELD_OUT = {"test": (TEST, 3), "validation": (VALIDATION, 5)}
_FileFlags: Any = dataclasses.make_dataclass(
    "_FileFlags", [(name, str, SINGLE.get(name, "")) for name in HELP], frozen=True
)


@dataclasses.dataclass(frozen=True)
class FolderSettings(_FileFlags):
    """These, and each field of `Layout` as its flag is written.

    Attributes:
      cases, reviews, probabilities, features, images: a name in the folder, or "none" to leave it unread.
        By default, whatever begins with that word.
      only: COLUMN=VALUE, to study only such cases.
      subclass_column: a finer labelling, on which to simulate an expert such as H60.
      shift_column: numbers, whose higher levels are `ood` in the study of unseen experts, or "none".
    """

    cases: str = ""
    reviews: str = ""
    probabilities: str = ""
    features: str = ""
    images: str = ""
    only: str = ""
    subclass_column: str = ""
    shift_column: str = ""

    @property
    def layout(self) -> Layout:
        values = {name: getattr(self, name) for name in HELP}
        for name in values.keys() - SINGLE:
            values[name] = list(filter(None, map(str.strip, values[name].split(","))))
        if not self.split_time:  # a study has no other use for times
            values["time_column"] = _NONE
        return Layout.from_flags(values)


def read_folder(folder: Path, files: FolderSettings, largest_side: int) -> Dataset:
    """Within a split, cases are in the order of their ids, so that no file's order can matter."""
    if files.shift_column == _NONE:
        files = dataclasses.replace(files, shift_column="")
    log = _read_log(folder, files)
    splits = _splits(log)
    train, validation, test = np.bincount(splits, minlength=3).tolist()
    require(
        train and validation and test,
        f"{log.cases.table.name} has too few labelled cases, or groups of them, to make three splits.",
    )
    order, classes = np.argsort(splits, kind="stable"), tuple(sorted(log.classes))
    cases, inputs = log.cases.at(order), log.inputs
    table = cases.table
    new_class = np.array([classes.index(name) for name in log.classes], log.labels.dtype)
    reviews = log.reviews.replace(
        case=np.argsort(order).astype(np.int32)[log.reviews.case],
        answer=new_class[log.reviews.answer].astype(np.int32),
    )
    labels, images, probabilities, subclasses = new_class[log.labels][order], None, None, None
    if isinstance(inputs.images, Path):  # small ones stay small, since the encoder enlarges them
        paths = ImageFolder(inputs.images).paths_of(cases)
        side, scale = survey(paths)
        images = spooled(each_image(paths, min(side, largest_side), scale))
    if inputs.probabilities:
        probabilities = inputs.probabilities.in_order(classes, "classes", class_key).rows(table.ids)
    if files.subclass_column:  # with the label, so that a subclass lies within one class
        names = pd.factorize(table.column(files.subclass_column), sort=True)[0]
        subclasses = np.unique(names * len(classes) + labels, return_inverse=True)[1]
    return Dataset(
        name=f"{folder.resolve().name}/",  # unlike any published set's
        images=images,
        labels=labels,
        classes=classes,
        sizes=(train, validation, test),
        subclasses=subclasses,
        reviewers=log.experts,
        reviews=reviews.sorted(),
        features=inputs.features.rows(table.ids) if inputs.features else None,
        probabilities=probabilities,
        ids=table.ids.to_numpy(object),
        groups=cases.groups(),
        shift=table.numbers(table.column(files.shift_column)) if files.shift_column else None,
    )


def _read_log(folder: Path, files: FolderSettings) -> Log:
    cases, reviews, probabilities, features, images = (
        _find(folder, role, getattr(files, role))
        for role in ("cases", "reviews", "probabilities", "features", "images")
    )
    require(cases, f"{folder} has no cases.csv. Name the table of cases with --config.files.cases.")
    require(
        probabilities or features or images, f"{folder} needs probabilities.csv, features.npz or images/."
    )
    require(
        not (features and images),
        f"{folder} has both features and images. Give --config.files.images=none, or the same for features.",
    )
    column, equals, value = files.only.partition("=")
    require(equals or not column, f"Write files.only as COLUMN=VALUE, not {files.only}.")
    further = list(filter(None, [column, files.subclass_column, files.shift_column]))
    layout = files.layout
    log = Log.read(cases, reviews, InputSources(probabilities, features, images), layout, further)
    if column:
        cells = log.cases.table.column(column)
        kept = match(cells, [value], class_key) >= 0
        require(kept.any(), f"No case has {files.only}. That column holds {some(cells)}.")
        log = log.only(kept)
    return _without_crossing_groups(log.labelled())


def _without_crossing_groups(log: Log) -> Log:
    """A group keeps the cases of its first split, on which the given classifier may have trained too."""
    if log.splits is None:
        return log
    is_later = log.splits > pd.Series(log.splits).groupby(_groups(log)).transform("min").to_numpy()
    if is_later.any():
        warn(
            f"Left out {counted(is_later.sum(), 'validation or test case')} whose group is in an earlier "
            f"split too: {some(log.ids[is_later])}."
        )
    return log.only(~is_later)


def _find(folder: Path, role: str, name: str) -> Path | None:
    if name == _NONE:
        return None
    if name:
        require((folder / name).exists(), f"{folder / name} does not exist.")
        return folder / name
    found = [path for path in sorted(folder.iterdir()) if path.name.lower().startswith(role)]
    of_its_kind = [path for path in found if _is_folder(path) == (role == "images")]
    found = of_its_kind or (found if role == "reviews" else [])  # which may be a folder of files
    found = [path for path in found if path.name.lower().partition(".")[0] == role] or found
    require(
        len(found) < 2,
        f"The {role} in {folder} could be {some(path.name for path in found)}. "
        f"Choose one with --config.files.{role}=NAME.",
    )
    return found[0] if found else None


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_parquet_folder(path)


def _groups(log: Log) -> np.ndarray:
    column = log.cases.optional("group")
    names = "\t" + log.ids  # a case without a group stands alone, and no group's name starts with a tab
    return pd.factorize(names if column is None else column.mask(column == "", names), sort=True)[0]


def _drawn(groups: np.ndarray, is_offered: np.ndarray, one_in: int) -> np.ndarray:
    """[case]: whether its group is drawn."""
    offered = np.unique(groups[is_offered])
    return np.isin(groups, np.random.RandomState(0).permutation(offered)[: len(offered) // one_in])


def _splits(log: Log) -> np.ndarray:
    """Those of the file. One that is missing, or that nobody has reviewed, gets whole training groups."""
    splits, groups = np.full(len(log.labels), TRAIN) if log.splits is None else log.splits, _groups(log)
    for name, (split, one_in) in _HELD_OUT.items():
        exists = (splits == split).any()
        if exists and (log.reviewed[splits == split].any() or not log.reviewed[splits == TRAIN].any()):
            continue
        moved = (splits == TRAIN) & _drawn(groups, (splits == TRAIN) & (log.reviewed | ~exists), one_in)
        splits[moved] = split
        if exists or split == TEST:
            cause = f"Nobody has reviewed a {name} case" if exists else "There is no test split"
            warn(f"{cause}, so {counted(moved.sum(), 'training case')} became {name} cases.")
    return _with_unseen_validation(log, splits, groups)


def _with_unseen_validation(log: Log, splits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Calibrated on cases that the classifier has trained on, every method would defer too little."""
    if log.probabilities is None:
        return splits
    correct, is_test = log.probabilities.argmax(axis=1) == log.labels, splits == TEST
    if not seems_trained_on(correct, splits == VALIDATION, is_test):
        return splits
    moved = _drawn(groups, is_test, 2)
    warn(
        f"The classifier is right on {correct[splits == VALIDATION].mean():.1%} of the validation cases but "
        f"{correct[is_test].mean():.1%} of the test cases, as if it had trained on the former. So those "
        f"became training cases, and {counted(moved.sum(), 'test case')} took their place."
    )
    return np.select([moved, is_test], [VALIDATION, TEST], TRAIN)
