import gc
import weakref

import numpy as np
from scipy import special
from sklearn import svm

from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.expertise.predictors import baselines
from l2d_jax.training.trainer import Trainer
from tests.samples import clustered_cases

CASES = clustered_cases(np.random.default_rng(0), 400, width=16, spread=0.45)
ROWS = np.arange(100)


def fit(*jobs):
    pool = Pool(CASES)
    planned = [
        PredictorJob("test", str(number), 0, baselines.EmbeddingSVM(penalty), pool, rows, correct[rows])
        for number, (penalty, rows, correct) in enumerate(jobs)
    ]
    return baselines.EmbeddingSVM.fit(planned, Trainer())


def test_svms_that_share_a_draw_each_equal_scikit_learns_own():
    always = np.ones(400, bool)
    jobs = [
        (5.0, ROWS, CASES.labels < 2),
        (5.0, ROWS + 50, CASES.labels < 2),
        (0.5, ROWS, CASES.labels % 2 == 0),
    ]
    constant, *expertises = fit((5.0, ROWS, always), *jobs)
    assert (constant(CASES) == 1).all()
    for cases in (CASES, CASES.at(slice(None, None, -1))):
        for (penalty, rows, correct), expertise in zip(jobs, expertises, strict=True):
            reference = svm.SVC(C=penalty, gamma="scale").fit(CASES.features[rows], correct[rows])
            expected = special.expit(reference.decision_function(cases.features))
            np.testing.assert_allclose(expertise(cases), expected, atol=2e-3)


def test_a_draw_takes_its_kernel_once_and_does_not_keep_the_cases(monkeypatch):
    products, multiply = [], baselines._decision_values
    monkeypatch.setattr(baselines, "_decision_values", lambda *parts: products.append(1) or multiply(*parts))
    expertises, cases = fit(*((5.0, ROWS, CASES.labels == label) for label in range(3))), CASES.unlabelled()
    assert len({expertise(cases).tobytes() for expertise in expertises}) == 3
    assert len(products) == 1
    alive = weakref.ref(cases)
    del cases
    gc.collect()
    assert alive() is None
