"""Times whole `l2d` commands on made-up logs: python -m benchmarks.commands"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

CLASSES = 10


def write_log(folder: Path, cases: int, reviewers: int, answers: int) -> None:
    """Simulated reviewers whose skill differs by class, with so many answers to each case."""
    random = np.random.default_rng(0)
    ids, labels = (
        pd.Index([f"c{case}" for case in range(cases)], name="case"),
        random.integers(CLASSES, size=cases),
    )
    logits = 2.5 * (random.standard_normal((cases, CLASSES)) + 2.5 * np.eye(CLASSES)[labels])
    case = np.repeat(range(cases), answers)
    expert = (random.integers(reviewers, size=(cases, 1)) + np.arange(answers)).ravel() % reviewers
    skill = special.expit(random.normal(2, 0.7, (reviewers, 1)) + random.normal(0, 0.7, (reviewers, CLASSES)))
    right = random.random(len(case)) < skill[expert, labels[case]]
    answer = np.where(right, labels[case], (labels[case] + 1) % CLASSES)
    folder.mkdir()
    pd.DataFrame({"label": labels}, ids).to_csv(folder / "cases.csv")
    pd.DataFrame(special.softmax(logits, axis=1), ids).to_csv(
        folder / "probabilities.csv", float_format="%.6g"
    )
    pd.DataFrame({"expert": expert, "answer": answer}, ids[case]).to_csv(folder / "reviews.csv")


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
            write_log(folder := Path(name, str(reviewers)), cases, reviewers, answers)
            timed(f"fit {cases * answers:,} reviews by {reviewers:,} reviewers", folder, *fit)
        rota = pd.DataFrame({"expert": range(50), "capacity": 300, "cost": np.linspace(0, 0.05, 50)})
        rota.to_csv(folder / "rota.csv", index=False)
        route = "route", "--model=model", probabilities, "--rota=rota.csv", "--out=routes.csv"
        timed("route 100,000 cases to 50 reviewers under a rota", folder, *route)
        pd.read_csv(folder / "probabilities.csv", nrows=1000).to_csv(folder / "today.csv", index=False)
        today = "route", "--model=model", "--probabilities=today.csv", "--out=routes.csv"
        timed("route 1,000 cases to 50 reviewers", folder, *today, again=5)
        timed("--help", folder, "--help", again=5)


if __name__ == "__main__":
    main()
