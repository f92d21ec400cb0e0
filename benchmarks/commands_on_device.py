"""Whole `l2d` commands on the device at hand: a training, agreement with the CPU, and a resume."""

import dataclasses
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from l2d_jax.training.checkpoints import load_arrays

EXAMPLES = Path(__file__).parents[1] / "examples"
PRODUCTS = {
    "the default, which is TF32 on a recent GPU": {},
    "full float32": {"JAX_DEFAULT_MATMUL_PRECISION": "highest"},
}
KERNELS = {"the default": {}, "deterministic": {"XLA_FLAGS": "--xla_gpu_deterministic_ops=true"}}
ON_CPU = {"JAX_PLATFORMS": "cpu"}


@dataclasses.dataclass(frozen=True)
class Commands:
    """Each command runs in a new folder under `scratch`, which also gets its log."""

    scratch: Path
    small: bool

    def start(self, name: str, environment: dict[str, str], *arguments: object) -> subprocess.Popen:
        folder = self.scratch / name
        folder.mkdir(parents=True, exist_ok=True)
        # The clone comes last, for `benchmarks` alone: only an installed l2d_jax has its configs.
        roots = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(EXAMPLES.parent)]))
        environment = os.environ | {"L2D_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": roots} | environment
        with (folder / "log.txt").open("a") as log:
            command = [sys.executable, "-m", *map(str, arguments)]
            return subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    def run(self, name: str, environment: dict[str, str], *arguments: object) -> Path:
        if self.start(name, environment, *arguments).wait():
            log = (self.scratch / name / "log.txt").read_text()
            raise RuntimeError(f"{name} failed:\n{log[-3000:]}")
        return self.scratch / name

    def study(self, config: str, **settings: object) -> list[str]:
        """The arguments of `l2d run`. In a setting's name, __ stands for a dot."""
        flags = [f"--config.{path.replace('__', '.')}={value}" for path, value in settings.items()]
        return ["l2d_jax", "run", f"--config={config}", "--workdir=workdir", *flags]


def agreement(commands: Commands, log: Path, probabilities: str) -> pd.DataFrame:
    """How far a study and a fit on the device are from the same commands on the CPU."""
    study = commands.study("quickstart", seeds=0, small=commands.small)
    given = f"--probabilities={log / probabilities}", "--model=model"
    tables = f"--cases={log / 'cases.csv'}", f"--reviews={log / 'reviews.csv'}"

    def results(number: int, environment: dict[str, str]) -> pd.DataFrame:
        return pd.read_csv(commands.run(f"study_{number}", environment, *study) / "workdir/results.csv")

    def routes(number: int, environment: dict[str, str]) -> pd.DataFrame:
        commands.run(f"fit_{number}", environment, "l2d_jax", "fit", *tables, *given)
        folder = commands.run(f"fit_{number}", environment, "l2d_jax", "route", *given, "--out=routes.csv")
        return pd.read_csv(folder / "routes.csv").fillna({"expert": ""})

    environments = [ON_CPU, *PRODUCTS.values()]
    with ThreadPoolExecutor(2 * len(environments)) as pool:
        jobs = [pool.map(job, range(len(environments)), environments) for job in (results, routes)]
        (cpu_results, *device_results), (cpu_routes, *device_routes) = jobs
    rows = [
        {
            "matrix products": products,
            "team accuracy": abs(rows["system_accuracy"] - cpu_results["system_accuracy"]).max(),
            "`p_model`": abs(routed["p_model"] - cpu_routes["p_model"]).max(),
            "`p_expert`": abs(routed["p_expert"] - cpu_routes["p_expert"]).max(),
            "share of routes that differ": (routed["expert"] != cpu_routes["expert"]).mean(),
        }
        for products, rows, routed in zip(PRODUCTS, device_results, device_routes, strict=True)
    ]
    return pd.DataFrame(rows)


def resumption(commands: Commands) -> pd.DataFrame:
    """How far a network whose training was stopped and resumed ends from one that ran through."""
    study = commands.study(
        "quickstart",
        seeds=0,
        labels_per_class=4,
        predictors="complete",
        methods="confidence",
        deferral__backbone__name="wrn-10-1",
        deferral__backbone__size=16,
        deferral__batch_size=32,
        deferral__optimizer__steps=100 if commands.small else 1000,
        engine__log_steps=10,
        engine__checkpoint_seconds=0,
    )
    stage = "workdir/checkpoints/seed_0/classifier"

    def weights(name: str, environment: dict[str, str], stopped: bool) -> np.ndarray:
        if stopped:
            process = commands.start(name, environment, *study)
            while process.poll() is None and not any((commands.scratch / name / stage).glob("*[0-9]")):
                time.sleep(0.05)
            process.terminate()
            if process.wait() != 128 + signal.SIGTERM:
                raise RuntimeError(f"{name} did not save and stop: its status is {process.returncode}.")
        [checkpoint] = (commands.run(name, environment, *study) / stage).iterdir()
        return np.concatenate([array.ravel() for _, array in sorted(load_arrays(checkpoint).items())])

    with ThreadPoolExecutor(2 * len(KERNELS)) as pool:
        pairs = [
            [pool.submit(weights, f"resume_{number}_{stopped}", flags, stopped) for stopped in (False, True)]
            for number, flags in enumerate(KERNELS.values())
        ]
    differences = [abs(whole.result() - resumed.result()).max() for whole, resumed in pairs]
    return pd.DataFrame({"kernels": list(KERNELS), "largest difference in a stored number": differences})


def training(commands: Commands, data_dir: Path | None) -> pd.DataFrame:
    """WideResNet-28-4 from scratch, alone and with `softmax`: on the blood cells if at hand, or on digits."""
    data = {"data_dir": data_dir} if data_dir else {"dataset": "digits", "context_per_class": 150}
    study = commands.study(
        "population_blood_scratch",
        **data,
        specialists__specialities=4 if data_dir else 2,
        deferral__backbone__name="wrn-28-4",
        deferral__batch_size=128,
        deferral__optimizer__steps=3000,
        small=commands.small,
    )
    start = time.perf_counter()
    rows = pd.read_csv(commands.run("training", {}, *study) / "workdir/results.csv")
    columns = {"classifier_accuracy": "network alone", "expert_accuracy": "simulated specialist"}
    table = rows[["method", "shift", *columns, "system_accuracy"]].rename(
        columns=columns | {"system_accuracy": "team"}
    )
    return table.assign(seconds=round(time.perf_counter() - start))
