import jax
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from l2d_jax.embedding.kernel import KernelBasis, rbf

POINTS, OTHERS = np.split(np.random.default_rng(0).normal(size=(60, 5)), [40])


def test_the_kernel_is_scikit_learns_on_the_host_and_on_the_device():
    expected = rbf_kernel(POINTS, OTHERS, gamma=0.3)
    np.testing.assert_allclose(rbf(POINTS, OTHERS, 0.3), expected, atol=1e-12)
    np.testing.assert_allclose(jax.jit(rbf)(POINTS, OTHERS, 0.3), expected, atol=1e-5)


def test_rounding_far_from_the_origin_cannot_lift_the_kernel_over_one():
    assert jax.jit(rbf)(POINTS + 1000, POINTS + 1000, 1.0).max() <= 1


def test_a_groups_functions_are_centred_and_uncorrelated_on_its_cases():
    groups = [np.arange(25), np.arange(25, 40)]
    basis = KernelBasis.fit(POINTS, groups, 4)
    values = np.asarray(basis(POINTS.astype(np.float32)))
    for group, rows in enumerate(groups):
        own = values[rows, group]
        np.testing.assert_allclose(own.mean(axis=0), 0, atol=1e-5)
        np.testing.assert_allclose(own.T @ own / len(rows), np.diag(basis.variance[group]), atol=1e-5)
