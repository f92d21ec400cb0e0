"""How often `--target_error` makes a promise, and breaks it: python -m benchmarks.promises

Each simulated log has its own reviewers, fit and target. The error that a promised setting really has is
measured on many further cases of the same kind.
"""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd

import l2d_jax
from benchmarks.simulated import simulate

LOGS, TRAINING, TEST, FUTURE = 200, 500, 1000, 20_000


def trial(seed: int) -> Iterator[dict]:
    log, target = simulate(TRAINING + TEST + FUTURE, 4, 4, seed), np.linspace(0.04, 0.16, LOGS)[seed]

    def part(start: int, count: int) -> dict[str, pd.DataFrame]:
        ids = log.cases["case"][start : start + count]
        return {name: table[table["case"].isin(ids)] for name, table in log._asdict().items()}

    model = l2d_jax.fit(**part(0, TRAINING))
    evaluation = l2d_jax.evaluate(model, **part(TRAINING, TEST), target_error=target)
    future = part(TRAINING + TEST, FUTURE)
    answers, labels = future["reviews"].astype(str), future["cases"]["label"].astype(str).to_numpy()

    def error(command: str, setting: dict[str, float]) -> float:
        flags = setting | {"probabilities": future["probabilities"]}
        if command == "route":
            routes = l2d_jax.route(model, **flags).merge(answers, how="left")
            return (routes["answer"].fillna(routes["prediction"]) != labels).mean()
        shown = answers[:0]
        while (decisions := l2d_jax.decide(model, reviews=shown, **flags))["expert"].notna().any():
            shown = pd.concat([shown, decisions[["case", "expert"]].merge(answers)])
        return (decisions["decision"] != labels).mean()

    for command, curve in evaluation["cost_curve"].items():
        point = evaluation["promise"][command]
        real = error(command, (point or curve[0])["setting"])
        least = min(real, error(command, curve[0]["setting"])) if point and real > target - 0.02 else real
        yield {
            "command": command,
            "made": point is not None,
            "broken": point is not None and real > target,
            "within reach by 2 points": least <= target - 0.02,
            "of those, made": least <= target - 0.02 and point is not None,
        }


def main() -> None:
    logging.disable(logging.WARNING)
    rows = pd.DataFrame([row for seed in range(LOGS) for row in trial(seed)])
    print(f"Of {LOGS} logs:\n{rows.groupby('command').sum().to_markdown()}")


if __name__ == "__main__":
    main()
