"""What can go wrong in a run's training, and how the other runs go on without one that has diverged."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from l2d_jax.core.arrays import Tree
from l2d_jax.errors import L2DError
from l2d_jax.notices import counted, some, warn

J = TypeVar("J")
R = TypeVar("R")

# Inputs are standardised, so a weight that grows this many times over has saturated whatever it feeds.
MOST_GROWTH = 1000.0
_LONGEST_NAME = 400

DIVERGED, UNCONFIDENT = "diverged", "no pseudo-label"
_WARNINGS = {
    DIVERGED: "{count} diverged: {names}. No score, mean or tuned value comes from those. Lower their rates.",
    UNCONFIDENT: "No pseudo-label passed the threshold in {count}: {names}. Lower the predictor's threshold, "
    "or raise its steps.",
}


class Health(NamedTuple):
    """What a run's weights do not show of its past. Its checkpoint keeps this.

    Attributes:
      first_size: of its weights at the start.
      was_confident: whether a pseudo-label has passed its threshold. None if it has none, or nobody knows.
    """

    first_size: float = 1.0
    has_diverged: bool = False
    was_confident: bool | None = None

    @property
    def is_unconfident(self) -> bool:
        return self.was_confident is False and not self.has_diverged

    def after_steps(self, means: dict[str, np.ndarray], from_the_start: bool) -> "Health":
        was_confident = self.was_confident
        if "confident" in means and (from_the_start or was_confident is not None):
            was_confident = bool(was_confident or means["confident"] > 0)
        return Health(self.first_size, self.has_diverged or not np.isfinite(means["loss"]), was_confident)

    def at_the_end(self, params: Tree) -> "Health":
        """Only the last weights are judged, so that the times of checkpoints cannot matter."""
        is_sound = size_of(params) <= MOST_GROWTH * self.first_size  # which NaN is not
        return self._replace(has_diverged=self.has_diverged or not is_sound)


def size_of(params: Tree, xp: Any = np) -> Any:
    """The largest weight, or 1 if that is more."""
    return xp.array([1.0, *(xp.max(abs(leaf), initial=0) for leaf in jax.tree.leaves(params))]).max()


class DivergenceError(L2DError):
    """Attributes:
    runs: their names.
    stage: where it is known.
    """

    def __init__(self, runs: Collection[str], stage: str = "") -> None:
        super().__init__(runs, stage)
        self.runs, self.stage = runs, stage

    @property
    def labels(self) -> list[str]:
        return [label_of(self.stage, name) for name in self.runs]

    def __str__(self) -> str:
        return (
            f"Training diverged in {some(self.labels, longest=_LONGEST_NAME)}: the loss or a score is not "
            f"finite, or the weights grew over {MOST_GROWTH:,.0f} times. Lower the learning rate."
        )


def label_of(stage: str, name: str) -> str:
    """A run's name, after what it trains if the name does not say."""
    kind = stage.rpartition("/")[2]
    return name if kind in name else f"{kind} {name}"


def warning_of(trouble: str, labels: Collection[str]) -> str:
    names = some(labels, longest=_LONGEST_NAME)
    return _WARNINGS[trouble].format(count=counted(len(labels), "training"), names=names)


def is_named(job: Any, error: DivergenceError) -> bool:
    return job.name in error.runs


def despite_divergence(
    attempt: Callable[[list[J]], R],
    jobs: Sequence[J],
    is_hit: Callable[[J, DivergenceError], bool] = is_named,
) -> R:
    """The result of `attempt` on the jobs that do not diverge. It fails only if all of them do.

    The trainer finishes the other runs before it raises, and keeps them, so a further attempt is cheap.
    """
    left, diverged = list(jobs), []
    while True:
        try:
            result = attempt(left)
            break
        except DivergenceError as error:
            sound = [job for job in left if not is_hit(job, error)]
            diverged += error.labels
            if len(sound) in (0, len(left)):
                raise DivergenceError(diverged) from None
            left = sound
    if diverged:
        warn(warning_of(DIVERGED, diverged))
    return result
