"""Each entry of a table against its best rival, paired by seed."""

import math
from collections.abc import Sequence

import pandas as pd
from scipy import special

NOTE = (
    "The mean difference over seeds from the rival with the best mean, with its 95% interval. Seeds vary the "
    "training and the answers that are drawn, not the test cases."
)


def by_seed(runs: pd.DataFrame, score: str) -> pd.Series:
    """Where a seed has several rows, they repeat the score."""
    scores = pd.Series(runs[score].to_numpy(float, na_value=math.nan), runs["seed"].to_numpy(int)).dropna()
    return scores[~scores.index.duplicated()]


def lead(own: pd.Series, rivals: Sequence[tuple[str, pd.Series]], scale: float = 100, digits: int = 1) -> str:
    """Such as "+0.3 (+0.1 to +0.5) on NAME", with Student's interval. All scores are by seed."""
    rivals = [(name, scores) for name, scores in rivals if scores.index.isin(own.index).any()]
    if not rivals:
        return ""
    # On the seeds that they share, since merged workdirs need not have the same ones.
    name, scores = min(rivals, key=lambda rival: (own - rival[1]).mean())
    differences = (own - scores).dropna()
    mean, half_width = differences.mean(), special.stdtrit(len(differences) - 1, 0.975) * differences.sem()
    value, low, high = (f"{scale * end:+.{digits}f}" for end in (mean, mean - half_width, mean + half_width))
    return f"{value}{'' if math.isnan(half_width) else f' ({low} to {high})'} on {name}"
