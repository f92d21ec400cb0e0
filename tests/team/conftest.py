import pytest

import l2d_jax
from l2d_jax import notices
from tests.team.world import PAST, TODAY


@pytest.fixture(scope="session")
def model():
    return l2d_jax.fit(PAST.cases, PAST.reviews, probabilities=PAST.probabilities)


@pytest.fixture(scope="session")
def routes(model):
    return l2d_jax.route(model, probabilities=TODAY.probabilities)


@pytest.fixture
def warnings():
    with notices.collected() as messages:
        yield messages
