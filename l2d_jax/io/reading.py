"""The account of how one file was read, which `check` shows."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from l2d_jax.notices import counted, warn


@dataclasses.dataclass
class Reading:
    """The readers fill it in as they go.

    Attributes:
      role: such as "cases".
      parts: the columns that played each part, such as "id" or "answer".
      passed_over: how many rows were no data, by kind.
      entries: what the file offers, in `entry_noun`s: its rows, or the answers in them.
      left_out: how many of the entries, by reason.
      matched: how many of its distinct `ids` are those of a case.
    """

    name: str
    role: str
    columns: list[str]
    layout: str = ""
    parts: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    rows: int = 0
    passed_over: dict[str, int] = dataclasses.field(default_factory=dict)
    entries: int = 0
    entry_noun: str = "row"
    left_out: dict[str, int] = dataclasses.field(default_factory=dict)
    ids: int | None = None
    matched: int | None = None

    @property
    def unused(self) -> list[str]:
        used = {column for columns in self.parts.values() for column in columns}
        return [column for column in self.columns if column not in used]

    def use(self, part: str, *columns: str | None) -> None:
        if found := [column for column in columns if column]:
            self.parts[part] = found

    def stop_using(self, part: str, columns: Iterable[str]) -> None:
        if part in self.parts:
            dropped = set(columns)
            self.parts[part] = [column for column in self.parts[part] if column not in dropped]

    def leave_out(self, count: int, reason: str, detail: str = ".", quietly: bool = False) -> None:
        """The `reason` follows "3 rows"."""
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + int(count)
            if not quietly:
                warn(f"{self.name}: left out {counted(count, self.entry_noun)} {reason}{detail}")

    def joined(self, name: str, others: Sequence["Reading"]) -> "Reading":
        """Of several files that have been loaded, as one."""
        whole = Reading(name, self.role, [])
        for part in (self, *others):
            whole.columns = list(dict.fromkeys(whole.columns + part.columns))
            whole.rows = whole.entries = whole.rows + part.rows
            whole.passed_over = dict(Counter(whole.passed_over) + Counter(part.passed_over))
            for role, columns in part.parts.items():
                whole.use(role, *dict.fromkeys(whole.parts.get(role, []) + columns))
        return whole

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "used": self.entries - sum(self.left_out.values()),
            "unused": self.unused,
        }
