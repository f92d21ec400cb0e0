"""The file that `Dispatcher.save` writes (docs/formats.md), and all that reads an older one."""

import os
from typing import Any, Literal, Self

import pydantic

from l2d_jax.errors import L2DError, require
from l2d_jax.files import local_path, write_text
from l2d_jax.team.bookings import Booking


class SavedCounts(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    format_version: Literal[2]
    budget: float
    cases: pydantic.NonNegativeInt
    deferred: pydantic.NonNegativeInt
    loads: dict[str, pydantic.NonNegativeInt]
    recent_margins: list[float]
    recent_cases: dict[str, tuple[Booking, ...]]

    @pydantic.model_validator(mode="before")
    @classmethod
    def _migrated(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("format_version") == 1:
            return fields | {"format_version": 2, "recent_cases": {}}
        return fields

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        file = local_path(path)
        require(file.is_file(), f"{file} does not exist. Leave resume out to begin anew.")
        try:
            return cls.model_validate_json(file.read_bytes())
        except pydantic.ValidationError as error:
            raise L2DError(
                f"{file} is damaged, or holds no counts that this release of l2d_jax can read."
            ) from error

    def write(self, path: str | os.PathLike[str]) -> None:
        write_text(local_path(path), self.model_dump_json() + "\n")
