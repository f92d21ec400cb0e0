"""The settings of the limited-expert study."""

import dataclasses
import re
from typing import Any, Literal, Self

import numpy as np

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.nih import NAME as NIH
from l2d_jax.datasets.nih import NIHSettings, load_nih
from l2d_jax.datasets.people import POOLED, is_real, real_answers
from l2d_jax.datasets.registry import AUTO
from l2d_jax.datasets.simulated import NAME_PATTERN
from l2d_jax.errors import require
from l2d_jax.expertise.predictors.registry import COMPLETE, ON_IMAGES, PREDICTORS
from l2d_jax.expertise.selection import require_enough
from l2d_jax.notices import counted, some, warn
from l2d_jax.settings import static
from l2d_jax.studies.study import Row, Study

NATIVE = "native"
_SIMULATED = ("H60", "H90")
_BUSIEST = 3  # the reviewers that "auto" takes
_FEWEST_ANSWERS = (10, 3, 10)  # of a real expert, to training, validation and test cases


@dataclasses.dataclass(frozen=True)
class LimitedStudy(Study):
    """Attributes:
    target: what a predictor learns and is scored on: whether the "answer" is right, or whether the case's
      subclass is a "strength" of the simulated expert, as in the paper's Table 1.
    predictors: complete answers, the upper bound, are run in any case.
    artificial: whether the deferral methods get a predictor's "hard" verdicts or its "soft" probabilities.
      "native" is soft for a predictor that is calibrated by design, and otherwise hard, as in the paper.
    selection: how the cases that an expert answers are chosen.
    rounds: in which suggested cases are chosen, each with the answers of those before.
    context_per_class: the most labelled cases a class that L2D-Pop takes as its context.
    """

    experts: tuple[str, ...] = _SIMULATED
    labels_per_class: tuple[int, ...] = static((2, 4, 6, 10, 20, 50, 250), 1)
    target: Literal["answer", "strength"] = "answer"
    predictors: tuple[str, ...] = tuple(name for name in PREDICTORS.built_in if name not in ON_IMAGES)
    artificial: tuple[Literal["native", "hard", "soft"], ...] = ("native",)
    selection: tuple[Literal["random", "suggested"], ...] = ("random",)
    rounds: int = static(1, 1)
    context_per_class: int = static(10, 1)
    methods: tuple[str, ...] = ("softmax", "compare_confidence", "triage", "confidence")
    nih: NIHSettings = NIHSettings()

    name = "limited"

    @property
    def predictors_in_use(self) -> tuple[str, ...]:
        return tuple(name for name in self.predictors if name != COMPLETE)

    def kinds_of_answers(self, predictor: str) -> list[str]:
        native = self._native_answers(predictor)
        return list(dict.fromkeys(native if kind == NATIVE else kind for kind in self.artificial))

    def _native_answers(self, predictor: str) -> str:
        return "soft" if self.predictor[predictor].calibrated else "hard"

    def _is_named(self, column: str, row: Row) -> bool:
        if column == "artificial":
            return row[column] != self._native_answers(row["predictor"])
        return super()._is_named(column, row)

    def real_experts(self, data: Dataset) -> list[str]:
        return [name for name in self.experts if is_real(data, name)]

    def suited_to(self, data: Dataset) -> Self:
        experts = self.with_auto_as(_automatic_experts(data) if AUTO in self.experts else ())
        if not data.is_folder:
            require_enough(data.labels[data.rows("train")], max(self.labels_per_class), "labels_per_class")
            return self.replace(experts=experts)
        found = {name: self._answers_by_class(data, name) for name in experts}
        counts = {name: by_class for name, by_class in found.items() if by_class is not None}
        require(counts, "No expert has enough answers. Simulate some with --config.experts=H60,H90.")
        for name, by_class in counts.items():
            if short := [budget for budget in self.labels_per_class if budget > by_class.min()]:
                warn(
                    f"From labels_per_class={min(short)} on, {name} has too few answers in "
                    f"{some(np.array(data.classes)[by_class < min(short)])}. A class that runs short gives "
                    "all that it has."
                )
        return self.replace(experts=tuple(counts))

    def _answers_by_class(self, data: Dataset, name: str) -> np.ndarray | None:
        """To training cases. None for a person with too few answers to be studied."""
        answered = np.ones(len(data.labels), bool)
        if not is_real(data, name):
            require(
                name in self.expert or re.fullmatch(NAME_PATTERN, name),
                f"There is no expert named {name!r}. Use {AUTO}, a simulated one such as H60"
                + (
                    f", {POOLED} or a reviewer's id, such as {some(data.reviewers)}."
                    if data.reviewers
                    else "."
                ),
            )
        else:
            require(
                self.target == "answer", f"{name} is real, and has no known strengths: set target=answer."
            )
            answered = real_answers(data, name) >= 0
            by_split = np.bincount(data.splits[answered], minlength=3)
            if (by_split < _FEWEST_ANSWERS).any():
                warn(f"Left out {name}, who has answered {_in_splits(by_split)}. {_NEEDED}")
                return None
        return np.bincount(data.labels[answered & (data.splits == 0)], minlength=len(data.classes))

    def _read_dataset(self) -> Dataset:
        if self.dataset != NIH:
            return super()._read_dataset()
        require(
            len(self.experts) == 1, "Each reader has their own X-rays, so set experts to one reader's id."
        )
        require(self.target == "answer", "A real reader has no known strengths: set target=answer.")
        return load_nih(self.data_folder, self.nih, self.experts[0], self.encoder.size)


def _in_splits(counts: Any) -> str:
    return "{:,} training, {:,} validation and {:,} test cases".format(*counts)


_NEEDED = f"A real expert needs {_in_splits(_FEWEST_ANSWERS)}."


def _automatic_experts(data: Dataset) -> list[str]:
    """The reviewers pooled, and the busiest ones alone. Without a log, simulated ones."""
    if not data.reviewers:
        return list(_SIMULATED)
    counts = data.answer_counts()
    has_enough = (counts - _FEWEST_ANSWERS).min(axis=1) >= 0
    if not has_enough.all():
        warn(f"{(~has_enough).sum():,} of {counted(len(counts), 'reviewer')} can only be pooled. {_NEEDED}")
    busiest = [person for person in np.argsort(-counts.sum(axis=1), kind="stable") if has_enough[person]]
    return [POOLED] * (len(data.reviewers) > 1) + [data.reviewers[person] for person in busiest[:_BUSIEST]]
