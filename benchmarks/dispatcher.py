"""The time of one call to a Dispatcher, and its memory over many: python -m benchmarks.dispatcher"""

import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

import l2d_jax
from benchmarks.simulated import simulate

REVIEWERS, CALLS, MANY_CALLS = 50, 2000, 100_000


def main() -> None:
    log = simulate(CALLS, REVIEWERS, 3)
    probabilities = log.probabilities.set_index("case")
    rows, features = list(probabilities.to_dict("index").values()), np.log(probabilities)
    model = l2d_jax.fit(log.cases, log.reviews, probabilities=log.probabilities)
    on_features = l2d_jax.fit(log.cases, log.reviews, features=features.reset_index())
    limits = {"budget": 0.2, "rota": pd.DataFrame({"expert": range(REVIEWERS), "capacity": MANY_CALLS})}
    costs = pd.DataFrame({"label": [0], "decision": [1], "cost": [10]})
    works = {
        "route": (model, {}, [{"probabilities": row} for row in rows]),
        "route with costs": (model, {"costs": costs}, [{"probabilities": row} for row in rows]),
        "route on features": (on_features, {}, [{"features": row} for row in features.to_numpy()]),
        "decide, no answer yet": (model, {}, [{"probabilities": row, "answers": {}} for row in rows]),
        "decide, two answers": (model, {}, [{"probabilities": row, "answers": {0: 1, 1: 2}} for row in rows]),
    }
    for work, (fitted, flags, calls) in works.items():
        dispatcher, milliseconds = l2d_jax.Dispatcher(fitted, **limits, **flags), []
        for arguments in calls:
            start = time.perf_counter()
            dispatcher(**arguments)
            milliseconds.append(1000 * (time.perf_counter() - start))
        median, slow = np.quantile(milliseconds, [0.5, 0.99])
        print(
            f"{work}: median {median:.2f} ms, 99th percentile {slow:.2f} ms, "
            f"longest {max(milliseconds):.0f} ms"
        )
    dispatcher = l2d_jax.Dispatcher(model, **limits)
    for call in range(1, MANY_CALLS + 1):
        dispatcher(rows[call % CALLS], case=call)
        if call in (1000, MANY_CALLS // 2, MANY_CALLS):
            print(f"after {call:,} calls: {_resident_megabytes():.1f} MB")


def _resident_megabytes() -> float:
    """Not the peak, which the fits have set. Only Linux can tell."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


if __name__ == "__main__":
    main()
