"""How time and memory grow with the work, and one whole published sweep: python -m benchmarks.scaling"""

import dataclasses
import functools
import statistics
from collections.abc import Callable

import numpy as np

from benchmarks.fixmatch_sweep import made_up_sweep
from benchmarks.heads import made_up_cases, simulated_panel
from benchmarks.timing import added_megabytes, seconds
from benchmarks.work import Setting
from l2d_jax.backend.allocator import keep_freed_memory
from l2d_jax.core.arrays import take
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import Training
from l2d_jax.deferral.methods.ifd import IFD
from l2d_jax.deferral.methods.surrogates import Softmax
from l2d_jax.expertise.predictors.ssl import EmbeddingFixMatch
from l2d_jax.training.engine import Engine
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer

EPOCHS, BATCH, CHUNK_MB = 5, 256, 64


@dataclasses.dataclass(frozen=True)
class Size:
    cases: int = 4000
    experts: int = 1
    runs: int = 1


def study(method, size: Size) -> Callable[[], object]:
    """Trains every run for the same number of epochs, and then scores every case with every expert."""
    random = np.random.default_rng(0)
    cases = made_up_cases(random, size.cases)
    panel, cases = simulated_panel(random, cases, size.experts, method.adapts), cases.on_device()
    training = Training(Optimizer(EPOCHS * size.cases // 250), BATCH)
    jobs = [MethodJob("benchmark", str(run), 0, method, training, cases, panel) for run in range(size.runs)]

    def work() -> None:
        for fitted in fit_methods(jobs, Trainer(Engine(memory_mb=CHUNK_MB))):
            fitted.decide(cases, take(panel.contexts, 0))

    return work


def main() -> None:
    keep_freed_memory()
    timed = functools.partial(seconds, setting=Setting())
    for method, small, field in (
        (Softmax(), Size(runs=14), "cases"),
        (IFD(), Size(experts=32), "experts"),
        (Softmax(), Size(runs=56), "runs"),
    ):
        sizes = small, dataclasses.replace(small, **{field: 10 * getattr(small, field)})
        works = [study(method, size) for size in sizes]
        _, *turns = ([timed(work) for work in works] for _ in range(4))  # the first compiles
        ratio, peaks = statistics.median(big / little for little, big in turns), map(added_megabytes, works)
        counts = " to ".join(f"{getattr(size, field):,}" for size in sizes)
        memory = " to ".join(map(str, peaks))
        print(
            f"{type(method).__name__}, {counts} {field}: {ratio:.1f} times as long, {memory} MB", flush=True
        )

    _, jobs = made_up_sweep(np.random.default_rng(0), EmbeddingFixMatch(), seeds=5)
    whole = timed(lambda: EmbeddingFixMatch.fit(jobs, Trainer()))
    print(
        f"{len(jobs)} Embedding-FixMatch runs of {jobs[0].predictor.optimizer.steps:,} steps: {whole:.0f} s"
    )


if __name__ == "__main__":
    main()
