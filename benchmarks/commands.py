"""Times whole `l2d` commands on made-up logs: python -m benchmarks.commands"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.simulated import simulate


def timed(work: str, folder: Path, *arguments: str, again: int = 0) -> None:
    """With nothing compiled beforehand, and then so many times with what that left in the cache."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(1 + again):
            start, environment = time.perf_counter(), os.environ | {"L2D_CACHE_DIR": cache}
            command = [sys.executable, "-m", "l2d_jax", *arguments]
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{work} failed.")
            seconds.append(time.perf_counter() - start)
    later = f", then a median of {np.median(seconds[1:]):.2f} s" if again else ""
    print(f"{work}: {seconds[0]:.2f} s{later}, {usage.ru_maxrss / 1e6:.1f} GB", flush=True)


def main() -> None:
    probabilities = "--probabilities=probabilities.csv"
    fit = "fit", "--cases=cases.csv", "--reviews=reviews.csv", probabilities, "--model=model"
    with tempfile.TemporaryDirectory() as name:
        for cases, reviewers, answers in ((10_000, 2_500, 50), (100_000, 25_000, 50), (100_000, 50, 1)):
            simulate(cases, reviewers, answers).write(folder := Path(name, str(reviewers)))
            timed(f"fit {cases * answers:,} reviews by {reviewers:,} reviewers", folder, *fit)
        rota = pd.DataFrame({"expert": range(50), "capacity": 300, "cost": np.linspace(0, 0.05, 50)})
        rota.to_csv(folder / "rota.csv", index=False)
        for command in "route", "decide":
            for work, flags in {"": [], " under a rota": ["--rota=rota.csv"]}.items():
                arguments = command, "--model=model", probabilities, *flags, "--out=out.csv"
                timed(f"{command} 100,000 cases with 50 reviewers{work}", folder, *arguments)
        timed("the same with an answer to each", folder, *arguments, "--reviews=reviews.csv")
        pd.read_csv(folder / "probabilities.csv", nrows=1000).to_csv(folder / "today.csv", index=False)
        today = "route", "--model=model", "--probabilities=today.csv", "--out=routes.csv"
        timed("route 1,000 cases to 50 reviewers", folder, *today, again=5)
        timed("--help", folder, "--help", again=5)


if __name__ == "__main__":
    main()
