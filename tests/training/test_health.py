"""A run that goes wrong is named, after a resume too, and costs its neighbours nothing."""

import dataclasses
import json

import pytest
from flax import struct

from l2d_jax import notices
from l2d_jax.training.engine import Engine
from l2d_jax.training.health import DivergenceError, despite_divergence
from l2d_jax.training.trainer import Trainer
from tests.samples import assert_same
from tests.training.test_trainer import Interrupt, interrupted
from tests.training.toy import SOURCE, Regression, run

# On a quadratic of curvature 1, Nesterov's steps grow for a rate above 1.36. At 3 the weights stay finite.
EXPLODED, INFINITE = run(rate=3.0), run(rate=1e30)


def test_the_other_runs_finish_and_are_not_trained_again():
    runs, monitor = [run(), EXPLODED, INFINITE], Interrupt(100)
    trainer = Trainer(Engine(cores=1), monitor=monitor)
    with notices.collected() as warnings:
        trained = despite_divergence(lambda left: trainer.train("toy", left, SOURCE), runs)
    assert_same(trained, Trainer().train("toy", runs[:1], SOURCE), atol=1e-5)
    assert monitor.reports == 99
    assert len(warnings) == 1 and EXPLODED.name in warnings[0] and INFINITE.name in warnings[0]
    with pytest.raises(DivergenceError, match=r"diverged in 'toy seed=0 slope=1.0 rate=3.0"):
        despite_divergence(lambda left: trainer.train("toy", left, SOURCE), runs[1:])


def test_a_sweep_with_a_diverged_run_resumes_to_the_same_bits(tmp_path):
    runs = [run(), EXPLODED, INFINITE]
    resumed, unbroken = (
        despite_divergence(lambda left, trainer=trainer: trainer.train("toy", left, SOURCE), runs)
        for trainer in (interrupted(tmp_path, runs), Trainer(Engine(cores=1, log_steps=10)))
    )
    assert_same(resumed, unbroken)


def test_no_step_is_taken_once_no_loss_is_finite(tmp_path):
    for reports in (1, 0):  # one more would interrupt it
        with pytest.raises(DivergenceError):
            Trainer(Engine(cores=1, log_steps=10), tmp_path, Interrupt(reports)).train(
                "toy", [INFINITE], SOURCE
            )


@struct.dataclass
class ConfidentOnce(Regression):
    at_step: float = 0.0

    def loss(self, params, state, step):
        return (
            super().loss(params, state, step)._replace(scalars={"confident": 1.0 * (state == self.at_step)})
        )


def test_only_the_run_without_any_pseudo_label_is_named_whenever_it_resumes(tmp_path):
    runs = [
        dataclasses.replace(run(), name=name, task=ConfidentOnce(run().task.optimizer, step))
        for name, step in {"early": 3.0, "late": 35.0, "never": -1.0}.items()
    ]
    trainer = interrupted(tmp_path, runs, cores=1)
    for _ in ("from step 20", "from the end"):
        with notices.collected() as warnings:
            trainer.train("toy", runs, SOURCE)
        assert len(warnings) == 1 and "in 1 training: 'toy never'." in warnings[0]

    [metadata] = tmp_path.glob("toy/*/_CHECKPOINT_METADATA")
    content = json.loads(metadata.read_text())
    del content["custom_metadata"]["health"]  # as an earlier release wrote it
    metadata.write_text(json.dumps(content))
    with notices.collected() as warnings:
        trainer.train("toy", runs, SOURCE)
    assert not warnings
