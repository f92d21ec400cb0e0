"""How a user's tables differ from the standard ones."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from l2d_jax.errors import L2DError, require

_CHOICES = {"conflicts": ("error", "first", "last", "drop"), "stray_quotes": ("error", "text", "quote")}


@dataclasses.dataclass(frozen=True)
class Layout:
    """Attributes:
    case_column: the name of the id column, or several if the tables differ. `case` is tried last.
      `query+doc` is one id of two columns.
    label_column, group_column, split_column, image_column: in the cases.
      "none" leaves one unused.
    expert_column, answer_column: in long reviews. `expert_column` also serves the rota and the like.
    classes: all classes, if the labels lack some. Their order names numbered columns of probabilities.
    skip: values that stand for no answer, or no label.
    aliases: the class for each other name that answers use. Labels get them unless they are classes already.
    conflicts: which of a reviewer's differing answers to one case counts: "first", "last", none ("drop"), or
      "error".
    encoding: of text files that are not Unicode.
    reviewer_columns: the reviewers in wide reviews, by name or by a pattern such as `rater_*`.
    drop_rows: reviews to leave out, each as COLUMN=VALUE.
    label_aliases: for the labels, in place of `aliases`.
    probability_columns: those of the probabilities that are to be read.
    prediction_column: the classifier's top class, where the probabilities have only its confidence.
    positive_class: the one of two classes whose chance a single score gives.
    stray_quotes: whether a quote that would put several rows into one cell is plain "text", a real "quote",
      or an "error".
    time_column: when each review was given, or "none" to leave it unused.
    split_time: in place of a split column: the cases from this time on are the test split.
    """

    case_column: str | Sequence[str] = ()
    label_column: str = "label"
    group_column: str = "group"
    split_column: str = "split"
    image_column: str = "image"
    expert_column: str = "expert"
    answer_column: str = "answer"
    classes: Sequence[object] = ()
    skip: str | int | Sequence[object] = ()
    aliases: Mapping[object, object] = dataclasses.field(default_factory=dict)
    conflicts: str = "error"
    encoding: str = "windows-1252"
    reviewer_columns: str | Sequence[str] = ()
    drop_rows: str | Sequence[str] = ()
    label_aliases: Mapping[object, object] = dataclasses.field(default_factory=dict)
    probability_columns: str | Sequence[str] = ()
    prediction_column: str = ""
    positive_class: object = ""
    stray_quotes: str = "error"
    time_column: str = "time"
    split_time: object = ""

    def __post_init__(self) -> None:
        for flag, choices in _CHOICES.items():
            value = getattr(self, flag)
            require(value in choices, f"--{flag} is {value!r}. Choose from: {', '.join(choices)}.")
        require(
            all("=" in rule for rule in as_names(self.drop_rows)),
            "Write --drop_rows as COLUMN=VALUE, such as AssignmentStatus=Rejected.",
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
    def expert_names(self) -> tuple[str, ...]:
        return self.expert_column, "expert"


def _parse_aliases(flag: str, written: Iterable[str]) -> dict[object, object]:
    pairs = [alias.rpartition("=") for alias in written]
    require(
        all(old and new for old, _, new in pairs), f"Write --{flag} as OTHER=CLASS pairs, such as YES=1,NO=0."
    )
    return {old.strip(): new.strip() for old, _, new in pairs}


def as_names(given: object) -> tuple[str, ...]:
    """One name, or several."""
    return (
        tuple(map(str, given))
        if isinstance(given, Iterable) and not isinstance(given, str)
        else (str(given),)
    )
