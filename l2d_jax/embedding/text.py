"""A frozen sentence encoder."""

import functools
import itertools
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from l2d_jax.errors import L2DError
from l2d_jax.files import digest
from l2d_jax.networks.bert import BERT
from l2d_jax.networks.pretrained_text import load_text_network

_TOKENS_IN_A_BATCH = 2048
_LENGTHS = (16, 32, 64, 128, 192, 256, 384)  # each is compiled once, and so is the longest allowed
_TEXTS_AT_ONCE = 4096


class TextEncoder:
    def __init__(self, name: str, as_saved: bool = True) -> None:
        self._network, variables, path, self.most_tokens, self._prompt, self._lowers = load_text_network(
            name, as_saved
        )
        # One token more shows that a text is too long.
        self._tokenizer = _load_tokenizer(path, self.most_tokens + 1)
        self._variables = jax.device_put(variables)
        pooling = self._network.takes_first_token, self._network.normalises
        parts = *jax.tree.leaves(variables), *filter(None, (self._prompt, self._lowers))
        self.fingerprint = digest(self.most_tokens, pooling, path.read_bytes(), *parts)

    def count_cut(self, texts: Sequence[str]) -> int:
        """How many are longer than the network reads."""
        chunks = (texts[first : first + _TEXTS_AT_ONCE] for first in range(0, len(texts), _TEXTS_AT_ONCE))
        ids = itertools.chain.from_iterable(map(self._ids, chunks))
        return sum(len(of_text) > self.most_tokens for of_text in ids)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Features [text, feature]. Texts of like length share a batch, so that little of it is padding."""
        ids = [[*tokens[: self.most_tokens - 1], closing] for *tokens, closing in self._ids(texts)]
        longest_first = np.argsort([-len(of_text) for of_text in ids], kind="stable")
        batches, first = [], 0
        while first < len(ids):
            longest = len(ids[longest_first[first]])
            length = min(size for size in (*_LENGTHS, self.most_tokens) if size >= longest)
            batch = np.full((max(_TOKENS_IN_A_BATCH // length, 1), length), -1, np.int32)
            for row, text in zip(batch, itertools.cycle(longest_first[first : first + len(batch)])):
                row[: len(ids[text])] = ids[text]
            batches.append(batch)
            first += len(batch)
        with ThreadPoolExecutor(2) as pool:  # as for images, one batch's serial work overlaps the other's
            features = pool.map(
                lambda batch: np.asarray(_features(self._network, self._variables, batch)), batches
            )
            return np.concatenate(list(features))[np.argsort(longest_first)]

    def _ids(self, texts: Sequence[str]) -> list[list[int]]:
        texts = [self._prompt + text for text in texts]
        texts = [text.lower() for text in texts] if self._lowers else texts
        return [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]


def _load_tokenizer(path: Path, most_tokens: int) -> Any:
    """Its settings go through the JSON, which is the same before and since tokenizers 1.0."""
    import tokenizers

    truncation = {"max_length": most_tokens, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    try:
        settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": truncation}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # which is all that the older releases raise
        raise L2DError(f"{path} is not a readable tokenizer: {error}") from error


@functools.partial(jax.jit, static_argnums=0)
def _features(network: BERT, variables: Any, ids: jax.Array) -> Any:
    return network.apply(variables, ids.clip(0), ids >= 0)
