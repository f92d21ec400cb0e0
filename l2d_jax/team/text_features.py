"""A column of a user's texts, through a pretrained sentence encoder and the feature cache."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from l2d_jax.embedding.cache import cached_text_features
from l2d_jax.embedding.text import TextEncoder
from l2d_jax.errors import require
from l2d_jax.files import cache_folder
from l2d_jax.io.tables import Table
from l2d_jax.networks.pretrained_text import DEFAULT_NAME
from l2d_jax.notices import counted, some, warn


@dataclasses.dataclass(frozen=True)
class TextFeatures:
    column: str
    encoder: str
    fingerprint: str
    as_saved: bool = True

    @classmethod
    def fit(cls, column: str, encoder: str | None) -> "TextFeatures":
        name = encoder or DEFAULT_NAME
        folder = Path(name).expanduser()
        name = str(folder.resolve()) if folder.exists() else name
        return cls(column, name, TextEncoder(name).fingerprint)

    def __call__(self, table: Table, column: str) -> np.ndarray:
        """`column` is today's name for it."""
        texts, encoder = read_texts(table, column), self._encoder
        if cut := encoder.count_cut(texts):
            warn(
                f"{table.name}: {cut:,} of {counted(len(texts), 'text')} were cut short, since the encoder "
                f"reads the first {encoder.most_tokens} tokens."
            )
        return cached_text_features(cache_folder() / "features", encoder, texts)

    @functools.cached_property
    def _encoder(self) -> TextEncoder:
        encoder = TextEncoder(self.encoder, self.as_saved)
        require(
            encoder.fingerprint == self.fingerprint,
            f"The files of {self.encoder} are not those that the model was fitted with. Fit it again.",
        )
        return encoder

    def __getstate__(self) -> dict[str, str]:
        return dataclasses.asdict(self)  # a copy loads the encoder anew


def read_texts(table: Table, column: str) -> list[str]:
    cells = table.column(column)
    if len(empty := table.ids[cells == ""]):
        warn(
            f"{table.name}: the column {cells.name!r} is empty for {counted(len(empty), 'case')}: "
            f"{some(empty)}."
        )
    return cells.tolist()
