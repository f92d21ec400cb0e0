"""NIH chest X-rays (Wang et al. 2017), with the radiologists' readings of Majkowska et al. 2020."""

import dataclasses
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from l2d_jax.core.reviews import Reviews
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.errors import require
from l2d_jax.io.case_table import read_cases
from l2d_jax.io.image_folder import ImageFolder
from l2d_jax.io.images import each_image
from l2d_jax.io.layout import Layout
from l2d_jax.io.names import match
from l2d_jax.io.review_table import read_reviews
from l2d_jax.io.sheets import Sheet
from l2d_jax.lazy_images import spooled
from l2d_jax.notices import some, warn
from l2d_jax.randomness import generator

NAME = "nih"
_CLASSES = ("0", "1")
_COLUMNS = {  # the readers' answer, and the panel's label
    "airspace_opacity": ("Airspace opacity", "Airspace_Opacity_GT_Label"),
    "fracture": ("Fracture", "Fracture_GT_Label"),
    "nodule_or_mass": ("Nodule/mass", "Nodule_Or_Mass_GT_Label"),
    "pneumothorax": ("Pneumothorax", "Pneumothorax_GT_Label"),
}
_SHARES = (0.7, 0.8)  # of the patients, at which training and validation end


@dataclasses.dataclass(frozen=True)
class NIHSettings:
    finding: Literal["airspace_opacity", "fracture", "nodule_or_mass", "pneumothorax"] = "airspace_opacity"


def load_nih(data_dir: Path, settings: NIHSettings, reader: str, side: int) -> Dataset:
    """The images that this reader answered, split by patient in one way for all seeds and stages."""
    folder = data_dir / NAME if (data_dir / NAME).is_dir() else data_dir
    path, (answer, label) = folder / "nih_labels.csv", _COLUMNS[settings.finding]
    layout = Layout(
        case_column="Image ID",
        label_column=label,
        group_column="Patient ID",
        expert_column="Reader ID",
        answer_column=answer,
        skip="HEDGE",
        aliases={"NO": "0", "YES": "1"},
        conflicts="drop",
    )
    cases = read_cases(path, layout)
    cases = cases.at(cases.by_id())
    labels = cases.labels(_CLASSES)
    readers, reviews, *_ = read_reviews(path, cases, _CLASSES)
    require(reader in readers, f"{path} has no reader {reader!r}. Set experts to one of {some(readers, 25)}.")
    by_reader, is_labelled = reviews.expert == readers.index(reader), labels[reviews.case] >= 0
    readings = reviews.at(by_reader & is_labelled).sorted()
    patient = pd.factorize(cases.groups()[readings.case])[0]
    patients = patient.max(initial=0) + 1
    quantiles = generator("patients").permutation(patients) / patients
    split = np.searchsorted(_SHARES, quantiles[patient], side="right")
    train, validation, test = np.bincount(split, minlength=3).tolist()
    require(train and validation and test, f"The reader {reader} has too few patients for three splits.")
    readings = readings.at(np.argsort(split, kind="stable"))
    ids = cases.table.ids.iloc[readings.case]
    attributes = _attributes(folder, ids)
    return Dataset(
        name=NAME,
        images=spooled(each_image(ImageFolder(folder).find(list(ids)), side, None)),
        labels=labels[readings.case],
        classes=_CLASSES,
        sizes=(train, validation, test),
        reviewers=(reader,),
        reviews=Reviews(np.arange(len(ids)), np.zeros(len(ids), np.int32), readings.answer),
        attributes=attributes,
    )


def _attributes(folder: Path, ids: pd.Series) -> dict[str, np.ndarray]:
    files = sorted(folder.glob("Data_Entry_2017*.csv"))
    if not files:
        warn(f"{folder} has no Data_Entry_2017.csv, so there will be no gaps by sex and age.")
        return {}
    table = Sheet(files[-1], "metadata", ["Image Index"]).read()
    table = table.unique(table.cells.columns)
    rows = match(ids, table.ids)
    require((rows >= 0).all(), f"{table.name} has no row for {some(ids[rows < 0])}.")
    table = table.at(rows)
    sex, age = table.column("Patient Gender", "Patient Sex"), table.column("Patient Age")
    table.refuse(sex, match(sex, ["F", "M"]) < 0, "is neither F nor M.")
    # The first edition gives a unit, as in 058Y.
    years_per_unit = age.str[-1].map({"M": 1 / 12, "D": 1 / 365}).fillna(1).to_numpy(float)
    return {"sex": match(sex, ["F", "M"]), "age": table.numbers(age.str.rstrip("YMD")) * years_per_unit}
