import pandas as pd
import pytest

import l2d_jax
from tests.team.world import PAST, TODAY, make_world

NEW = make_world(5, 45, {"new": (0.1, 1, 0.1)}, answered=1)


def onboard(model, world=NEW, **options):
    return l2d_jax.onboard(model, world.cases, world.reviews, probabilities=world.probabilities, **options)


def p_expert(model, name):
    rota = pd.DataFrame({"expert": [name], "capacity": [600]})
    return l2d_jax.route(model, probabilities=TODAY.probabilities, rota=rota)["p_expert"]


@pytest.mark.parametrize("method", ["bayes", "ifd"])
def test_a_few_answers_show_a_newcomers_strength_and_leave_the_others_alone(model, method):
    if method != "bayes":
        model = l2d_jax.fit(PAST.cases, PAST.reviews, probabilities=PAST.probabilities, method=method)
    updated, is_dog = onboard(model), TODAY.posterior[:, 1] > 0.6
    change = p_expert(updated, "new") - p_expert(model, "new")
    assert change[is_dog].mean() > change[~is_dog].mean() + 0.1
    pd.testing.assert_series_equal(p_expert(updated, "a"), p_expert(model, "a"), atol=1e-6)
    assert "new" not in model.experts


def test_a_poor_newcomer_is_found_out_although_the_others_are_alike(model):
    poor = make_world(6, 45, {"poor": (0.2,) * 3}, answered=1)
    assert p_expert(onboard(model, poor), "poor").mean() < 0.45 < p_expert(model, "poor").mean() - 0.1


def test_no_answer_counts_twice(model):
    with pytest.raises(l2d_jax.L2DError, match="new to the model"):
        onboard(onboard(model))
    whole = type(NEW)(
        *(pd.concat(pair) for pair in zip(vars(PAST).values(), vars(NEW).values(), strict=True))
    )
    assert p_expert(onboard(model, whole), "new").equals(p_expert(onboard(model), "new"))


def test_a_self_assessment_counts_by_its_weight(model):
    priors = pd.DataFrame({"expert": ["shy", "bold"], "accuracy": 0.95, "weight": [10, 10_000]})
    updated = onboard(model, priors=priors)
    stranger, shy, bold = (p_expert(updated, name).mean() for name in ("stranger", "shy", "bold"))
    assert stranger + 0.02 < shy < bold - 0.05 and bold == pytest.approx(0.95, abs=0.02)


def test_a_method_that_needs_retraining_is_refused_with_those_that_do_not():
    model = l2d_jax.fit(PAST.cases, PAST.reviews, probabilities=PAST.probabilities, method="confidence")
    with pytest.raises(l2d_jax.L2DError, match=r"fitted again.*ifd.*bayes"):
        onboard(model)
