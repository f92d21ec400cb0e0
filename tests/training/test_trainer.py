import dataclasses
import json
import logging
import signal
import subprocess

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from l2d_jax.backend import platform
from l2d_jax.errors import L2DError
from l2d_jax.training import devices
from l2d_jax.training.engine import Engine
from l2d_jax.training.monitor import ProgressMonitor
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.task import Minibatches, Outcome, Run, StagedRun
from l2d_jax.training.trainer import Trainer
from tests.samples import assert_same, python
from tests.training.toy import SOURCE, TRACES, X, run, sweep


class Interrupt:
    """A monitor that stops the training after so many reports."""

    def __init__(self, reports):
        self.reports = reports

    def start(self, *_): ...

    def stop(self, stage): ...

    def report(self, *_):
        self.reports -= 1
        if self.reports < 0:
            raise KeyboardInterrupt


def interrupted(folder, runs, source=SOURCE, cores=0):
    trainer = Trainer(Engine(log_steps=10, checkpoint_seconds=0, cores=1), folder, Interrupt(2))
    with pytest.raises(KeyboardInterrupt):
        trainer.train("toy", runs, source)
    return Trainer(dataclasses.replace(trainer.engine, cores=cores), folder)


def test_it_finds_the_ridge_solution_and_carries_state():
    ridge = run(steps=2000, rate=0.01, weight_decay=0.5)
    [(params, state)] = Trainer().train("toy", [ridge], SOURCE)
    exact = np.linalg.solve(X.T @ X / len(X) + 0.5 * np.eye(3), X.T @ ridge.inputs / len(X))
    np.testing.assert_allclose(params, exact, atol=0.03)
    assert state == 2000


def test_the_average_of_weights_that_never_move_is_those_weights():
    plain, averaged = (Trainer().train("toy", [run(rate=0.0, average=a)], SOURCE)[0] for a in (0.0, 0.999))
    np.testing.assert_allclose(averaged.params, plain.params, rtol=1e-3)


def test_the_fixmatch_schedule():
    optimizer = Optimizer(steps=70, learning_rate=2.0, schedule="fixmatch")
    np.testing.assert_allclose(optimizer.rate(jnp.array([0, 40])), [2, 2 * np.cos(np.pi / 4)], rtol=1e-6)


def test_a_schedule_that_drops_three_times_and_then_stays():
    optimizer = Optimizer(learning_rate=4e-3, schedule="drops", drop_steps=30)
    np.testing.assert_allclose(
        optimizer.rate(jnp.array([29, 30, 90, 900])), [4e-3, 8e-4, 3.2e-5, 3.2e-5], 1e-5
    )


@pytest.mark.parametrize(
    "engine", [Engine(), Engine(memory_mb=0.01), Engine(stack_seeds="always"), Engine(loop="python")], ids=str
)
def test_a_run_inside_a_sweep_equals_the_same_run_alone(engine):
    together = Trainer(engine).train("toy", sweep(), SOURCE)
    assert_same(together, [Trainer().train("toy", [one], SOURCE)[0] for one in sweep()], atol=1e-5)
    assert len({tuple(result.params) for result in together}) == len(together)


class Reports(Interrupt):
    def report(self, stage, names, first, last, scalars):
        self.reports.append((first, last, *scalars["loss"]))


def test_a_prime_number_of_steps_scans_in_one_program_and_equals_single_steps():
    prime, scanned, single = (
        [run(steps=41, rate=0.01, schedule="constant", average=0.9)],
        Reports([]),
        Reports([]),
    )
    before = len(TRACES)
    trained = Trainer(Engine(log_steps=10), monitor=scanned).train("toy", prime, SOURCE)
    assert len(TRACES) == before + 1 and trained[0].state == 41
    expected = Trainer(Engine(log_steps=7, loop="python"), monitor=single).train("toy", prime, SOURCE)
    assert_same(trained, expected, atol=1e-5)
    assert [last for _, last, _ in scanned.reports] == [7, 14, 21, 28, 35, 41]
    np.testing.assert_allclose(scanned.reports, single.reports, rtol=1e-4)


@pytest.mark.parametrize(("steps", "log_steps", "tolerance"), [(41, 10, 0), (40, 8, 1e-5)])
def test_a_remainder_resumes_and_so_does_another_length_of_scan(steps, log_steps, tolerance, tmp_path):
    runs = [run(steps=steps, rate=0.01, schedule="constant", average=0.9)]
    interrupted(tmp_path, runs)
    resumed, unbroken = (
        Trainer(Engine(log_steps=log_steps), folder).train("toy", runs, SOURCE) for folder in (tmp_path, None)
    )
    assert_same(resumed, unbroken, atol=tolerance)
    assert resumed[0].state == steps


