"""How often `evaluate` breaks a promise, or advises against reviews that help: python -m benchmarks.promises

Each simulated team gets one fit, on a log with few labels. Its test logs are drawn from a pool of further
cases, so what a setting does on that whole pool is the truth.
"""

import argparse
import functools
import logging
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import l2d_jax
from benchmarks.simulated import simulate
from l2d_jax.evaluation.evaluate import replay_log
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.replay import Outcome, Replay
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.log import Log
from l2d_jax.routing.policy import Policy
from l2d_jax.team.queue import Terms

TEAMS, TRAINING, TEST, POOL, ANSWERS = 2, 1000, 1000, 4000, 2
CLASS, COMMANDS = "0", {name: POLICIES[name] for name in ("route", "decide")}
LABELS, FEES = (10, 25, 60, 150, 1000), (0.02, 0.05, 0.1, 0.2, 0.3)
ALONE = ("model", "classifier_as_given")


class Team:
    """With no budget or rota, a case fares alike in every log. So each setting runs once, on the pool."""

    def __init__(self, seed: int) -> None:
        self._log, self._random = simulate(TRAINING + POOL, 4, ANSWERS, seed), np.random.default_rng(seed)
        past, layout = self._part(np.arange(TRAINING), TRAINING // 4, "past"), l2d_jax.Layout()
        self.model = l2d_jax.fit(**past)
        cases, reviews, probabilities = self._part(TRAINING + np.arange(POOL), POOL, "pool").values()
        log = Log.read(cases, reviews, InputSources(probabilities), layout, [], self.model.classes)
        self._pool, _ = replay_log(self.model, log, Terms.read(self.model, None, None, layout), 1.0, "labels")
        self._outcomes: dict[tuple[str, float, str], Outcome] = {}

    def evaluate(self, labels: int = TEST, **flags: Any) -> dict[str, Any]:
        rows = self._random.integers(POOL, size=TEST)
        looking_up = {
            name: entry._replace(run=functools.partial(self._look_up, name, rows))
            for name, entry in COMMANDS.items()
        }
        with mock.patch.dict(POLICIES, looking_up):
            return l2d_jax.evaluate(self.model, **self._part(TRAINING + rows, labels, "test"), **flags)

    def truth(self, command: str, setting: dict[str, Any]) -> dict[str, float]:
        costs = Terms.read(self.model, None, setting.get("costs"), l2d_jax.Layout()).costs
        outcome = self._on_pool(command, setting["fee"], costs)
        error, in_class = 1 - outcome.right.mean(), self._pool.truth[:, self.model.classes.index(CLASS)]
        total = error + setting["fee"] * outcome.asked.sum() / POOL
        return {"error": error, "recall": outcome.right[in_class].mean(), "total": total}

    def _on_pool(self, command: str, fee: float, costs: np.ndarray | None) -> Outcome:
        if (key := (command, fee, str(costs))) not in self._outcomes:
            pool = self._pool if costs is None else self._pool.under(costs)
            self._outcomes[key] = COMMANDS[command].run(pool, pool.policy(fee))
        return self._outcomes[key]

    def _look_up(self, command: str, rows: np.ndarray, replay: Replay, policy: Policy) -> Outcome:
        asked, chances, right, claimed = self._on_pool(command, policy.fees[0], replay.terms.costs)
        asked = asked.reshape(POOL, ANSWERS)[rows].ravel()
        return Outcome(asked, chances.tocsr()[rows].tocoo(), right[rows] * replay.is_labelled, claimed[rows])

    def _part(self, rows: np.ndarray, labels: int, name: str) -> dict[str, pd.DataFrame]:
        """With ids that keep the order of the `rows`, of which only the first few have labels."""
        ids = np.array([f"{name}-{number:05}" for number in range(len(rows))])
        label = self._log.cases["label"].astype(str).iloc[rows].where(np.arange(len(rows)) < labels, "")
        reviews = self._log.reviews.iloc[(ANSWERS * rows[:, None] + np.arange(ANSWERS)).ravel()]
        return {
            "cases": pd.DataFrame({"case": ids, "label": label.to_numpy()}),
            "reviews": reviews.assign(case=ids.repeat(ANSWERS)),
            "probabilities": self._log.probabilities.iloc[rows].assign(case=ids),
        }


def promises(team: Team, kind: str, place: float) -> Iterator[dict[str, Any]]:
    """`place` runs from 0 to 1, and from easy targets to hard ones."""
    error = None if kind == "recall" else 0.2 - 0.14 * place
    recall = None if kind == "error" else 0.8 + 0.16 * place
    promise = team.evaluate(target_error=error, target_recall=recall and f"{CLASS}:{recall}")["promise"]
    for command in COMMANDS:
        real = promise[command] and team.truth(command, promise[command]["setting"])
        is_broken = bool(real) and (real["error"] > (error or 1) or real["recall"] < (recall or 0))
        yield {"row": f"{kind}, {command}", "logs": 1, "promises made": bool(real), "broken": is_broken}


def verdict(team: Team, labels: int, fee: float) -> dict[str, Any]:
    alone = team.truth("route", {"fee": 1.0})["total"]
    helps = min(team.truth(command, {"fee": fee})["total"] for command in COMMANDS) < alone
    policy = team.evaluate(labels, fee=fee)["advice"]["policy"]
    return {
        "row": f"{labels} labels",
        "logs where reviews help": helps,
        "advises reviews": helps and policy not in (None, *ALONE),
        "cannot tell": helps and policy is None,
        "advises against": helps and policy in ALONE,
    }


def trials(team: Team, kind: str, logs: int) -> Iterator[dict[str, Any]]:
    for number in range(logs):
        if kind == "verdict":
            yield verdict(team, LABELS[number % len(LABELS)], FEES[number // len(LABELS) % len(FEES)])
        else:
            yield from promises(team, kind, number / logs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--kinds", nargs="+", default=["recall", "verdict", "error", "both"])
    flags = parser.parse_args()
    logging.disable(logging.WARNING)
    teams = [Team(seed) for seed in range(TEAMS)]
    for kind in flags.kinds:
        rows = pd.DataFrame([row for team in teams for row in trials(team, kind, flags.logs // TEAMS)])
        print(rows.groupby("row", sort=False).sum().rename_axis("").to_markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
