"""The runs of the population study."""

import itertools
from collections.abc import Iterator

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.people import deal_people
from l2d_jax.datasets.registry import REAL
from l2d_jax.studies.plan import (
    PlannedEmbedding,
    PlannedProblem,
    PlannedRun,
    plan_embeddings,
    plan_method,
    plan_predictor,
)
from l2d_jax.studies.population.settings import SHIFTS, PopulationStudy
from l2d_jax.studies.study import Row


def plan_population(study: PopulationStudy, data: Dataset) -> list[PlannedRun]:
    runs = []
    for embedding in plan_embeddings(study):
        for_each_pool, with_contexts = [], []
        with_answers: list[PlannedProblem] = []
        sizes = [{"panel_size": size} for size in study.panel_size] if study.is_panel else [{}]
        kinds = study.expert_variants().values()
        for kind, size, per_class in itertools.product(kinds, sizes, study.context_per_class):
            # The columns that name a row of results.csv.
            row: Row = {"experts": kind.name, **size, "shift": None, "context_per_class": per_class}
            row |= embedding.row | kind.values | {"query_share": None}
            for_each_pool += [PlannedProblem(embedding, row | {"shift": shift}) for shift in SHIFTS]
            with_contexts.append(PlannedProblem(embedding, row))
            for share in study.query_share:
                with_answers += _with_answers(study, data, embedding, row | {"query_share": share})
        for name, method in study.method.items():
            if study.is_panel or (method.adapts and method.reads_answers):
                problems = with_answers
            else:  # one that cannot adapt trains anew on each pool's contexts: all that is known of them
                problems = with_contexts if method.adapts else for_each_pool
            runs += plan_method(embedding.study, name, problems)
    return runs


def _with_answers(
    study: PopulationStudy, data: Dataset, embedding: PlannedEmbedding, row: Row
) -> Iterator[PlannedProblem]:
    """Where the training experts' answers have gaps, a `query_predictor` fills in each one's."""
    name, experts, has_gaps = study.query_predictor, study.specialists.training, row["query_share"] < 1
    if study.is_panel:
        experts, has_gaps = row["panel_size"], has_gaps or row["experts"] == REAL
    elif study.predictor and row["experts"] == REAL:
        answered = deal_people(data, study.people, embedding.seed).training.answered
        experts, has_gaps = len(answered), has_gaps or not answered[:, : data.rows("test").start].all()
    if not (study.predictor and has_gaps):
        yield PlannedProblem(embedding, row)
        return
    filled_by, each = {"query_predictor": name}, [{"expert": expert} for expert in range(experts)]
    for values, fits, tuned in plan_predictor(embedding.study, name, row | filled_by, each):
        yield PlannedProblem(embedding, row, fits, filled_by | values, tuned)
