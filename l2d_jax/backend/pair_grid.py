"""Pairs of a case and an expert, laid out in blocks of a few fixed shapes, so that few programs compile."""

from collections.abc import Callable

import numpy as np

from l2d_jax.core.arrays import Array

_WIDEST = 64  # experts scored with one copy of a case
_BLOCK_CELLS = 2**19  # pairs times classes in one call
_FEW_ROWS = 4  # are scored one at a time, and not padded to a block


class PairGrid:
    """A row holds some experts of one case."""

    def __init__(self, case: np.ndarray, classes: int, keep_together: bool = False) -> None:
        """`case` is sorted. With `keep_together`, only a case with very many experts takes several rows."""
        place = np.arange(len(case)) - case.searchsorted(case)  # among its case's pairs
        width = int(place.max()) + 1 if keep_together else -(-len(case) // np.count_nonzero(place == 0))
        width = min(_WIDEST, width if width == 1 and not keep_together else width + -width % 8)
        column = place % width
        begins_row = column == 0
        self._case_of_row, self._cell = case[begins_row], (begins_row.cumsum() - 1) * width + column
        rows, most = len(self._case_of_row), min(max(_BLOCK_CELLS // (max(classes, 32) * width), 8), 256)
        block_rows = 1 if rows <= _FEW_ROWS else most
        self._shape = -(-rows // block_rows), block_rows, width

    def map(self, function: Callable[..., Array], *of_pairs: tuple[np.ndarray, float]) -> np.ndarray:
        """[pair, ...] from `function(case of each row, *blocks)`. Each array comes with its padding."""
        blocks, rows, _ = self._shape
        grids = [self._case_of_row.take(np.arange(blocks * rows), mode="wrap").reshape(blocks, rows)]
        for values, padding in of_pairs:
            grids.append(np.full(self._shape, padding, values.dtype))
            grids[-1].reshape(-1)[self._cell] = values
        results = np.concatenate([function(*block) for block in zip(*grids, strict=True)])
        return results.reshape(-1, *results.shape[2:])[self._cell]
