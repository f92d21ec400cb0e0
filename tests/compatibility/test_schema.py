"""The stored model's fields are documented and whole, whatever the runtime classes call theirs."""

import dataclasses
import re

import numpy as np
import pydantic
import pytest

from l2d_jax.team.storage import schema
from tests.samples import ROOT

RECORDS = schema.Record.__subclasses__()


def test_every_stored_field_is_documented():
    documented = set(
        re.findall(r"\w+", " ".join(re.findall("`.*?`", (ROOT / "docs/formats.md").read_text())))
    )
    assert {name for record in RECORDS for name in record.model_fields} <= documented


def test_no_runtime_field_is_lost_on_saving():
    for record in RECORDS:
        if "restored" not in vars(record):  # which converts as it sees fit
            stored = {record.renamed.get(name, name) for name in record.model_fields}
            assert stored == {field.name for field in dataclasses.fields(record.runtime_class)}, record


def test_renaming_and_reordering_runtime_fields_leaves_the_stored_ones():
    @dataclasses.dataclass
    class Affine:
        offset: np.ndarray
        factor: float
        weights: np.ndarray

    class StoredAffine(schema.StoredCorrection):
        runtime_class = Affine
        renamed = {"scale": "factor", "bias": "offset"}  # noqa: RUF012

    stored = StoredAffine.model_validate(Affine(np.array(1), 2.0, np.array(3))).model_dump()
    assert list(stored.items()) == [("scale", 2.0), ("weights", 3), ("bias", 1)]
    assert StoredAffine.model_validate(stored).restored() == Affine(np.array(1), 2.0, np.array(3))


def test_a_class_among_the_parameters_is_not_stored_by_its_fields():
    @dataclasses.dataclass
    class Layer:
        weight: np.ndarray

    with pytest.raises(pydantic.ValidationError, match="not Layer"):
        pydantic.TypeAdapter(schema.Tree).validate_python({"layer": Layer(np.ones(2))})
