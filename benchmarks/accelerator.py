"""Checks and times l2d_jax on an accelerator, with no network: python -m benchmarks.accelerator

First, all that is not timed runs side by side, and the benchmark compiles. Then the timed parts run alone.
"""

import csv
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from absl import app, flags, logging

from benchmarks import commands_on_device
from benchmarks.commands_on_device import EXAMPLES, Commands
from benchmarks.study import time_study
from benchmarks.throughput import WORKS


def _define_flags() -> None:
    flags.DEFINE_string("out", "build/accelerator.md", "Where the tables are saved.")
    flags.DEFINE_string("data_dir", None, "A folder with bloodmnist.npz. Without it, digits are trained on.")
    flags.DEFINE_string("log", str(EXAMPLES), "A folder with cases.csv, reviews.csv and the probabilities.")
    flags.DEFINE_string("probabilities", "probabilities.csv", "Their file in that folder.")
    flags.DEFINE_bool("small", False, "Next to no work, to try the check on a CPU. Its figures mean nothing.")


def _benchmark(commands: Commands, name: str, works: Sequence[str], repeats: int) -> Path:
    """All calls share the compilers' caches, so that a later one has little to compile."""
    caches = {
        "JAX_COMPILATION_CACHE_DIR": str(commands.scratch / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(commands.scratch / "torch"),
        "TORCHINDUCTOR_COMPILE_THREADS": "2",
    }
    chosen = [f"--work={work}" for work in works] + ["--nocompile"] * commands.small
    return commands.run(name, caches, "benchmarks.throughput", *chosen, f"--repeats={repeats}", "--out=t.csv")


def _throughput(commands: Commands, works: Sequence[str]) -> pd.DataFrame:
    def ratio(row: dict[str, str], column: str) -> str:
        return row[column] and f"{row[column]}x ({row[column + '_low']} to {row[column + '_high']})"

    with (_benchmark(commands, "benchmark", works, 3) / "t.csv").open() as file:
        rows = [
            {
                "work": f"`{row['work']}`",
                "l2d_jax": f"{float(row['ours']):,.0f} {row['unit']}",
                "over one at a time": ratio(row, "vs_loop"),
                "over PyTorch at its best": ratio(row, "vs_best"),
                "its best": row["best"] + (row["fallback"] and f" ({row['fallback']})"),
                "setting": row["setting"],
            }
            for row in csv.DictReader(file)
        ]
    return pd.DataFrame(rows)


def main(argv: Sequence[str]) -> None:
    given, failed = flags.FLAGS, []
    logging.set_verbosity(logging.WARNING)
    out, works = Path(given.out), list(WORKS)[: 1 if given.small else None]
    data_dir = Path(given.data_dir).resolve() if given.data_dir else None
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # many processes share the device
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text("")

    def record(title: str, table: Callable[[], pd.DataFrame]) -> None:
        """At once, so that a failure or a time limit loses nothing that came before."""
        try:
            text = table().to_markdown(index=False, floatfmt=".3g")
        except RuntimeError as error:
            failed.append(title)
            text = f"```\n{error}\n```"
        print(section := f"## {title}\n\n{text}\n", flush=True)
        with out.open("a") as file:
            file.write(f"{section}\n")

    with tempfile.TemporaryDirectory() as scratch:
        commands, log = Commands(Path(scratch), given.small), Path(given.log).resolve()
        with ThreadPoolExecutor(2 + len(works)) as pool:
            for work in works:  # a failure here shows again when the work is timed
                pool.submit(_benchmark, commands, f"compile_{work}", [work], 1)
            agreement = pool.submit(commands_on_device.agreement, commands, log, given.probabilities)
            resumption = pool.submit(commands_on_device.resumption, commands)
            record("Largest differences from the CPU", agreement.result)
            record("A resume", resumption.result)
        record("Beside PyTorch", lambda: _throughput(commands, works))
        record("A whole study", lambda: pd.DataFrame([time_study(commands)]))
        record("A training", lambda: commands_on_device.training(commands, data_dir))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    _define_flags()
    app.run(main)
