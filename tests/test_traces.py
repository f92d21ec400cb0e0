"""Work of a shape that has been seen compiles nothing new."""

import collections
import re

import jax
import numpy as np
import pytest

import l2d_jax
from l2d_jax.core.cases import Cases
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import Panel, Training
from l2d_jax.deferral.methods.surrogates import Softmax
from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.expertise.predictors.ssl import EmbeddingFixMatch
from l2d_jax.training.engine import Engine
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.samples import write_cifar100, write_medmnist

RANDOM = np.random.default_rng(0)
CASES = Cases(RANDOM.random((23, 5), np.float32), np.zeros((23, 3), np.float32), RANDOM.integers(3, size=23))


@pytest.fixture
def traces():
    """Counts what JAX traces or compiles during a call."""
    events = []

    def listen(event, seconds, **_):
        events.append(event.startswith("/jax/core/compile/"))

    def count(call, *arguments):
        events.clear()
        call(*arguments)
        return sum(events)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield count
    jax.monitoring.unregister_event_duration_listener(listen)


def small_study(name, data_dir, seeds, stack_seeds):
    config = l2d_jax.load_config(name)
    config.update(data_dir=data_dir, seeds=seeds)
    config.encoder.name, config.engine.stack_seeds, config.engine.cores = "pixels", stack_seeds, 1
    config.embedding.width, config.embedding.optimizer.steps, config.deferral.optimizer.steps = 8, 2, 2
    if name == "population_blood":
        config.methods, config.context_per_class = ("bayes", "ifd"), 2
    else:
        config.update(experts="H50", labels_per_class=(4, 8), methods="softmax")
        config.predictors = "embedding_svm", "embedding_nn"
        config.predictor.embedding_nn.optimizer.steps = 2
    return config


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "stack_seeds"),
    [("limited_cifar100", "never"), ("limited_cifar100", "always"), ("population_blood", "never")],
)
def test_five_seeds_compile_no_more_programs_than_one(name, stack_seeds, tmp_path, caplog):
    write_cifar100(tmp_path)
    write_medmnist(tmp_path / "bloodmnist.npz", 8, per_class=(60, 15, 20))

    def programs(*seeds):
        jax.clear_caches()
        caplog.clear()
        with jax.log_compiles():
            l2d_jax.run(small_study(name, tmp_path, seeds, stack_seeds), tmp_path / str(len(seeds)))
        return collections.Counter(re.findall(r"Finished XLA compilation of (\S+)", caplog.text))

    one, five = programs(0), programs(*range(5))
    assert one["jit(mapped)"] >= 4 and five == one


def test_a_short_last_batch_of_images_or_another_draw(traces):
    encode = Encoder(EncoderSettings("wrn-10-1", 14, batch_size=3)).encode
    images = RANDOM.integers(256, size=(7, 9, 9, 3), dtype=np.uint8)
    assert traces(encode, images[:3], "weak", 0)
    assert traces(encode, images, "weak", 1) == traces(encode, images[:1], "weak", 2) == 0


def test_another_seed_rate_or_number_of_chunks(traces):
    def study(seeds, rate):
        panel = Panel(RANDOM.random((1, 23), np.float32), np.ones((1, 23), bool))
        jobs = [
            MethodJob("stage", str(seed), seed, Softmax(), Training(Optimizer(7, rate), 4), CASES, panel)
            for seed in seeds
        ]
        for fitted in fit_methods(jobs, Trainer(Engine(devices=1, stack_seeds="never"))):
            fitted.decide(CASES)

    assert traces(study, [0, 4], 0.1)
    assert traces(study, [1, 2, 3], 0.2) == 0


def test_another_seed_or_a_smaller_label_budget(traces):
    pool = Pool(CASES, dict.fromkeys(("weak", "strong"), CASES.features[None]))
    predictor = EmbeddingFixMatch(Optimizer(3), labelled_batch=2, unlabelled_batch=3)

    def study(seed, budgets):
        jobs = [
            PredictorJob("stage", str(n), seed, predictor, pool, np.arange(n), np.arange(n) > 1)
            for n in budgets
        ]
        for expertise in predictor.fit(jobs, Trainer(Engine(devices=1))):
            expertise(CASES)

    assert traces(study, 0, (4, 9))
    assert traces(study, 1, (2, 9)) == 0
