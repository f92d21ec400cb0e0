"""A user's text file, perhaps gzipped, as lines."""

import collections
import gzip
import io
import json
from pathlib import Path

from l2d_jax.errors import L2DError
from l2d_jax.io.limits import LIMITS, within_limit
from l2d_jax.notices import warn


class TextFile:
    """Keeps the bytes, since a pipe can be read only once, and text can take four times their room."""

    def __init__(self, path: Path, other_encoding: str) -> None:
        self.path = path
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            self._content = file.read(LIMITS["bytes"] + 1)
        within_limit(len(self._content), "bytes", str(path))
        self._encoding: str = json.detect_encoding(self._content)  # which form of Unicode
        if not self._decodes():
            self._encoding = other_encoding
            if b"\0" in self._content[:1000] or not self._decodes():
                raise self.not_text(
                    f"If it is text in another encoding than {other_encoding}, give --encoding."
                )
            warn(f"{path} is not UTF-8, and was read as {other_encoding}. If not so, give --encoding.")

    def lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._content), self._encoding)

    def not_text(self, remedy: str = "") -> L2DError:
        return L2DError(
            f"{self.path} is not a text table. Give CSV, TSV, JSON, .parquet or .xlsx. {remedy}".strip()
        )

    def _decodes(self) -> bool:
        try:
            collections.deque(self.lines(), maxlen=0)
        except UnicodeError:
            return False
        return True
