"""Times head training beside PyTorch, on the CPU, with the three sides taking turns in one process."""

import csv
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import torch
from absl import app, flags
from tabulate import tabulate

from benchmarks.fixmatch_sweep import FixMatchSweep
from benchmarks.softmax_sweep import SoftmaxSweep
from benchmarks.work import RUNS, Work

REPEATS = flags.DEFINE_integer("repeats", 5, "Timed turns for each side.", lower_bound=1)
OUT = flags.DEFINE_string("out", "build/throughput.csv", "Where the table is saved.")


def seconds(side: Callable[[int], object], steps: int) -> float:
    start = time.perf_counter()
    side(steps)
    return time.perf_counter() - start


def measure(work: Work, repeats: int) -> dict[str, object]:
    work.check()
    sides = {"ours": work.ours, "loop": work.one_at_a_time, "stacked": work.stacked}
    first_call = seconds(work.ours, work.steps)
    work.one_at_a_time(10), work.stacked(10)  # PyTorch warms up too
    turns = [{name: seconds(side, work.steps) for name, side in sides.items()} for _ in range(repeats)]
    median = {name: statistics.median(turn[name] for turn in turns) for name in sides}
    row: dict[str, object] = {"work": work.name}
    row |= {f"{name}_steps_per_s": round(RUNS * work.steps / median[name]) for name in sides}
    for name in ("loop", "stacked"):
        ratios = [turn[name] / turn["ours"] for turn in turns]
        row[f"vs_{name}"] = round(statistics.median(ratios), 2)
        row[f"vs_{name}_range"] = f"{min(ratios):.1f} to {max(ratios):.1f}"
    return row | {"compile_s": round(first_call - median["ours"], 1)}


def main(argv: Sequence[str]) -> None:
    jax.config.update("jax_platforms", "cpu")  # where the PyTorch side runs
    torch.manual_seed(0)
    rows = [measure(sweep().work(), REPEATS.value) for sweep in (SoftmaxSweep, FixMatchSweep)]
    print(
        f"jax {jax.__version__}, torch {torch.__version__}, {torch.get_num_threads()} threads, "
        f"{RUNS} runs a sweep. Steps are summed over runs."
    )
    print(tabulate(rows, "keys"))
    Path(OUT.value).parent.mkdir(parents=True, exist_ok=True)
    with Path(OUT.value).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    app.run(main)
