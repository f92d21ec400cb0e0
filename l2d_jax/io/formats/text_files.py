"""A user's text file, perhaps gzipped or zipped, as lines."""

import codecs
import functools
import gzip
import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import charset_normalizer

from l2d_jax.errors import L2DError, require
from l2d_jax.files import format_of
from l2d_jax.io.formats import suffixes
from l2d_jax.io.limits import LIMITS, within_limit
from l2d_jax.notices import some, warn

_UNICODE = ("utf_8", "utf_16", "utf_32")  # the last two need their byte order mark


class TextFile:
    """Keeps the bytes, since a pipe can be read only once, and text can take four times their room."""

    def __init__(self, path: Path, other_encoding: str) -> None:
        self.path, suffix = path, path.suffix.lower()
        with _OPEN.get(suffix, open)(path, "rb") as file:
            self.format = format_of(Path(file.name) if suffix == ".zip" else path)
            self._content = file.read(LIMITS["bytes"] + 1)
        within_limit(len(self._content), "bytes", str(path))
        self._other_encoding = other_encoding

    def count_rows(self, besides: int = 0) -> int:
        """At most, by its lines. This refuses too many long before they could be decoded and parsed."""
        ends = self._content.count(b"\n") or self._content.count(b"\r")
        count = ends + (not self._content.endswith((b"\n", b"\r"))) - besides
        within_limit(count, "rows", str(self.path))
        return count

    @functools.cached_property
    def _encoding(self) -> str:
        # With no sample of text to judge, the first encoding that fits every byte wins, and UTF-8 is first.
        other = self._other_encoding
        encodings = [*_UNICODE, codecs.lookup(other).name]
        match = charset_normalizer.from_bytes(
            self._content, steps=1, chunk_size=0, cp_isolation=encodings, preemptive_behaviour=False
        ).best()
        if match is None or (match.encoding not in _UNICODE and b"\0" in self._content[:1000]):
            raise self.not_text(f"If it is text in another encoding than {other}, give --encoding.")
        if match.encoding not in _UNICODE:
            warn(f"{self.path} is not UTF-8, and was read as {other}. If not so, give --encoding.")
        return "utf_8_sig" if match.encoding == "utf_8" else match.encoding

    def lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._content), self._encoding)

    def not_text(self, remedy: str = "") -> L2DError:
        return L2DError(
            f"{self.path} is not a text table. Give CSV, TSV, JSON, .parquet or .xlsx. {remedy}".strip()
        )


def _open_zip(path: Path, mode: str) -> Any:
    """Its one file, besides the hidden ones that macOS adds."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = [each.filename for each in archive.infolist() if not each.is_dir()]
            names = [name for name in files if not Path(name).name.startswith(".")]
            require(
                len(names) == 1 and format_of(Path(names[0])) not in (*suffixes.PARQUET, *suffixes.WORKBOOKS),
                f"{path} holds {some(names) or 'nothing'}, and not one text table. Unzip it first.",
            )
            return archive.open(names[0])
    except (zipfile.BadZipFile, RuntimeError) as error:  # a password, or a method that Python lacks
        raise L2DError(f"{path} cannot be opened ({error}). Unzip it first.") from error


_OPEN: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".zip": _open_zip}
