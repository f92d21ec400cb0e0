"""A study as one list of runs, with all that each needs. The dry run, the workers and the runner read it."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from l2d_jax.embedding.backbone import Backbone
from l2d_jax.embedding.ridge import FOLDS
from l2d_jax.studies import costs
from l2d_jax.studies.study import Row, Study


@dataclasses.dataclass(frozen=True, eq=False)
class PlannedTraining:
    """One fit of a network, an embedding, a predictor or a method. Runs that need the same one share it."""

    kind: str  # such as "embedding", or the name of a predictor or a method
    row: Row  # the columns that name it
    study: Study  # with its swept values in place
    cost: costs.Cost

    @property
    def seed(self) -> int:
        return self.row["seed"]

    @property
    def name(self) -> str:
        """Of its checkpoint."""
        return self.study.run_name(self.row)

    @property
    def stage(self) -> str:
        """Its folder of checkpoints."""
        return self.kind if self.kind == "embedding" else f"seed_{self.seed}/{self.kind}"


@dataclasses.dataclass(frozen=True, eq=False)
class PlannedEmbedding(PlannedTraining):
    """What all the runs of a seed need. The first worker to need it trains it."""

    fine_tuning: PlannedTraining | None
    classifier: PlannedTraining | None  # the deferral methods' own network, trained without an expert

    @property
    def trainings(self) -> list[PlannedTraining]:
        """Those networks, and itself."""
        return list(filter(None, (self.fine_tuning, self.classifier, self)))


@dataclasses.dataclass(frozen=True, eq=False)
class PlannedProblem:
    """One panel of experts, with the answers that a deferral method gets.

    Attributes:
      predictors: those that make its artificial answers, one for each expert. Where they are `tuned`, there
        is one for each combination of those values too, and one more for each fold.
      unnamed: further columns. Problems that differ only in these are within one run.
    """

    embedding: PlannedEmbedding
    row: Row
    predictors: tuple[PlannedTraining, ...] = ()
    unnamed: Row = dataclasses.field(default_factory=dict)
    tuned: dict[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class PlannedCandidate(PlannedTraining):
    """One setting of a method on one problem."""

    problem: PlannedProblem


@dataclasses.dataclass(frozen=True, eq=False)
class PlannedRun:
    """The candidates among which tuning chooses. They have one record.

    Attributes:
      name: without the tuned settings, since it reports only their best values.
      row: the columns that all its rows share. A tuned setting is None here.
      scope: the settings of which it covers every value, with those values.
    """

    name: str
    row: Row
    scope: dict[str, tuple[Any, ...]]
    candidates: list[PlannedCandidate] = dataclasses.field(default_factory=list)

    @property
    def seed(self) -> int:
        return self.row["seed"]

    @property
    def trainings(self) -> list[PlannedTraining]:
        """Its predictors first, and without its embedding."""
        return [*(fit for each in self.candidates for fit in each.problem.predictors), *self.candidates]


def plan_embeddings(study: Study) -> Iterator[PlannedEmbedding]:
    tuning = study.fine_tuning

    @functools.cache
    def fine_tuning_of(seed: int) -> PlannedTraining:
        backbone = Backbone(study.encoder.name, study.encoder.size, tuning.precision)
        cost = costs.of_network(backbone, tuning.optimizer.steps, tuning.batch_size)
        return PlannedTraining("fine_tuning", {"seed": seed}, study, cost)

    for seed in study.seeds:
        row, classifier = {"seed": seed}, None
        fine_tuning = fine_tuning_of(seed if tuning.each_seed else 0) if tuning.enabled else None
        if (training := study.deferral).backbone.name:
            cost = costs.of_network(training.backbone, training.optimizer.steps, training.batch_size)
            classifier = PlannedTraining("classifier", row, study, cost)
        for values, variant in study.variants("embedding."):
            cost = costs.of_embedding(study, variant.embedding)
            yield PlannedEmbedding("embedding", row | values, variant, cost, fine_tuning, classifier)


def plan_predictor(
    study: Study, predictor: str, row: Row, experts: Sequence[Row] = ({},)
) -> Iterator[tuple[Row, tuple[PlannedTraining, ...], dict[str, tuple[Any, ...]]]]:
    """For each combination of its settings that is reported: those values, its fits, and what they tune.

    `row` names the fits, and `experts` has the further columns of each one's.
    """
    prefix, fits = f"predictor.{predictor}.", collections.defaultdict(list)
    tuned = {path: study.sweep[path] for path in study.tune if path.startswith(prefix)}
    for values, variant in study.variants(prefix):
        cost = costs.of_predictor(variant, variant.predictor[predictor])
        for expert, fold in itertools.product(experts, [None, *range(FOLDS if tuned else 0)]):
            fit = PlannedTraining(predictor, row | values | expert | {"fold": fold}, variant, cost)
            fits[tuple((values | dict.fromkeys(tuned)).items())].append(fit)
    return ((dict(values), tuple(alike), tuned) for values, alike in fits.items())


def plan_method(study: Study, method: str, problems: Sequence[PlannedProblem]) -> list[PlannedRun]:
    runs: dict[str, PlannedRun] = {}
    for values, variant in study.variants("deferral.", f"method.{method}."):
        cost = costs.of_method(variant, variant.method[method], variant.deferral)
        tuned = {path: study.sweep[path] for path in values if path in study.tune}
        for problem in problems:
            shared = problem.row | {"method": method} | values | dict.fromkeys(tuned)
            name, row = study.run_name(shared), problem.row | problem.unnamed | {"method": method} | values
            run = runs.setdefault(name, PlannedRun(name, shared, tuned | problem.tuned | study.scope()))
            # Its name has all the values, since a further one may change the answers that it trains on.
            run.candidates.append(PlannedCandidate(method, row | problem.tuned, variant, cost, problem))
    return list(runs.values())


def problems_of(runs: Iterable[PlannedRun]) -> list[PlannedProblem]:
    return list(dict.fromkeys(candidate.problem for run in runs for candidate in run.candidates))


def embeddings_of(runs: Iterable[PlannedRun]) -> list[PlannedEmbedding]:
    return list(dict.fromkeys(problem.embedding for problem in problems_of(runs)))


def trainings_of(runs: Iterable[PlannedRun]) -> list[PlannedTraining]:
    """Their predictors and candidates."""
    return list(dict.fromkeys(training for run in runs for training in run.trainings))
