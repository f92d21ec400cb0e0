"""The folder of a report. A list of digests tells the files that were written here from a user's own."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from l2d_jax.errors import require
from l2d_jax.files import atomically, digest, write_text
from l2d_jax.notices import some


@dataclasses.dataclass(frozen=True)
class ReportFolder:
    """Attributes:
    kind: such as "study". A report of one kind never replaces a file of another.
    """

    path: Path
    kind: str

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Refuses if one of these is there, and is not just as it was written."""
        require(not self.path.is_file(), f"{self.path} is a file. The report needs a folder.")
        written = self._written()
        foreign = [name for name, found in self._digests(names).items() if found not in written.get(name, [])]
        require(
            not foreign,
            f"{self.path} holds {some(foreign)}, which this command did not write, or which was changed "
            "since. Nothing is overwritten: move that away, or name another folder.",
        )

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """By their paths within the folder. If one may not be replaced, none is."""
        self.require_replaceable(files)
        contents = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
        written, new = self._written(), {name: [digest(content)] for name, content in contents.items()}
        # Both versions are listed meanwhile, so that an interruption leaves none that looks like a user's.
        self._list(written | {name: written.get(name, []) + new[name] for name in new})
        for name, content in contents.items():
            with atomically(self.path / name) as scratch:
                scratch.write_bytes(content)
        self._list(written | new)

    def adopt(self, names: Iterable[str]) -> None:
        """Starts the list with these files, for a folder that is known to be ours and has none yet."""
        if not self._listing.exists():
            self._list({name: [found] for name, found in self._digests(names).items()})

    @property
    def _listing(self) -> Path:
        return self.path / f".l2d_{self.kind}_files.json"

    def _written(self) -> dict[str, list[str]]:
        try:
            return dict(json.loads(self._listing.read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return {}

    def _list(self, written: Mapping[str, list[str]]) -> None:
        write_text(self._listing, json.dumps(written, indent=1) + "\n")

    def _digests(self, names: Iterable[str]) -> dict[str, str]:
        """Of those that hold anything. A folder of such a name matches no digest."""
        paths = {name: self.path / name for name in names}
        return {
            name: digest(path.read_bytes() if path.is_file() else None)
            for name, path in paths.items()
            if path.exists() and not (path.is_file() and path.stat().st_size == 0)
        }
