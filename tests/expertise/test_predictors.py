import jax
import numpy as np
import pytest
from sklearn import svm

from l2d_jax.core.cases import Cases
from l2d_jax.embedding.views import ViewSettings, perturb
from l2d_jax.expertise.predictor import Pool, PredictorJob, as_probabilities
from l2d_jax.expertise.predictors.batches import Answers, ViewBatches
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.expertise.selection import draw_per_class
from l2d_jax.settings import override
from l2d_jax.training.trainer import Trainer
from tests.samples import clustered_cases

CASES = clustered_cases(np.random.default_rng(0), 1500, width=16, spread=0.45)
STRONG = CASES.labels < 2
POOL = Pool(
    CASES, {v: perturb(CASES.features, v, 0, ViewSettings())[None] for v in ("weak", "strong", "contrastive")}
)


def fit(name, budgets, correct=STRONG, settings=None):
    predictor = override(PREDICTORS[name], settings or {})
    jobs = [PredictorJob("test", str(n), 0, predictor, POOL, np.arange(n), correct[:n]) for n in budgets]
    return predictor.fit(jobs, Trainer())


@pytest.mark.parametrize("name", ["embedding_fixmatch", "embedding_comatch"])
def test_unlabelled_cases_help_and_a_run_in_a_sweep_equals_the_run_alone(name):
    settings = {"optimizer.steps": 500, "optimizer.average": 0.9}
    settings |= {"unlabelled_batch": 64, "threshold": 0.7}
    few, _ = fit(name, [12, 100], settings=settings)

    supervised, _ = fit(name, [12, 100], settings=settings | {"unlabelled_weight": 0.0})

    def errors(expertise):
        return ((expertise(CASES.unlabelled()) > 0.5) != STRONG).mean()

    assert errors(few) < 0.9 * errors(supervised) < 0.1
    np.testing.assert_allclose(few(CASES), fit(name, [12], settings=settings)[0](CASES), atol=5e-3)


def test_the_svm_equals_scikit_learns_own_rbf_kernel():
    noisy = STRONG ^ (np.random.default_rng(0).random(1500) < 0.3)
    reference = svm.SVC(C=5, gamma="scale").fit(CASES.features[:900], noisy[:900])
    assert len(reference.support_) > 512
    expected = jax.nn.sigmoid(reference.decision_function(CASES.features))
    np.testing.assert_allclose(fit("embedding_svm", [900], noisy)[0](CASES), expected, atol=2e-3)


@pytest.mark.parametrize("noise", [0.02, 0.5])
def test_the_svms_soft_answers_are_near_the_true_probabilities(noise):
    noisy = STRONG ^ (np.random.default_rng(0).random(1500) < noise)
    [expertise] = fit("embedding_svm", [900], noisy)
    values, truth = expertise(CASES)[900:], np.where(STRONG, 1 - noise, noise)[900:]
    assert abs(as_probabilities(expertise, values) - truth).mean() < 0.8 * abs(values - truth).mean()


def test_the_constant_rate_is_the_share_of_right_answers():
    assert (fit("constant_rate", [4], np.array([True, False, True, True]))[0](CASES) == 0.75).all()


@pytest.mark.parametrize("answer", [True, False])
def test_the_svm_takes_answers_that_are_all_alike(answer):
    assert (fit("embedding_svm", [5], np.full(5, answer))[0](CASES) == answer).all()


def test_class_rates_by_hand_use_the_label_only_where_it_is_known():
    answered = Cases(np.zeros((4, 1)), np.zeros((4, 3)), np.array([0, 0, 1, 1]))
    job = PredictorJob(
        "test", "a", 0, None, Pool(answered), np.arange(4), np.array([True, True, True, False])
    )
    expertise = PREDICTORS["class_rate"].fit_one(job)
    new = Cases(np.zeros((3, 1)), np.log([[0.5, 0.25, 0.25]] * 3), np.arange(3))
    np.testing.assert_allclose(expertise(new), [3.5 / 4, 2.5 / 4, 0.75])
    np.testing.assert_allclose(expertise(new.unlabelled()), 0.78125)


def test_batches_pair_the_views_of_a_case_and_never_reach_the_padding():
    numbers = np.arange(20.0)[:, None]
    pool = Pool(
        Cases(numbers, numbers), {"weak": numbers[None, :10] + 0.25, "strong": numbers[None, :10] + 0.5}
    )
    source = jax.device_put(ViewBatches.of(pool, ("weak", "strong"), 200, 200))
    batch = source.batch(source.draw(jax.random.key(0)))
    np.testing.assert_array_equal(batch.unlabelled["strong"], batch.unlabelled["weak"] + 0.25)
    assert set(batch.unlabelled["weak"][:, 0].astype(int).tolist()) == set(range(10))
    features, targets = batch.labelled(
        jax.device_put(Answers.padded(np.array([3, 15]), np.array([True, False]), 9))
    )
    assert set(zip(features[:, 0].tolist(), targets[1].tolist(), strict=True)) == {(3.25, 1), (15, 0)}


def test_draws_are_balanced_nested_and_allowed():
    allowed = np.arange(1500) % 2 == 0
    few, many = (draw_per_class(np.random.default_rng(3), CASES.labels, allowed, n) for n in (2, 6))
    assert np.bincount(CASES.labels[many]).tolist() == [6] * 4
    assert set(few) < set(many) and allowed[many].all()
