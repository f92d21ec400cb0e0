"""Random draws from ids and names, so that a case gets the same ones again, in any batch and on its own."""

import numpy as np
import pandas as pd


def case_lots(ids: np.ndarray) -> np.ndarray:
    """[case], from 0 to 1."""
    return _hash(ids) / 2**64


def pair_lots(ids: np.ndarray, names: np.ndarray, case: np.ndarray, expert: np.ndarray) -> np.ndarray:
    """[pair], from 0 to 1."""
    return _hash(_hash(ids)[case] + _hash(names)[expert]) / 2**64


def _hash(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(values, categorize=False)
