"""Compiles every training step of the paper configs for an H100, with no GPU: make accelerator-compile"""

import functools
import importlib.util
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax
from absl import app, flags, logging
from tabulate import tabulate

from benchmarks import h100
from benchmarks.made_up import stand_ins
from benchmarks.rehearsal import Program, rehearse
from benchmarks.traffic import traffic
from l2d_jax.cli.config import load_config, to_study
from l2d_jax.errors import L2DError
from l2d_jax.training import footprint

TITLE = "Estimates for one step on an H100, from compiling alone. Nothing ran on a GPU."


def _define_flags() -> None:
    flags.DEFINE_multi_string("config", ["limited_cifar100_paper", "limited_nih"], "Repeat it for several.")
    flags.DEFINE_multi_string("stage", [], "Compiles only these, such as fine_tuning. By default all.")
    flags.DEFINE_string("seeds", "0", "As in --config.seeds.")
    flags.DEFINE_string("out", "build/estimates.md", "Where the table is saved.")


def estimate(program: Program) -> dict[str, object]:
    compiled = footprint.compiled(program.function, *program.arguments)
    (kernels, moved), memory = traffic(compiled.as_text()), compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {
        "runs together": program.runs,
        "steps a call": program.steps,
        "kernels": round(kernels / program.steps),
        "GB moved": moved / program.steps / 1e9,
        "ms to move them": 1e3 * moved / program.steps / h100.BYTES_A_SECOND,
        "scratch, GB": memory.temp_size_in_bytes / 1e9,
        "memory, GB": (held + memory.temp_size_in_bytes) / 1e9,
    }


def main(argv: Sequence[str]) -> None:
    given, rows, failed = flags.FLAGS, [], []
    logging.set_verbosity(logging.WARNING)
    if not importlib.util.find_spec("jax_cuda12_plugin"):
        sys.exit("This needs JAX's CUDA plugin, which make accelerator-compile installs under build/.")
    jax.config.update("jax_platforms", "cpu")
    out = Path(given.out)
    out.parent.mkdir(parents=True, exist_ok=True)

    def table() -> str:
        return f"{TITLE}\n\n{tabulate(rows, 'keys', 'github', floatfmt='.3g', intfmt=',')}\n"

    def record(config: str, program: Program) -> None:
        """At once, so that an interruption loses nothing that came before."""
        print(f"Compiling {program.stage} of {config}", file=sys.stderr, flush=True)
        try:
            rows.append({"config": config, "stage": program.stage} | estimate(program))
        except jax.errors.JaxRuntimeError as error:
            failed.append(f"{program.stage} of {config} did not compile: {error}")
        out.write_text(table())

    with h100.absent_h100(), stand_ins(), tempfile.TemporaryDirectory() as cache:
        try:
            for config in given.config:
                study = to_study(load_config(config), {"seeds": given.seeds, "cache_dir": cache})
                rehearse(study, functools.partial(record, config), given.stage)
        except L2DError as error:
            failed.append(str(error))
    print(table())
    if failed or not rows:
        sys.exit("\n".join(failed) or f"These configs train no stage named {' or '.join(given.stage)}.")


if __name__ == "__main__":
    _define_flags()
    app.run(main)