def test_other_seeds_numbers_and_a_short_last_chunk_compile_nothing_new():
    trainer = Trainer(Engine(cores=1))
    trainer.train("toy", [run(0, slope) for slope in range(3)], SOURCE)
    before = len(TRACES)
    trainer.train("toy", [run(seed, slope, 0.02) for seed in (5, 6) for slope in range(3)][:-1], SOURCE)
    assert len(TRACES) == before


@pytest.mark.parametrize(("cores", "tolerance"), [(1, 0), (2, 1e-6)])  # other cores may round otherwise
def test_an_interrupted_sweep_resumes_and_says_from_where(cores, tolerance, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("l2d_jax"), "propagate", True)
    trainer = interrupted(tmp_path, sweep(), cores=cores)
    with caplog.at_level(logging.INFO, "l2d_jax"):
        resumed = trainer.train("toy", sweep(), SOURCE)
    assert "Resuming toy: 6 of 18 runs from step 20" in caplog.text
    assert_same(resumed, Trainer(trainer.engine).train("toy", sweep(), SOURCE), atol=tolerance)
    finished = dataclasses.replace(trainer, monitor=Interrupt(0))
    assert_same(finished.train("toy", sweep(), SOURCE), resumed)


def test_a_run_that_a_resume_leaves_over_is_not_trained_by_another_program(tmp_path):
    runs, trainer = [run(0, slope, steps=23) for slope in range(3)], Trainer(Engine(cores=1), tmp_path)
    trainer.train("toy", runs[:2], SOURCE)
    before = len(TRACES)
    resumed = trainer.train("toy", runs, SOURCE)
    assert len(TRACES) == before
    assert_same(resumed, Trainer(Engine(cores=1)).train("toy", runs, SOURCE))


def test_stages_with_data_of_their_own_train_in_one_call_and_keep_their_own_checkpoints(
    tmp_path, monkeypatch
):
    sources = {f"seed_{seed}": Minibatches(X * (1 + seed / 4), 32) for seed in range(3)}
    staged = [
        StagedRun(stage, run(seed, slope, 0.03), source)
        for seed, (stage, source) in enumerate(sources.items())
        for slope in (1, 3)
    ]
    alone = [Trainer().train(stage, [one], source)[0] for stage, one, source in staged]
    advance, calls = devices.advance, []
    monkeypatch.setattr(devices, "advance", lambda *arguments: calls.append(1) or advance(*arguments))
    with jax.transfer_guard("disallow"):
        together = Trainer(Engine(stack_seeds="always", cores=1), tmp_path).train_together(staged)
    assert_same(together, alone, atol=1e-5)
    for (stage, one, source), trained in zip(staged, together, strict=True):
        assert_same(Trainer(folder=tmp_path).train(stage, [one], source), [trained])
    assert len(calls) == 1


def test_four_devices_equal_one_and_their_checkpoint_resumes_on_one(tmp_path):
    script = f"""
import jax, numpy as np, pathlib
from tests.training.test_trainer import *
assert jax.local_device_count() == 4
cases = [(sweep(), Engine()), (sweep(), Engine(stack_seeds="always")), (sweep()[:6], Engine())]
params = [[r.params for r in Trainer(engine).train("toy", runs, SOURCE)] for runs, engine in cases]
np.savez({str(tmp_path / "four")!r}, *params)
interrupted(pathlib.Path({str(tmp_path)!r}), sweep())
"""
    assert python("-c", script, devices=4).wait() == 0
    one = Trainer().train("toy", sweep(), SOURCE)
    for four in np.load(tmp_path / "four.npz").values():
        np.testing.assert_allclose(four, [result.params for result in one[: len(four)]], atol=1e-5)
    assert list((tmp_path / "toy").glob("*-000000020"))
    assert_same(Trainer(folder=tmp_path).train("toy", sweep(), SOURCE), one, atol=1e-5)


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, images):
        return nn.Conv(2, (3, 3))(nn.BatchNorm(use_running_average=False, momentum=0.5)(images)).mean()


@struct.dataclass
class ReachOne:
    optimizer: Optimizer = Optimizer(steps=40, learning_rate=0.02, momentum=0.0)

    def init(self, step):
        variables = Convolutional().init(step.key, step.batch.arrays)
        return variables["params"], {"batch_stats": variables["batch_stats"]}

    def loss(self, params, state, step):
        output, state = Convolutional().apply(
            {"params": params, **state}, step.batch.arrays, mutable="batch_stats"
        )
        return Outcome((output - 1) ** 2, state)


