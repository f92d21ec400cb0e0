"""`l2d run`."""

import os
import re

from l2d_jax.cli.commands import Flag, Values
from l2d_jax.cli.names import built_in_configs
from l2d_jax.errors import require

PURPOSE = "Runs a paper's study, prints its tables, and writes results.csv and report.html."
USAGE = f"""l2d run --config=NAME_OR_FILE [--config.field=value ...] --workdir=DIR

{PURPOSE}
Running again in the same workdir resumes, and adds any further seeds, methods
or values. Several values, as in --config.method.softmax.alpha=0.5,1, are a sweep.
"""
FLAGS = {
    "config": Flag("string", "A Python file, or the name of a built-in config."),
    "workdir": Flag("string", "The folder for checkpoints and results."),
    "show_config": Flag("bool", "Print the resolved settings, and run nothing."),
    "dry_run": Flag(
        "bool", "Print the stages, what is done already and each worker's share, and run nothing."
    ),
    "profile": Flag("bool", "Write a JAX trace of the start of each stage, under WORKDIR/tensorboard."),
    "deterministic": Flag(
        "bool", "On a GPU, use only kernels that repeat exactly, so that a resume does too."
    ),
    "worker": Flag(
        "string",
        "I/N: take part I, from 0, of the runs that N workers share in one workdir. In a Slurm array: auto, "
        "or auto/N to split the study anew.",
    ),
    "hosts": Flag("string", "Use the devices of several hosts as one: auto (Slurm, TPU), or I/N for host I."),
    "coordinator": Flag("string", "With --hosts=I/N: ADDRESS:PORT on host 0."),
}
_OVERRIDE = "--config."


def configs() -> str:
    return "\n  ".join(["Built-in configs:", *built_in_configs()])


def run(values: Values, overrides: dict[str, str]) -> None:
    require("config" in values, f"Give --config: a file, or one of {', '.join(built_in_configs())}.")
    show, is_dry = values.get("show_config"), values.get("dry_run")
    require("workdir" in values or show or is_dry, "Give --workdir: the folder for checkpoints and results.")
    part = values.get("worker", "0/1")
    worker = None if re.fullmatch(r"auto(/\d+)?", part) else _index_and_count("worker", part)
    hosts, coordinator = values.get("hosts"), values.get("coordinator")
    is_numbered = hosts not in (None, "auto")
    require(is_numbered == (coordinator is not None), "Give --hosts=I/N and --coordinator together.")
    if values.get("deterministic"):  # XLA reads its flags when JAX starts
        os.environ["XLA_FLAGS"] = (
            f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true".strip()
        )
    if hosts and not (show or is_dry):
        from l2d_jax.training.hosts import join

        host, host_count = _index_and_count("hosts", hosts) if is_numbered else (None, None)
        join(coordinator, host, host_count)

    from l2d_jax.backend.allocator import keep_freed_memory
    from l2d_jax.cli.config import load_config, to_study
    from l2d_jax.studies.runner import run_study

    if worker is None:  # only now, since it imports the studies, and hosts must join before JAX is used
        worker = _array_task(values.get("workdir"), part.partition("/")[2])
    study = to_study(load_config(values["config"]), overrides)
    if show:
        for path, value in study.checked().resolved().items():
            print(f"{path} = {','.join(map(str, value)) if isinstance(value, tuple) else value}")
    elif is_dry:
        from l2d_jax.studies.dry_run import describe_study

        print(describe_study(study, values.get("workdir"), worker[1]))
    else:
        keep_freed_memory()
        print(run_study(study, values["workdir"], worker, values.get("profile", False)).summary)


def _array_task(workdir: str | None, given: str) -> tuple[int, int]:
    """Slurm counts only the tasks of this submission, which may repeat a few of an earlier one."""
    from l2d_jax.studies.workdir.directory import Workdir

    names = [f"SLURM_ARRAY_TASK_{name}" for name in ("ID", "COUNT", "MAX")]
    require(
        all(name in os.environ for name in names),
        "--worker=auto is for a task of a Slurm array. Submit with sbatch --array, or give --worker=I/N.",
    )
    task, count, last = (int(os.environ[name]) for name in names)
    if given:
        require(last < int(given), f"--worker=auto/{given} has no part for task {last}. Parts count from 0.")
        return task, int(given)
    before = Workdir(workdir).locks.last_split() if workdir else None
    if before and last < before:
        return task, before
    split = f"is split between {before} workers" if before else "has not been split yet"
    require(
        count == last + 1,
        f"This array has {count} of the tasks 0 to {last}, and the study {split}. Submit an array that "
        "counts from 0 without gaps, or give the number of all its tasks as --worker=auto/N.",
    )
    return task, count


def _index_and_count(flag: str, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    require(
        found and int(found[1]) < int(found[2]), f"Write --{flag} as I/N with I from 0 to N - 1, not {text}."
    )
    assert found
    return int(found[1]), int(found[2])


def take_overrides(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Separates `--config.a=b` and `--config.a b`, whose names depend on the config, from the fixed flags."""
    others, overrides = [], {}
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith(_OVERRIDE):
            others.append(argument)
            continue
        path, equals, value = argument.removeprefix(_OVERRIDE).partition("=")
        overrides[path] = value if equals else next(remaining, "--")
        require(
            equals or not overrides[path].startswith("--"), f"{argument} needs a value: {argument}=VALUE."
        )
    return others, overrides
