"""The runs of the study of unseen experts."""

import itertools
from collections.abc import Iterator

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.people import deal_people
from l2d_jax.datasets.registry import REAL
from l2d_jax.studies import costs
from l2d_jax.studies.plan import (
    PlannedEmbedding,
    PlannedProblem,
    PlannedRun,
    PlannedTraining,
    plan_embeddings,
    plan_method,
)
from l2d_jax.studies.population.settings import SHIFTS, PopulationStudy
from l2d_jax.studies.study import Row


def plan_population(study: PopulationStudy, data: Dataset) -> list[PlannedRun]:
    runs = []
    for embedding in plan_embeddings(study):
        for_each_pool, with_contexts = [], []
        with_answers: list[PlannedProblem] = []
        for kind, per_class in itertools.product(study.expert_variants().values(), study.context_per_class):
            # The columns that name a row of results.csv.
            row: Row = {"experts": kind.name, "shift": None, "context_per_class": per_class}
            row |= embedding.row | kind.values | {"query_share": None}
            for_each_pool += [PlannedProblem(embedding, row | {"shift": shift}) for shift in SHIFTS]
            with_contexts.append(PlannedProblem(embedding, row))
            for share in study.query_share:
                with_answers += _with_answers(study, data, embedding, row | {"query_share": share})
        for name, method in study.method.items():
            # One that cannot adapt trains anew for each pool, on the contexts: all that is known of them.
            problems = (
                for_each_pool
                if not method.adapts
                else with_answers
                if method.reads_answers
                else with_contexts
            )
            runs += plan_method(embedding.study, name, problems)
    return runs


def _with_answers(
    study: PopulationStudy, data: Dataset, embedding: PlannedEmbedding, row: Row
) -> Iterator[PlannedProblem]:
    """Where the training experts' answers have gaps, a `query_predictor` fills in each one's."""
    name, experts, has_gaps = study.query_predictor, study.specialists.training, row["query_share"] < 1
    if study.predictor and row["experts"] == REAL:
        answered = deal_people(data, study.people, embedding.seed).training.answered
        experts, has_gaps = len(answered), has_gaps or not answered[:, : data.rows("test").start].all()
    if not (study.predictor and has_gaps):
        yield PlannedProblem(embedding, row)
        return
    for values, variant in embedding.study.variants(f"predictor.{name}."):
        filled_by, cost = (
            {"query_predictor": name} | values,
            costs.of_predictor(variant, variant.predictor[name]),
        )
        rows = (row | filled_by | {"expert": expert} for expert in range(experts))
        yield PlannedProblem(
            embedding, row, tuple(PlannedTraining(name, each, variant, cost) for each in rows), filled_by
        )
