"""Finds each case's file in the user's folder: at the path in the table, or else by how that path ends."""

import collections
import filecmp
import functools
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from l2d_jax.errors import require
from l2d_jax.io.case_table import CaseTable
from l2d_jax.io.formats.pictures import SUFFIXES, is_image
from l2d_jax.notices import counted, some, warn

_Parts = tuple[str, ...]
_some = functools.partial(some, longest=200)  # paths differ at their ends


class ImageFolder:
    """It is listed only when that is needed, and again if a file is not where the list has it."""

    def __init__(self, folder: Path) -> None:
        require(folder.is_dir(), f"{folder} is not a folder of images.")
        self._folder, self._root = folder, _parts(str(folder.absolute()))
        self._by_name: dict[str, list[Path]] = {}

    def cases(self) -> list[str]:
        """A name for every image: its file's without the suffix, or its path where that would repeat."""
        images, others = self._list()
        if others:
            names = some((path.relative_to(self._folder) for path in others), 10)
            warn(f"Left out {counted(len(others), 'file')} of {self._folder}, for not being images: {names}.")
        stems = collections.Counter(_stem(path).casefold() for path in images)
        return [
            _stem(path) if stems[_stem(path).casefold()] == 1 else path.relative_to(self._folder).as_posix()
            for path in images
        ]

    def paths_of(self, cases: CaseTable) -> list[Path]:
        names = cases.optional("image")
        return self.find(list(cases.table.ids if names is None else names))

    def find(self, names: Sequence[str]) -> list[Path]:
        """A name may lack its suffix, or begin outside the folder. No file outside the folder is found."""
        if len(names) == 1 and (path := self._without_listing(names[0])):
            return [path]
        self._list()
        found = {name: self._best(name, self._listed(name)) for name in names}
        missing = [name for name in names if not found[name]]
        require(
            not missing,
            f"{self._folder} has no image for {counted(len(missing), 'case')}, such as {_some(missing)}. "
            "Name each file after its case, or give its path within the folder in the cases' image column.",
        )
        meant: dict[Path, str] = {}
        for name, (path, *others) in found.items():
            require(
                all(filecmp.cmp(path, other, shallow=False) for other in others),
                f"{name!r} could be {_some([path, *others])}. Give its path in the cases' image column.",
            )
            other = meant.setdefault(path, name)
            require(
                self._is_whole(name, path) or self._is_whole(other, path) or _folded(name) == _folded(other),
                f"{other!r} and {name!r} would both be {path}. Give the folder that holds them both.",
            )
        return [found[name][0] for name in names]

    def _without_listing(self, name: str) -> Path | None:
        """For a service, whose folder may be large and gains files between its calls."""
        parts = _parts(name)
        parts = parts[len(self._root) :] if parts[: len(self._root)] == self._root else parts
        if not parts or any(part.startswith(".") or ":" in part for part in parts):
            return None
        there = (f"{self._folder.joinpath(*parts)}{suffix}" for suffix in ("", *SUFFIXES))
        files = [Path(path) for path in there if os.path.isfile(path)]  # noqa: PTH113  (never raises)
        files = list(filter(is_image, files)) or self._listed(name)
        best = self._best(name, files)
        return best[0] if len(best) == 1 and self._is_whole(name, best[0]) and best[0].is_file() else None

    def _list(self) -> tuple[list[Path], list[Path]]:
        """The images, and the other files."""
        files = {path: is_image(path) for path in sorted(_files_in(self._folder, ()))}
        images, by_name = [path for path in files if files[path]], collections.defaultdict(list)
        require(images, f"{self._folder} holds no image. The suffixes read are {', '.join(SUFFIXES)}.")
        for path in images:
            for name in {*_folded(path.name), *_folded(_stem(path))}:
                by_name[name].append(path)
        self._by_name = dict(by_name)
        return images, [path for path in files if not files[path]]

    def _listed(self, name: str) -> list[Path]:
        return self._by_name.get("".join(_folded(name)[-1:]), [])

    def _best(self, name: str, files: list[Path]) -> list[Path]:
        """Of files with that name, those whose paths agree with it furthest, and then most exactly."""
        given, ranks = _parts(name), {}
        for path in files:
            within, agreeing = len(path.relative_to(self._folder).parts), self._agreeing(name, path)
            if agreeing == len(given) or (agreeing >= within and not self._is_another(given, path)):
                own = _parts(str(path))
                is_exact = (
                    given[-1] in (own[-1], *_parts(_stem(path)))
                    and given[-within:-1] == own[-min(within, len(given)) : -1]
                )
                has_suffix = given[-1].casefold() == own[-1].casefold()
                ranks[path] = within == len(given), agreeing, is_exact, has_suffix
        return [path for path, rank in ranks.items() if rank == max(ranks.values())]

    def _agreeing(self, name: str, path: Path) -> int:
        """How many of the name's last parts are the file's, given that the very last is."""
        folders = zip(_folded(name)[-2::-1], _folded(str(path.absolute()))[-2::-1], strict=False)
        return 1 + len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], folders)))

    def _is_whole(self, name: str, path: Path) -> bool:
        return self._agreeing(name, path) == len(_parts(name))

    def _is_another(self, given: _Parts, path: Path) -> bool:
        """Whether the table's path leads to a different file, as test/1.png does beside the folder train."""
        for start in (Path("/"), Path(), self._folder, self._folder.absolute().parent):
            named = start.joinpath(*given)
            if os.path.isfile(named) and not filecmp.cmp(named, path):  # noqa: PTH113
                return True
        return False


def _files_in(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Without hidden ones. It enters linked folders, unless they lead back up."""
    if (real := folder.resolve()) not in above:
        for path in (path for path in folder.iterdir() if not path.name.startswith(".")):
            if path.is_dir():
                yield from _files_in(path, (*above, real))
            elif path.is_file() or path.suffix.lower() in SUFFIXES:  # a broken link is named when it is read
                yield path


def _stem(path: Path) -> str:
    """A DICOM file's name may have dots but no suffix."""
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


def _parts(name: str) -> _Parts:
    """Of a path from any system, with accents composed, as macOS does not store them."""
    return tuple(
        part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name)) if part not in ("", ".")
    )


def _folded(name: str) -> _Parts:
    return _parts(name.casefold())