def test_a_network_with_batch_statistics_trains_and_resumes(tmp_path):
    source = Minibatches(np.random.default_rng(0).normal(5, 1, (256, 4, 4, 1)), 64)
    runs = [Run(str(seed), seed, ReachOne()) for seed in (0, 1)]
    trained = interrupted(tmp_path, runs, source).train("toy", runs, source)
    assert_same(trained, Trainer(Engine(log_steps=10)).train("toy", runs, source))
    for params, state in trained:
        np.testing.assert_allclose(state["batch_stats"]["BatchNorm_0"]["mean"], 5, atol=0.1)
        assert params["Conv_0"]["bias"].min() > 0.1


def test_newer_damaged_and_mismatched_checkpoints_are_refused(tmp_path):
    trainer = Trainer(folder=tmp_path)
    trainer.train("toy", [run()], SOURCE)
    with pytest.raises(L2DError, match="another network"):
        trainer.train("toy", [run(average=0.5)], SOURCE)
    [metadata] = tmp_path.glob("toy/*/_CHECKPOINT_METADATA")
    content = json.loads(metadata.read_text())
    content["custom_metadata"]["format_version"] = 99
    metadata.write_text(json.dumps(content))
    with pytest.raises(L2DError, match="format 99"):
        trainer.train("toy", [run()], SOURCE)
    metadata.write_text("{")
    with pytest.raises(L2DError, match="damaged"):
        trainer.train("toy", [run()], SOURCE)


def test_sigterm_saves_and_exits(tmp_path):
    class Terminate(Interrupt):
        def report(self, *_):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        Trainer(Engine(log_steps=10), tmp_path, Terminate(0)).train("toy", [run()], SOURCE)
    assert list(tmp_path.glob("toy/*-000000020")) and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert_same(
        *(Trainer(Engine(log_steps=10), path).train("toy", [run()], SOURCE) for path in (tmp_path, None))
    )


def test_a_full_disk_leaves_the_last_checkpoint_usable(tmp_path):
    trainer = interrupted(tmp_path, [run()])
    before = sorted(tmp_path.rglob("*"))
    script = f"""
import pathlib, resource
from tests.training.test_trainer import *
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
Trainer(folder=pathlib.Path({str(tmp_path)!r})).train("toy", [run()], SOURCE)
"""
    assert "Is the disk full?" in python("-B", "-c", script, stderr=subprocess.PIPE).communicate()[1]
    assert sorted(tmp_path.rglob("*")) == before
    assert_same(trainer.train("toy", [run()], SOURCE), Trainer(trainer.engine).train("toy", [run()], SOURCE))


def test_the_monitor_shows_progress_and_writes_scalars(tmp_path, capsys):
    Trainer(monitor=ProgressMonitor(tmp_path, profile=True)).train("toy", [run()], SOURCE)
    assert "toy: 100%" in capsys.readouterr().err
    [events] = tmp_path.glob("toy/events.*")
    assert all(name in events.read_bytes() for name in (b"loss/seed_0", b"norm/seed_0", b"steps_per_second"))
    assert list(tmp_path.glob("toy/plugins/profile/*/perfetto_trace.json.gz"))


def test_chunks_are_sized_from_the_devices_memory(tmp_path, monkeypatch):
    for chunks, memory in {1: 2**30, 3: 1}.items():
        monkeypatch.setattr(platform, "device_bytes", lambda memory=memory: memory)
        Trainer(Engine(cores=1), tmp_path).train(str(chunks), [run(0, slope) for slope in range(3)], SOURCE)
        assert len(list(tmp_path.glob(f"{chunks}/*"))) == chunks


def test_a_truncated_entry_of_the_compilation_cache_is_written_anew(tmp_path):
    script = f"""
import jax, pathlib
from l2d_jax.training.compilation import cache_compilations
cache_compilations(pathlib.Path({str(tmp_path)!r}))
def double(x): return 2 * x
assert jax.jit(double)(2) == 4
[entry] = pathlib.Path({str(tmp_path)!r}).glob("jit_double-*")
for kept in (100, 0):
    entry.write_bytes(entry.read_bytes()[:kept])
    jax.clear_caches()
    assert jax.jit(double)(2) == 4 and entry.stat().st_size > 100
"""
    process = python("-c", script, stderr=subprocess.PIPE)
    assert "Error" not in process.communicate()[1] and process.returncode == 0
