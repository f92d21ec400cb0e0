import pytest

import l2d_jax
from l2d_jax import notices
from l2d_jax.evaluation import curves
from tests.team.world import PAST, TODAY


@pytest.fixture(scope="session")
def model():
    return l2d_jax.fit(PAST.cases, PAST.reviews, probabilities=PAST.probabilities)


@pytest.fixture(scope="session")
def routes(model):
    return l2d_jax.route(model, probabilities=TODAY.probabilities)


@pytest.fixture(autouse=True)
def few_fees(monkeypatch):
    """Each fee of a cost curve replays the whole log. The manual's tests run with all of them."""
    monkeypatch.setattr(curves, "_FEES_A_DECADE", 0.5)
    monkeypatch.setattr(curves, "_FINE_FEES_A_DECADE", 2)


@pytest.fixture
def warnings():
    with notices.collected() as messages:
        yield messages
