"""The settings of the population study: of unseen experts, or of a fixed panel."""

import dataclasses
from typing import Any, Literal, Self

import numpy as np

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.people import PeopleSettings, chosen_people, fewest_people
from l2d_jax.datasets.registry import AUTO, REAL
from l2d_jax.datasets.specialists import KINDS
from l2d_jax.deferral.methods.registry import UNTRAINED
from l2d_jax.deferral.settings import Pipeline
from l2d_jax.errors import look_up, require
from l2d_jax.expertise.predictors.registry import NO_PREDICTOR
from l2d_jax.expertise.selection import require_enough
from l2d_jax.notices import counted, some, warn
from l2d_jax.settings import static
from l2d_jax.studies.folder import FolderSettings
from l2d_jax.studies.study import IMAGENET16H, Row, Study

SHIFTS = ("id", "ood")


@dataclasses.dataclass(frozen=True)
class SpecialistSettings:
    training: int = static(8, 1)  # experts to train with
    pool: int = static(4, 1)  # unseen experts, among whom each test case is routed
    specialities: int = static(1, 1)  # classes for each expert
    # Each states their true mean accuracy in every class, and that prior is worth so many cases.
    self_assessment_weight: float = static(0.0, 0.0)


@dataclasses.dataclass(frozen=True)
class PopulationStudy(Study):
    """Attributes:
    protocol: whether cases go to "unseen" experts, or to the "panel" that a method has trained with.
    panel_size: the busiest so many people, or so many simulated experts. 0 takes all the people, or
      `specialists.training`.
    classifier: for ImageNet-16H, whose probabilities to read.
    query_share: the share of the training experts' answers beyond their contexts that is known.
    query_predictor: fills in the other answers with artificial ones, unless it is "none".
    context_draws: contexts for each training expert, drawn from the known answers, for L2D-Pop.
    corruption: the deviation of Gaussian noise, of a pixel's range, on the test images and the unseen
      experts' context images.
    """

    dataset: str = "bloodmnist"
    protocol: Literal["unseen", "panel"] = "unseen"
    panel_size: tuple[int, ...] = static((0,), 0)
    classifier: str = "vgg19"
    experts: tuple[str, ...] = ("stable", "variable")
    specialists: SpecialistSettings = SpecialistSettings()
    people: PeopleSettings = PeopleSettings()
    context_per_class: tuple[int, ...] = static((15,), 1)
    context_draws: int = static(32, 1)
    query_share: tuple[float, ...] = static((1.0,), 0.0, 1.0)
    query_predictor: str = NO_PREDICTOR
    corruption: tuple[float, ...] = static((0.0,), 0.0, 1.0)
    methods: tuple[str, ...] = ("bayes", "ifd", "pop_qi", "pop_qc", "pop_finetune", *UNTRAINED)
    pipeline: Pipeline = Pipeline(criterion="aursac")

    name = "population"

    @property
    def predictors_in_use(self) -> tuple[str, ...]:
        return () if self.query_predictor == NO_PREDICTOR else (self.query_predictor,)

    @property
    def is_panel(self) -> bool:
        return self.protocol == "panel"

    def checked(self) -> Self:
        if self.is_panel:
            require(not any(self.corruption), "corruption is for protocol=unseen.")
        else:
            require(self.panel_size == (0,), "panel_size needs protocol=panel.")
        for kind in self.experts:
            look_up(dict.fromkeys([*KINDS, REAL, *self.expert, AUTO]), kind, "kind of experts")
        return super().checked()

    @property
    def folder_settings(self) -> FolderSettings:
        if self.dataset != IMAGENET16H:
            return self.files
        probabilities = self.files.probabilities or f"probabilities_{self.classifier}.csv"
        shift_column = self.files.shift_column or "noise"
        return dataclasses.replace(self.files, probabilities=probabilities, shift_column=shift_column)

    def suited_to(self, data: Dataset) -> Self:
        people = chosen_people(data, self.people)
        fewest = 1 if self.is_panel else fewest_people(data)
        has_people = data.is_folder and len(people) >= fewest
        too_few = (
            f"Real experts need {counted(fewest, 'reviewer')} with {self.people.fewest_answers} training "
            f"answers each, and {data.name} has {len(people)}."
        )
        if AUTO in self.experts and data.reviewers and not has_people:
            warn(f"{too_few} Simulated specialists take their place.")
        experts = self.with_auto_as([REAL] if has_people else list(KINDS))
        if REAL in experts:
            require(data.is_folder, f"experts=real needs dataset={IMAGENET16H}, or a folder with reviews.")
            require(has_people, too_few)
            require(experts == (REAL,), "Real and simulated experts need a workdir each.")
            if len(people) < len(data.reviewers):
                warn(
                    f"The study takes {len(people):,} of {counted(len(data.reviewers), 'reviewer')}: the "
                    f"busiest of those with {self.people.fewest_answers} training answers or more."
                )
        elif not data.is_folder:
            require_enough(data.labels[data.rows("train")], max(self.context_per_class), "context_per_class")
        else:
            counts = np.bincount(data.labels[data.rows("train")], minlength=len(data.classes))
            if (short := counts < max(self.context_per_class)).any():
                warn(
                    f"{some(np.array(data.classes)[short])} has too few training cases for context_per_class="
                    f"{max(self.context_per_class)}, so a context takes all of them."
                )
        if not self.is_panel:
            return self.replace(experts=experts)
        sizes = [
            size or (len(people) if REAL in experts else self.specialists.training)
            for size in self.panel_size
        ]
        if REAL in experts and max(sizes) > len(people):
            warn(
                f"There are too few people for panel_size={max(sizes)}, so that panel has all {len(people)}."
            )
            sizes = [min(size, len(people)) for size in sizes]
        return self.replace(experts=experts, panel_size=tuple(dict.fromkeys(sizes)))

    def real_experts(self, data: Dataset) -> list[str]:
        return [name for name in self.experts if name == REAL]

    def scored_as(self, row: Row) -> list[Row]:
        shifts = [row["shift"]] if row["shift"] or self.is_panel else SHIFTS
        return [row | {"shift": shift, "corruption": level} for shift in shifts for level in self.corruption]

    def scope(self) -> dict[str, tuple[Any, ...]]:
        scope = super().scope() | {"corruption": self.corruption}
        if any(self.corruption):  # the noise is drawn for all contexts' images at once
            scope |= {"experts": self.experts, "context_per_class": self.context_per_class}
        return scope | {path: values for path, values in self.sweep.items() if path.startswith("predictor.")}
