"""WideResNets under CoMatch, whose loss and queue relate the cases of a batch to each other."""

import functools
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
from jaxlib import _jax

from l2d_jax.core.cases import Cases
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.expertise.predictors.plain import CoMatch
from l2d_jax.files import cache_folder
from l2d_jax.settings import override
from l2d_jax.training import hosts
from l2d_jax.training.compilation import cache_compilations
from l2d_jax.training.engine import Engine
from l2d_jax.training.trainer import Trainer
from tests.samples import patterned_images
from tests.training import toy
from tests.training.test_trainer import Interrupt

LABELS = np.arange(32) % 2
IMAGES = patterned_images(np.random.default_rng(0), LABELS, (14, 14, 3))
POOL = Pool(Cases(None, None, LABELS, images=IMAGES))
SETTINGS = {"backbone.name": "wrn-10-1", "backbone.size": 15, "labelled_batch": 8, "unlabelled_batch": 4}
PREDICTOR = override(CoMatch(), SETTINGS | {"optimizer.steps": 3, "threshold": 0.0})
JOBS = [
    PredictorJob("stage", str(n), n % 2, PREDICTOR, POOL, np.arange(32 - n), LABELS[: 32 - n] > 0)
    for n in range(5)
]


# Devices round differently, which now and then flips a ReLU and changes a gradient by far more. No other test
# has images of this size, and so none shares a program with these.
@mock.patch("flax.linen.relu", jax.nn.softplus)
def train(runs, folder=None, monitor=None, log_steps=1):
    """For each run, the features that its backbone gives, and the head's weights and state."""
    trainer = Trainer(Engine(log_steps=log_steps, checkpoint_seconds=0), folder, monitor)
    networks = [expertise.args[1] for expertise in PREDICTOR.fit(JOBS[:runs], trainer)]
    return jax.tree.leaves([(encoder.encode(IMAGES), head) for encoder, *head in networks])


class TerminateLastHost(Interrupt):
    def report(self, *_):
        if jax.process_index() == jax.process_count() - 1:
            os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    cache_compilations(cache_folder() / "compiled")
    if sys.argv[2:]:
        # JAX has no setting for this, and gloo would listen on whichever address the host's name has.
        _jax.make_gloo_tcp_collectives = functools.partial(
            _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
        )
        hosts.join(sys.argv[2], int(sys.argv[3]), 2)
    assert jax.device_count() == 4
    for runs in (1, 5):  # the devices share each batch, and then take a run each
        np.savez(folder / f"{runs}_on_host_{jax.process_index()}", *train(runs, folder / f"whole_{runs}"))
    on_features = Trainer().train("toy", toy.sweep(), toy.SOURCE)
    np.save(folder / f"toy_on_host_{jax.process_index()}", [result.params for result in on_features])
    train(1, folder / "stopped", TerminateLastHost(0))
