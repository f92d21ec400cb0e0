"""Times the sides of one work in turns, so that a machine's changing speed falls on all alike."""

import ctypes
import functools
import gc
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import jax
import jax.numpy as jnp
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.graphs import WARM_UP, CaptureError, Graphs
from benchmarks.work import Setting, Work

PYTHON_STEPS = 80  # the longest turn of a side that has nothing to set up
GRAPHED = " + CUDA graph"


def seconds(side: Callable[[], object], setting: Setting, graphs: Graphs | None = None) -> float:
    def clock() -> float:
        """It stands still during a capture."""
        return time.perf_counter() - (graphs.seconds if graphs else 0)

    start = clock()
    jax.block_until_ready(side())
    if setting.device == "cuda":
        torch.cuda.synchronize()
    return clock() - start


def added_megabytes(side: Callable[[], object]) -> int | None:
    """The most resident memory that a call adds to the process. Only Linux with glibc can tell."""

    def kilobytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or memory that was freed earlier would serve for nothing
        Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    except OSError:
        return None
    before = kilobytes("VmRSS")
    side()
    return round((kilobytes("VmHWM") - before) / 1024)


def added_device_megabytes(ours: Callable[[], object], theirs: Callable[[], object]) -> list[int]:
    """The same on a GPU. JAX cannot restart its high-water mark, so its use is sampled."""
    stats = jax.devices()[0].memory_stats
    samples = [stats()["bytes_in_use"]]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(ours)
        while wait([running], timeout=0.001).not_done:
            samples.append(stats()["bytes_in_use"])
        running.result()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    theirs()
    return [
        round(peak / 2**20)
        for peak in (max(samples) - samples[0], torch.cuda.max_memory_allocated() - before)
    ]


def _matrix_products(setting: Setting) -> tuple[list[Callable[[], object]], int]:
    """A few large products in each library, and the operations in them."""
    size, count = (1024, 6) if setting.device == "cpu" else (8192, 20)
    ours = jax.random.normal(jax.random.key(0), (size, size), setting.precision)
    theirs = torch.randn(size, size, device=setting.device, dtype=getattr(torch, setting.precision))
    sides = [
        lambda: [jnp.dot(ours, ours) for _ in range(count)],
        lambda: [theirs @ theirs for _ in range(count)],
    ]
    return sides, count * 2 * size**3


def _operations_a_step(work: Work) -> int:
    """In matrix products and convolutions, as PyTorch's side does them."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        work.theirs(work.forward, 1)
    return counter.get_total_flops()


def _steps_a_turn(work: Work, side: str) -> int:
    if side == "loop":
        return work.loop_steps
    steps = work.steps if work.setting.device == "cpu" else work.gpu_steps
    return steps if side == "ours" or side.endswith(GRAPHED) else min(steps, PYTHON_STEPS)


def _in_graphs(work: Work, forwards: dict[str, Callable], graphs: Graphs) -> tuple[dict[str, Callable], str]:
    """The sides whose replays give the results of their ordinary steps, and why any other is left out."""

    def result(of: Work, forward: Callable) -> torch.Tensor:
        torch.manual_seed(0)
        leaves = jax.tree.leaves(of.theirs(forward, 3 * WARM_UP))
        return torch.cat([leaf.detach().float().flatten() for leaf in leaves])

    runners, failures, graphed = {}, [], work.under(graphs)
    for name, forward in forwards.items():
        expected = result(work, forward)
        try:
            if not (result(graphed, forward) - expected).norm() <= 0.02 * expected.norm():
                raise CaptureError("its replays give other results")
            runners[name + GRAPHED] = functools.partial(graphed.theirs, forward)
        except CaptureError as error:
            failures.append(f"{name} ran without a CUDA graph: {error}")
    return runners, "; ".join(failures)


def measure(kind: type[Work], setting: Setting, repeats: int, compiling: bool) -> dict[str, object]:
    """One row of the table."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # so that float32 means float32 on a GPU, as "highest" does
    float32 = "highest" if setting.device == "cuda" else None
    with jax.default_matmul_precision("BF16_BF16_F32" if setting.precision == "bfloat16" else float32):
        return compare(kind(setting), repeats, compiling, Graphs() if setting.device == "cuda" else None)


def compare(work: Work, repeats: int, compiling: bool, graphs: Graphs | None) -> dict[str, object]:
    setting, forwards = work.setting, {"eager": work.forward}
    if compiling:
        forwards["compiled"] = torch.compile(work.forward, dynamic=False, options=work.compile_options)
    runners = {"ours": work.ours} | {
        name: functools.partial(work.theirs, forward) for name, forward in forwards.items()
    }
    runners |= {"loop": work.looped} if work.loop_steps else {}
    steps = {name: _steps_a_turn(work, name) for name in runners}

    # Our program depends on the number of steps, and PyTorch's does not.
    first_steps = dict.fromkeys(runners, 1) | {"ours": steps["ours"]}
    first = {name: seconds(functools.partial(runners[name], first_steps[name]), setting) for name in runners}
    for forward in forwards.values():
        with setting.autocast():
            work.check(forward)
    graphed, fallback = _in_graphs(work, forwards, graphs) if graphs else ({}, "")
    steps |= {name: _steps_a_turn(work, name) for name in graphed}
    sides = {name: functools.partial(runner, steps[name]) for name, runner in (runners | graphed).items()}
    products, operations = _matrix_products(setting)
    jax.block_until_ready([side() for side in products])
    gc.collect()
    gc.freeze()  # or a search of all that the compilers left would fall into someone's turn
    turns, machine = [], []
    for _ in range(repeats):
        turns.append({name: steps[name] / seconds(side, setting, graphs) for name, side in sides.items()})
        machine.append(operations / min(seconds(side, setting) for side in products))

    rate = {name: statistics.median(turn[name] for turn in turns) for name in sides}
    best = max([*forwards, *graphed], key=rate.__getitem__)
    row: dict[str, object] = {"work": work.name}
    for column, name in (("vs_loop", "loop"), ("vs_best", best)):
        row |= _summary(column, [turn["ours"] / turn[name] for turn in turns if name in turn], 2)
    row |= {"best": best, "fallback": fallback, "unit": f"{work.unit}/s"}
    row |= _summary("ours", [work.units_a_step * turn["ours"] for turn in turns], 1)
    for name in ("loop", "eager", "compiled", f"eager{GRAPHED}", f"compiled{GRAPHED}"):
        row[name] = round(work.units_a_step * rate[name], 1) if name in rate else None
    for column, name in (("compile_s", "ours"), ("torch_compile_s", "compiled")):
        row[column] = round(first[name] - first_steps[name] / rate[name], 1) if name in rate else None
    pair = sides["ours"], sides[best]
    row["peak_mb"], row["torch_peak_mb"] = (
        map(added_megabytes, pair) if setting.device == "cpu" else added_device_megabytes(*pair)
    )
    row["matmul_gflops"] = round(statistics.median(machine) / 1e9)
    row["matmul_share"] = round(_operations_a_step(work) * rate["ours"] / statistics.median(machine), 2)
    return row


def _summary(column: str, values: list[float], digits: int) -> dict[str, float | None]:
    kinds = {column: statistics.median, f"{column}_low": min, f"{column}_high": max}
    return {name: round(kind(values), digits) if values else None for name, kind in kinds.items()}
