import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

from l2d_jax.training.lbfgs import minimise


def logistic(params, inputs, signs, penalty):
    margins = signs * (inputs @ params["weights"] + params["bias"])
    return jax.nn.softplus(-margins).sum() + penalty * (params["weights"] ** 2).sum() / 2


@pytest.mark.parametrize("cases", [200, 200_000])
def test_a_logistic_regression_reaches_scipys_optimum(cases):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(cases, 6)) @ (np.eye(6) + 0.4)
    signs = np.where(random.random(cases) < special.expit(inputs @ np.linspace(-1, 1, 6) + 0.5), 1.0, -1.0)

    def exact(flat):
        return np.logaddexp(0, -signs * (inputs @ flat[1:] + flat[0])).sum() + flat[1:] @ flat[1:]

    best = optimize.minimize(exact, np.zeros(7), method="L-BFGS-B", tol=1e-12)
    start, units = {"weights": np.zeros(6), "bias": 0.0}, dict.fromkeys(["weights", "bias"], 2 / cases**0.5)
    found = minimise(logistic, start, units, inputs, signs, 2.0)
    flat = np.append(found["bias"], found["weights"])
    assert exact(flat) == pytest.approx(best.fun, rel=1e-5)
    np.testing.assert_allclose(flat, best.x, atol=0.01)


def test_it_goes_on_where_the_loss_curves_downwards():
    def wells(point, centre):
        return 100 * jnp.log1p((point - centre) ** 2).sum()

    centre = np.array([6.0, -9.0, 3.0])
    np.testing.assert_allclose(minimise(wells, np.zeros(3), 1.0, centre), centre, atol=0.01)


def test_it_steps_back_from_nan_and_stays_where_there_is_nothing_else():
    def barrier(point, slope):  # least at 1 / slope, and NaN below 0
        return slope * point - jnp.log(point)

    assert minimise(barrier, 0.5, 1.0, 20.0) == pytest.approx(0.05, abs=1e-3)
    assert minimise(barrier, 0.5, 1.0, np.nan) == 0.5


def test_the_loss_is_traced_once_for_all_penalties():
    traces = []

    def ridge(point, penalty):
        traces.append(penalty)
        return ((point - 1) ** 2 + penalty * point**2).sum()

    point = np.zeros(2)
    for penalty in (9.0, 3.0, 1.0):
        point = minimise(ridge, point, 1.0, penalty)
        np.testing.assert_allclose(point, 1 / (1 + penalty), atol=1e-3)
    assert len(traces) == 1
