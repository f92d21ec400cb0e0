"""PyTorch's side under graphs, on a CPU. A recording of its operations stands in for a capture."""

import contextlib

import jax
import pytest


@pytest.fixture(scope="module")
def recording():
    import torch  # here, since importing PyTorch takes seconds
    from torch.utils._python_dispatch import TorchDispatchMode

    from benchmarks.graphs import Graphs

    aten = torch.ops.aten

    class Recorder(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.calls = []

        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            if operation in (aten._local_scalar_dense.default, aten.nonzero.default):
                raise RuntimeError(f"{operation} would wait for the device")
            self.calls.append((operation, arguments, options or {}, operation(*arguments, **options or {})))
            return self.calls[-1][-1]

    class Recording(Graphs):
        """As a CUDA graph does, it runs no Python again, and writes to the same tensors each time."""

        aside, wait, replays = staticmethod(contextlib.nullcontext), staticmethod(lambda: None), 0

        def capture(self, function):
            with Recorder() as recorder:
                output = function()
            is_first = True

            def replay():
                nonlocal is_first
                self.replays += 1
                if is_first:  # unlike a capture, the recording has run the operations
                    is_first = False
                    return
                with torch.no_grad(), torch.autocast("cpu", enabled=False):
                    for operation, arguments, options, held in recorder.calls:
                        if not operation.is_view and operation.namespace == "aten":
                            anew = operation(*arguments, **options)
                            for old, new in zip(*map(jax.tree.leaves, (held, anew)), strict=True):
                                old.data.copy_(new)

            return replay, output

    return Recording


def _work(name):
    from benchmarks.throughput import WORKS, Setting

    return WORKS[name](Setting())


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "softmax_sweep",
        "fixmatch_sweep",
        "comatch_sweep",
        "ifd",
        "pop_qc",
        "resnet18",
        "dinov2",
        "wide_resnet",
    ],
)
def test_replayed_steps_give_the_results_of_ordinary_ones(recording, name):
    import torch

    work, graphs, results = _work(name), recording(), []
    if work.unit == "images":
        work.units_a_step = 2
    for side in (work, work.under(graphs)):
        torch.manual_seed(0)
        results.append(jax.tree.leaves(side.theirs(work.forward, 6)))
    assert graphs.replays == 3
    # A graph's learning rate is rounded to float32, and Adam magnifies that where a gradient is nearly 0.
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, "waits", "stands still"])
def test_a_graph_is_timed_only_if_it_is_captured_and_gives_the_same_results(recording, fault, monkeypatch):
    from benchmarks import timing
    from benchmarks.table import text_table

    work, graphs = _work("softmax_sweep"), recording()
    work.steps, work.loop_steps, forward = 6, 0, work.forward
    monkeypatch.setattr(timing, "_matrix_products", lambda setting: ([lambda: None], 10**9))
    if fault == "waits":
        work.forward = lambda params, rows: forward(params, rows[: 512 + 0 * rows[0].item()])
    elif fault:
        graphs.capture = lambda function: (lambda: None, None)
    row = timing.compare(work, repeats=1, compiling=False, graphs=graphs)
    if fault:
        assert (row["best"], row["eager + CUDA graph"]) == ("eager", None)
        reason = "aten._local_scalar_dense" if fault == "waits" else "its replays give other results"
        assert text_table([row]).startswith(f"softmax_sweep: eager ran without a CUDA graph: {reason}")
    else:
        assert not row["fallback"]
        assert row[row["best"]] == max(row["eager"], row["eager + CUDA graph"])


def test_a_capture_is_no_part_of_a_turn(recording, monkeypatch):
    from benchmarks import timing
    from benchmarks.work import Setting

    now, graphs = [0.0], recording()
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def spend(seconds):
        now[0] += seconds

    graphs.capture = lambda function: (lambda: spend(1), spend(100))
    step = graphs.replayed(lambda: spend(10))
    assert timing.seconds(lambda: [step() for _ in range(5)], Setting(), graphs) == 3 * 10 + 2 * 1
