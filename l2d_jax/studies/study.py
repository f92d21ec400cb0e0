"""The settings that both studies share, and their sweeps."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

from l2d_jax.core.arrays import Replaceable
from l2d_jax.datasets import tfds
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.registry import AUTO, DATASETS, EXPERTS, RegisteredExpert
from l2d_jax.deferral.method import AnyMethod, Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.settings import Pipeline, require_costs_apply
from l2d_jax.deferral.step import TUNABLE
from l2d_jax.embedding.backbone import FineTuning
from l2d_jax.embedding.encoder import PIXELS, EncoderSettings
from l2d_jax.embedding.model import EmbeddingSettings
from l2d_jax.embedding.views import ViewSettings
from l2d_jax.errors import look_up, require
from l2d_jax.expertise.predictor import Predictor
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.files import cache_folder, local_path
from l2d_jax.routing.threshold import Routing
from l2d_jax.settings import LARGEST_SEED, check_limits, flatten, override, static, variants
from l2d_jax.studies.folder import FolderSettings, read_folder
from l2d_jax.training.engine import Engine

_NETWORKS = ("encoder.name", "backbone.name", "error_backbone")
_AT_MOST = {"steps": 4, "batch": 8, "batch_size": 8, "width": 16, "size": 16, "context_draws": 2}
CAN_BE_TUNED = (*TUNABLE, "predictor.")
SWEEPABLE = (*CAN_BE_TUNED, "expert.", "embedding.", "routing.")
IMAGENET16H = "imagenet16h"  # a folder of tables under `data_dir`

Row = dict[str, Any]  # of results.csv


class ExpertVariant(NamedTuple):
    name: str
    values: Row  # of their swept settings, by path
    registered: RegisteredExpert | None  # with those values in place; None for a built-in or a real expert


@dataclasses.dataclass(frozen=True)
class Study(Replaceable):
    """Attributes:
    dataset: the name of a published set, or a folder, which `files` describes.
    method, predictor, expert: each one's settings, by its name. Only a registered expert has any.
    sweep: values to try, by the path of a setting. Each combination is a run.
    tune: the swept paths of which only the value that is best on validation data is reported. A
      predictor's is chosen by cross-validation on the answers that it learns from.
    score_on: the split that the results are of. Use "validation" while you are still choosing settings.
    most_cases: of each split; 0 for all.
    small: shrinks everything, to show in a minute that a config runs. Its figures mean nothing.
    unnamed: no setting, but the workdir's memory: the one value that a path had before it was swept there.
    """

    dataset: str = "cifar100"
    data_dir: str = ""
    cache_dir: str = ""
    files: FolderSettings = FolderSettings()
    seeds: tuple[int, ...] = static((0, 1, 2, 3, 4), 0, LARGEST_SEED)
    encoder: EncoderSettings = EncoderSettings()
    fine_tuning: FineTuning = FineTuning()
    views: ViewSettings = ViewSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    predictor: Mapping[str, Predictor] = dataclasses.field(default_factory=lambda: dict(PREDICTORS))
    experts: tuple[str, ...] = ()
    expert: Mapping[str, RegisteredExpert] = dataclasses.field(default_factory=lambda: dict(EXPERTS))
    methods: tuple[str, ...] = ()
    method: Mapping[str, AnyMethod] = dataclasses.field(default_factory=lambda: dict(METHODS))
    deferral: Training = Training()
    pipeline: Pipeline = Pipeline()
    routing: Routing = Routing()
    sweep: Mapping[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)
    tune: tuple[str, ...] = ()
    engine: Engine = Engine()
    score_on: Literal["test", "validation"] = "test"
    most_cases: int = static(0, 0)
    small: bool = False
    unnamed: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    name: ClassVar[str]

    @property
    def predictors_in_use(self) -> tuple[str, ...]:
        return ()

    @property
    def needed_views(self) -> list[str]:
        return sorted({view for predictor in self.predictor.values() for view in predictor.views})

    @property
    def cache(self) -> Path:
        return cache_folder(self.cache_dir)

    @property
    def data_folder(self) -> Path:
        return local_path(self.data_dir) if self.data_dir else self.cache / "data"

    def open_dataset(self) -> Dataset:
        dataset = self._read_dataset()
        if self.most_cases and self.dataset != IMAGENET16H:  # which stored workdirs have read whole
            dataset = dataset.first(self.most_cases)
        return dataset.with_validation_as_test() if self.score_on == "validation" else dataset

    def _read_dataset(self) -> Dataset:
        if self.dataset.startswith(tfds.PREFIX):
            return tfds.load_tfds(self.dataset.removeprefix(tfds.PREFIX), self.data_folder, self.encoder.size)
        if self.dataset == IMAGENET16H:
            return self._read_imagenet16h()
        if self.dataset in DATASETS:
            return DATASETS[self.dataset](self.data_folder)
        require(self.dataset, "Give --config.dataset=FOLDER, with cases.csv and the input in it.")
        names = [*DATASETS, IMAGENET16H]
        require(
            local_path(self.dataset).is_dir(),
            f"There is no data set named {self.dataset!r}, and no such folder. "
            f"Give a folder, or one of: {', '.join(name for name in names if '_' not in name)}. "
            "A MedMNIST set may end in _64, _128 or _224.",
        )
        return read_folder(local_path(self.dataset), self.folder_settings, self.encoder.size)

    def _read_imagenet16h(self) -> Dataset:
        inner = self.data_folder / IMAGENET16H
        folder = inner if inner.is_dir() else self.data_folder
        require(
            (folder / "cases.csv").exists(),
            f"{folder / 'cases.csv'} does not exist. Set --config.data_dir to ImageNet-16H's tables.",
        )
        return dataclasses.replace(
            read_folder(folder, self.folder_settings, self.encoder.size), name=IMAGENET16H
        )

    @property
    def folder_settings(self) -> FolderSettings:
        return self.files

    def suited_to(self, data: Dataset) -> Self:
        """With the experts and sizes that this data allows. Whatever is left out or cut short is reported."""
        raise NotImplementedError

    def real_experts(self, data: Dataset) -> list[str]:
        """Those of the `experts` who are not simulated."""
        raise NotImplementedError

    def with_auto_as(self, experts: Sequence[str]) -> tuple[str, ...]:
        named = (experts if name == AUTO else [name] for name in self.experts)
        return tuple(dict.fromkeys(itertools.chain.from_iterable(named)))

    def run_name(self, row: Row) -> str:
        """It lists the row's columns, but for those that came after the run could first be stored."""
        return " ".join(
            f"{column}={value}"
            for column, value in row.items()
            if value is not None and self._is_named(column, row)
        )

    def _is_named(self, column: str, row: Row) -> bool:
        return column not in self.unnamed or row[column] != self.unnamed[column]

    def scope(self) -> dict[str, tuple[Any, ...]]:
        """The settings whose values all give rows within one run. If one grows, the run is scored again."""
        return {path: values for path, values in self.sweep.items() if path.startswith("routing.")}

    def scored_as(self, row: Row) -> list[Row]:
        """The names of the rows of results.csv that a trained method gives."""
        return [row]

    def checked(self) -> Self:
        """Refuses what cannot run, and drops the settings of unused methods, predictors and experts."""
        settings = flatten(self.replace(sweep={}))
        for path, values in {**settings, **self.sweep}.items():
            if isinstance(values, tuple):
                require(values or path == "tune", f"{path} is empty. Give at least one value.")
                require(len(set(values)) == len(values), f"{path} has the same value twice: {values}.")
        for path, values in self.sweep.items():
            for value in values:
                check_limits(override(self, {path: value}))
        check_limits(self)
        require(
            not self.fine_tuning.enabled or self.encoder.name != PIXELS,
            "Pixels have no weights to fine-tune.",
        )
        require(
            not any(path.startswith("deferral.backbone.") for path in self.sweep),
            "deferral.backbone sets the classifier alone too, and so cannot be swept.",
        )
        for path in self.tune:
            require(
                path in settings and path.startswith(CAN_BE_TUNED),
                f"tune names {path}, but only settings under {', '.join(CAN_BE_TUNED)} can be tuned.",
            )
        for _, variant in self.variants("routing."):
            require_costs_apply(variant.routing, self.pipeline)
        study = self.replace(
            method={name: look_up(self.method, name, "method") for name in self.methods},
            predictor={name: look_up(self.predictor, name, "predictor") for name in self.predictors_in_use},
            expert={name: self.expert[name] for name in self.experts if name in self.expert},
        )
        changes = shrunk(flatten(study.replace(sweep={}))) if self.small else {}
        not_swept = {*changes, *self.tune} if self.small else set()
        in_use = flatten(study).keys() - not_swept
        study = override(study, changes)
        sweep = {path: values for path, values in self.sweep.items() if path in in_use}
        return study.replace(sweep=sweep, tune=tuple(path for path in self.tune if path in sweep))

    def resolved(self) -> dict[str, Any]:
        """Every setting by its path, with all the values of those that are swept."""
        return {"study": self.name, **flatten(self.replace(sweep={}, unnamed={})), **self.sweep}

    def variants(self, *prefixes: str) -> Iterator[tuple[Row, Self]]:
        """Every combination of the swept settings under these prefixes."""
        return variants(
            self, {path: values for path, values in self.sweep.items() if path.startswith(prefixes)}
        )

    def expert_variants(self) -> dict[str, ExpertVariant]:
        """Each of the `experts` under each combination of their swept settings, by `expert_label`."""
        return {
            expert_label(name, values): ExpertVariant(name, values, variant.expert.get(name))
            for name in self.experts
            for values, variant in self.variants(f"expert.{name}.")
        }


def expert_label(name: str, row: Row) -> str:
    """The expert's name, followed by any of their swept settings that the row has."""
    return " ".join([name, *(f"{path}={value}" for path, value in row.items() if path.startswith("expert."))])


def shrunk(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The changes by path for the small mode: the same stages, with next to no work and no downloads."""
    changes: dict[str, Any] = {"most_cases": 500}
    sizes = ["panel_size"] * (settings.get("protocol") == "panel")
    for path, value in settings.items():
        if path in ("seeds", "experts"):
            changes[path] = value[:1]
        elif path in ("labels_per_class", "context_per_class", *sizes) and isinstance(value, tuple):
            changes[path] = (2,)
        elif path.endswith(_NETWORKS) and value not in ("", PIXELS):
            changes[path] = "wrn-10-1"
        elif isinstance(value, int) and path.endswith(tuple(_AT_MOST)):  # a user's may be of another type
            changes[path] = min(value, *(most for ending, most in _AT_MOST.items() if path.endswith(ending)))
    return changes
