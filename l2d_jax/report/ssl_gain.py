"""The first paper's main claim: what Embedding-SSL gains over the supervised predictors."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from l2d_jax.report import published, rivals
from l2d_jax.report.content import Table

SEMI_SUPERVISED = ("embedding_fixmatch", "embedding_comatch")
_BASELINES = {"SVM": ("embedding_svm",), "NN": ("embedding_nn",), "both": ("embedding_svm", "embedding_nn")}
# The paper's claims are for the label budgets below these.
_FOR_PREDICTORS, _FOR_TEAMS = 50, {"softmax": 20, "compare_confidence": 20, "triage": np.inf}
_NOTE = (
    "Relative, in percent: the mean of Embedding-FixMatch and -CoMatch over that of the baseline, with hard "
    "answers, averaged over the budgets. Intervals cover the luck of the seeds and of the test cases."
)


def gain_table(rows: pd.DataFrame, comparable: bool) -> Iterator[Table]:
    """`rows` are as the limited study's report names them. A swept predictor or method matches no name."""
    body = []
    for expert, runs in rows[rows["artificial"] == "hard"].groupby("expert_name", sort=False):
        few = runs[runs["budget"] < _FOR_PREDICTORS]
        scores = [("F0.5", "f05", few), ("the predictor's accuracy", "expertise_accuracy", few)]
        for method, below in _FOR_TEAMS.items():
            of_team = runs[(runs["method_name"] == method) & (runs["budget"] < below)]
            scores.append((f"team with {method}", "system_accuracy", of_team))
        for label, score, kept in scores:
            cells = [
                _gain(kept, score, baseline) if score in kept else "" for baseline in _BASELINES.values()
            ]
            if not any(cells):
                continue
            budgets = sorted(kept["budget"].unique())
            body.append([expert, label, ", ".join(map(str, budgets)), *cells])
            if comparable and score == "f05" and (kept["target"] == "strength").all():
                body += _published(kept["expert"].iloc[0], budgets)
    if body:
        header = ["expert", "gain in", "labels a class", *(f"over {name}" for name in _BASELINES)]
        yield Table("Gain of Embedding-SSL", _NOTE, header, body, 3)


def _gain(runs: pd.DataFrame, score: str, baseline: Sequence[str]) -> str:
    gains = []
    for _, alike in runs.groupby("budget"):
        ours, theirs = (
            _mean([rivals.by_seed(alike[alike["predictor_name"] == name], score) for name in names])
            for names in (SEMI_SUPERVISED, baseline)
        )
        gains.append((ours - theirs).div(theirs.mean(axis=1), axis=0))
    if not gains or (gain := _mean(gains).dropna()).empty:
        return ""
    return rivals.judged(rivals.estimate(gain), digits=2)


def _mean(scores: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return functools.reduce(pd.DataFrame.add, scores) / len(scores)


def _published(expert: str, budgets: Sequence[int]) -> list[list[str]]:
    if (expert, SEMI_SUPERVISED[0]) not in published.TABLE_1 or not {*budgets} <= {
        *published.LABELS_PER_CLASS
    }:
        return []

    def mean(names: Sequence[str]) -> np.ndarray:
        figures = np.mean([published.TABLE_1[expert, name] for name in names], axis=0)
        return figures[np.isin(published.LABELS_PER_CLASS, budgets)]

    gains = (np.mean(mean(SEMI_SUPERVISED) / mean(baseline)) - 1 for baseline in _BASELINES.values())
    return [["", "published", "", *(f"{100 * gain:+.2f}" for gain in gains)]]
