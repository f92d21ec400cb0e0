"""A user's text file, perhaps gzipped, as lines."""

import codecs
import functools
import gzip
import io
from pathlib import Path

import charset_normalizer

from l2d_jax.errors import L2DError
from l2d_jax.io.limits import LIMITS, within_limit
from l2d_jax.notices import warn

_UNICODE = ("utf_8", "utf_16", "utf_32")  # the last two need their byte order mark


class TextFile:
    """Keeps the bytes, since a pipe can be read only once, and text can take four times their room."""

    def __init__(self, path: Path, other_encoding: str) -> None:
        self.path = path
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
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
