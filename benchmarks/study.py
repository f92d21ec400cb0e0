"""Times a whole study on the device at hand, with nothing compiled: python -m benchmarks.study

The study is `limited_cifar100`, on made-up features of CIFAR-100's size that cost next to nothing to encode.
"""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from absl import app, flags

from benchmarks.commands_on_device import Commands

CONFIG = "limited_cifar100"


def _define_flags() -> None:
    flags.DEFINE_string("out", "build/study.csv", "Where the row is saved.")
    flags.DEFINE_bool("small", False, "Next to no work. Its figures mean nothing.")


@contextlib.contextmanager
def gpu_samples(gpu: str) -> Iterator[list[float]]:
    """Afterwards holds the share of each period in which a kernel ran. Empty without NVIDIA's tool."""
    samples: list[float] = []
    if not shutil.which("nvidia-smi"):
        yield samples
        return
    query = "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", f"--id={gpu}", "--loop-ms=100"
    with tempfile.TemporaryFile("w+") as file:  # a pipe would fill up
        with subprocess.Popen(["nvidia-smi", *query], stdout=file) as sampler:
            try:
                yield samples
            finally:
                sampler.terminate()
        file.seek(0)
        samples += [int(line) / 100 for line in file if line.strip().isdigit()]  # or it is "[N/A]"


def time_study(commands: Commands) -> dict[str, object]:
    """From the start of the command to its end, on one GPU if there are any."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    one_gpu = {"CUDA_VISIBLE_DEVICES": gpu, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # numbered as by nvidia-smi
    _, *arguments = commands.study(CONFIG, small=commands.small)
    with gpu_samples(gpu) as samples:
        start, before = time.perf_counter(), os.times()
        folder = commands.run("whole_study", one_gpu, "benchmarks.made_up", *arguments)
        seconds, after = time.perf_counter() - start, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    devices = re.findall(r"Devices: (.*)\.", (folder / "log.txt").read_text())[0]
    used_gpu = samples and "cpu" not in devices.lower()
    return {
        "study": CONFIG,
        "devices": devices,
        "results": len(pd.read_csv(folder / "workdir/results.csv")),
        "seconds": round(seconds),
        "busy cores": round(cpu / seconds, 2),
        "GPU's busy share": f"{statistics.mean(samples):.0%}" if used_gpu else "not measured",
    }


def main(argv: Sequence[str]) -> None:
    out = Path(flags.FLAGS.out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        table = pd.DataFrame([time_study(Commands(Path(scratch), flags.FLAGS.small))])
    print(table.to_markdown(index=False))
    table.to_csv(out, index=False)


if __name__ == "__main__":
    _define_flags()
    app.run(main)
