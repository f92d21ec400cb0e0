"""`suggest`: the cases that a reviewer should answer next."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd

from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Pool
from l2d_jax.expertise.selection import suggest_cases
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.log import Log
from l2d_jax.io.names import match
from l2d_jax.notices import counted, warn
from l2d_jax.randomness import generator
from l2d_jax.team.fitting import classify_log


def suggest(
    cases: Any,
    reviews: Any = None,
    *,
    count: int,
    expert: str | None = None,
    probabilities: Any = None,
    features: Any = None,
    images: Any = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    encoder: str | None = None,
    image_size: int | None = None,
    layout: Layout = Layout(),
) -> pd.DataFrame:
    """Labelled cases outside the test split, the most useful first, given the `expert`'s `reviews` so far."""
    require(count >= 1, f"--count is a number of cases, 1 or more, not {count}.")
    require((reviews is None) == (expert is None), "Give --reviews and --expert together, or neither.")
    sources = InputSources(probabilities, features, images, text_column, feature_columns)
    log = Log.read(cases, reviews, sources, layout)
    expert_reviews = log.reviews.at(log.reviews.expert == match([str(expert).strip()], log.experts)[0])
    log = dataclasses.replace(log, reviews=expert_reviews).to_learn_from().in_canonical_order()
    if expert is not None and not len(log.reviews):
        warn(f"{expert!r} has answered none of these cases, so the suggestions are those for a newcomer.")
    unanswered = len(log.labels) - len(log.reviews)
    require(unanswered, f"{expert!r} has answered every labelled case outside the test split.")
    if unanswered < count:
        warn(f"There are only {counted(unanswered, 'case')} to suggest.")
    _, _, classified, *_ = classify_log(log, (), encoder, image_size)
    rows = suggest_cases(Pool(classified), generator("suggestions"), count, log.reviews.case, log.correct)
    return pd.DataFrame({"case": log.ids.array[rows]})
