"""The runs of the limited-expert study."""

import itertools
from collections.abc import Iterator

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.expertise.predictors.registry import COMPLETE
from l2d_jax.studies.limited.settings import LimitedStudy
from l2d_jax.studies.plan import (
    PlannedEmbedding,
    PlannedProblem,
    PlannedRun,
    plan_embeddings,
    plan_method,
    plan_predictor,
)


def plan_limited(study: LimitedStudy, data: Dataset) -> list[PlannedRun]:
    runs = []
    for embedding in plan_embeddings(study):
        problems = [
            each for name in (COMPLETE, *study.predictor) for each in _problems(study, embedding, name)
        ]
        runs += [run for method in study.methods for run in plan_method(embedding.study, method, problems)]
    return runs


def _problems(study: LimitedStudy, embedding: PlannedEmbedding, predictor: str) -> Iterator[PlannedProblem]:
    """Their rows are the columns that name a row of results.csv. One fit serves hard and soft answers."""
    is_complete, experts = predictor == COMPLETE, study.expert_variants().values()
    selections, budgets = ((None,), (None,)) if is_complete else (study.selection, study.labels_per_class)
    for selection, expert, per_class in itertools.product(selections, experts, budgets):
        row = {"expert": expert.name, "labels_per_class": per_class} | embedding.row | expert.values
        row |= {"target": study.target, "predictor": predictor, "selection": selection}
        if is_complete:
            yield PlannedProblem(embedding, row | {"artificial": None})
            continue
        for values, fits, tuned in plan_predictor(embedding.study, predictor, row):
            for kind in study.kinds_of_answers(predictor):
                yield PlannedProblem(embedding, row | values | {"artificial": kind}, fits, tuned=tuned)
