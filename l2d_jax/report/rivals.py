"""Each entry of a table against its best rival, paired by seed and by test case."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from l2d_jax.report.intervals import Estimate, Verdict

BLOCKS = 20  # of test cases, whose spread shows the luck of that sample
NOTE = (
    "The difference from the rival with the best mean, with a 95% interval that covers the luck of the seeds "
    "and of the test cases. An entry is ahead or behind only if the whole interval is."
)


def by_seed(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    """[seed, block], so that a row's mean is its score. Where a seed has several runs, they repeat it."""
    runs = runs[runs[score].notna()].drop_duplicates("seed")
    luck = np.zeros((len(runs), BLOCKS))
    for row, details in zip(luck, runs.get("details", ()), strict=False):
        row += details.get("luck", {}).get(score, 0) if isinstance(details, dict) else 0
    scores = runs[score].to_numpy(float)[:, None] + luck - luck.mean(axis=1, keepdims=True)
    return pd.DataFrame(scores, runs["seed"].to_numpy(int))


def estimate(differences: pd.DataFrame) -> Estimate:
    """From [seed, block], as two crossed random effects. One seed gives NaN for the interval."""
    of_seeds, of_blocks, value = differences.mean(axis=1), differences.mean(), differences.to_numpy().mean()
    if (seeds := len(differences)) < 2:
        return Estimate(value=value, low=math.nan, high=math.nan)
    # What differs from one cell to the next is in both spreads. It counts once, and in full.
    residuals = (differences.sub(of_seeds, axis=0) - of_blocks + value).to_numpy()
    twice = (residuals**2).sum() / ((seeds - 1) * (BLOCKS - 1) * seeds * BLOCKS)
    errors = np.sqrt([max(of_seeds.sem() ** 2, twice), max(of_blocks.sem() ** 2 - twice, 0)])
    half_width = math.hypot(*special.stdtrit([seeds - 1, BLOCKS - 1], 0.975) * errors)
    return Estimate(value=value, low=value - half_width, high=value + half_width)


def judged(gain: Estimate, scale: float = 100, digits: int = 1) -> str:
    """Such as "+0.3 (+0.1 to +0.5) ahead"."""
    value, low, high = (f"{scale * end:+.{digits}f}" for end in (gain["value"], gain["low"], gain["high"]))
    if math.isnan(gain["low"]):
        return value
    is_same = max(-gain["low"], gain["high"]) < 1e-12
    return f"{value} ({low} to {high}) {'the same' if is_same else Verdict.of(gain).value}"


def lead(
    own: pd.DataFrame, rivals: Sequence[tuple[str, pd.DataFrame]], scale: float = 100, digits: int = 1
) -> str:
    """Such as "+0.3 (+0.1 to +0.5) ahead, on NAME". All scores are `by_seed`."""
    # On the seeds that they share, since merged workdirs need not have the same ones.
    differences = {name: (own - scores).dropna() for name, scores in rivals}
    if not (shared := [name for name, each in differences.items() if len(each)]):
        return ""
    best = min(shared, key=lambda name: differences[name].to_numpy().mean())
    return f"{judged(estimate(differences[best]), scale, digits)}, on {best}"
