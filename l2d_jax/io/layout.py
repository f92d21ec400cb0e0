"""How a user's tables differ from the standard ones."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, get_args

from l2d_jax.errors import L2DError, require

_CHOICES = {
    "conflicts": ("error", "first", "last", "drop"),
    "stray_quotes": ("error", "text", "quote"),
    "rejected": ("drop", "keep"),
    "scores": ("probabilities", "logits", "sigmoids"),
}


@dataclasses.dataclass(frozen=True)
class Layout:
    """How your tables differ from the standard ones.

    Each field is also a flag of the commands that read them, and a setting of a study under `files`. Give
    "none" to leave the label, group, split, image or time column unused. Aliases map other names to classes.
    """

    case_column: Annotated[
        str | Sequence[str], "The name of the id column; several if the files differ, or A+B for two columns."
    ] = ()
    label_column: Annotated[str, "The name of the label column."] = "label"
    group_column: Annotated[str, "The name of the group column."] = "group"
    split_column: Annotated[str, "The name of the split column."] = "split"
    image_column: Annotated[str, "The name of the image column."] = "image"
    expert_column: Annotated[str, "The name of the expert column, in the rota and the like too."] = "expert"
    answer_column: Annotated[str, "The name of the answer column."] = "answer"
    classes: Annotated[
        Sequence[object], "All classes, if the labels lack some. Their order names numbered probabilities."
    ] = ()
    skip: Annotated[str | int | Sequence[object], "Values for no answer or no label, such as HEDGE."] = ()
    aliases: Annotated[Mapping[object, object], "Other names of classes, such as YES=1,NO=0."] = (
        dataclasses.field(default_factory=dict)
    )
    conflicts: Annotated[str, "For a reviewer's differing answers: error, first, last or drop."] = "error"
    encoding: Annotated[str, "Of text files that are not Unicode. By default windows-1252."] = "windows-1252"
    reviewer_columns: Annotated[
        str | Sequence[str], "The reviewers in wide reviews, by name or by a pattern such as rater_*."
    ] = ()
    drop_rows: Annotated[str | Sequence[str], "Rows to leave out, such as round=practice."] = ()
    label_aliases: Annotated[Mapping[object, object], "For the labels, in place of the aliases."] = (
        dataclasses.field(default_factory=dict)
    )
    probability_columns: Annotated[str | Sequence[str], "The columns of the probabilities to read."] = ()
    prediction_column: Annotated[str, "The classifier's top class, where only its confidence is given."] = ""
    positive_class: Annotated[object, "The one of two classes whose chance a single score gives."] = ""
    stray_quotes: Annotated[str, "For a quote that puts rows into one cell: error, text or quote."] = "error"
    time_column: Annotated[str, "The name of the column that says when each review was given."] = "time"
    split_time: Annotated[object, "In place of a split column: the test split starts at this time."] = ""
    rejected: Annotated[str, "For work that is marked as rejected: drop or keep."] = "drop"
    keep_reviewers: Annotated[
        str | Sequence[str], "Real reviewers who seem to copy the label, the vote or the classifier."
    ] = ()
    label_columns: Annotated[Sequence[object], "One-hot labels: their columns, named after the classes."] = ()
    scores: Annotated[str, "What --probabilities holds: probabilities, logits or sigmoids."] = "probabilities"

    def __post_init__(self) -> None:
        for flag, choices in _CHOICES.items():
            value = getattr(self, flag)
            require(value in choices, f"--{flag} is {value!r}. Choose from: {', '.join(choices)}.")
        require(
            self.label_column == "label" or not len(self.label_columns),
            "Give only one of --label_column and --label_columns.",
        )
        require(
            all("=" in rule for rule in as_names(self.drop_rows)),
            "Write --drop_rows as COLUMN=VALUE, such as round=practice.",
        )
        try:
            "".encode(self.encoding)
        except LookupError as error:
            raise L2DError(
                f"--encoding={self.encoding} is unknown. Try windows-1252 or shift_jis."
            ) from error

    @classmethod
    def from_flags(cls, values: Mapping[str, Any]) -> "Layout":
        """From values in which aliases are lists of OTHER=CLASS."""
        aliases = {name: _parse_aliases(name, values[name]) for name in values if name.endswith("aliases")}
        return cls(**{**values, **aliases})

    @property
    def case_names(self) -> tuple[str, ...]:
        return (*as_names(self.case_column), "case")

    @property
    def drop_rules(self) -> list[tuple[str, str]]:
        """Each column, and the value that drops a row."""
        return [rule.partition("=")[::2] for rule in as_names(self.drop_rows)]

    @property
    def expert_names(self) -> tuple[str, ...]:
        return self.expert_column, "expert"


HELP = {field.name: get_args(field.type)[1] for field in dataclasses.fields(Layout)}
# The defaults of the fields that take one value. On a command line, any other takes a list.
SINGLE = {field.name: field.default for field in dataclasses.fields(Layout) if isinstance(field.default, str)}


def _parse_aliases(flag: str, written: Iterable[str]) -> dict[object, object]:
    pairs = [alias.rpartition("=") for alias in written]
    require(
        all(old and new for old, _, new in pairs), f"Write --{flag} as OTHER=CLASS pairs, such as YES=1,NO=0."
    )
    return {old.strip(): new.strip() for old, _, new in pairs}


def as_names(given: object) -> tuple[str, ...]:
    """One name, or several."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return (str(given),)
