import numpy as np
import pandas as pd
import pytest

import l2d_jax
from tests.team.world import TODAY


def route(model, **options):
    return l2d_jax.route(model, probabilities=TODAY.probabilities, **options)


def test_the_columns_agree_with_each_other(routes):
    assert list(routes) == ["case", "expert", "prediction", "p_model", "p_expert", "margin", "note"]
    assert routes["note"].isna().all()
    np.testing.assert_allclose(routes["margin"], routes["p_expert"] - routes["p_model"])
    assert routes["expert"].notna().equals(routes["margin"] > 0)


def test_a_budget_defers_the_largest_margins(model, routes):
    deferred = route(model, budget=0.1)["expert"].notna()
    assert set(routes.index[deferred]) == set(routes["margin"].nlargest(60).index)


def test_only_available_pairs_are_used(model):
    routes = route(model, available=pd.DataFrame({"case": TODAY.cases["case"][:100], "expert": " B"}))
    assert set(routes["expert"][:100].dropna()) == {"b"}
    assert routes.loc[100:, ["expert", "p_expert", "margin"]].isna().all(axis=None)


def test_a_rota_caps_loads_charges_costs_and_leaves_others_off_duty(model):
    routes = route(
        model, rota=pd.DataFrame({"expert": ["a", "007"], "capacity": [20, 600], "cost": [0, 0.2]})
    )
    loads = routes["expert"].value_counts()
    assert loads["a"] == 20 and "b" not in loads
    charged = routes[routes["expert"] == "007"]
    assert len(charged) and (charged["margin"] > 0).all()
    np.testing.assert_allclose(charged["margin"], charged["p_expert"] - charged["p_model"] - 0.2)


def test_a_stranger_gets_the_populations_prior_and_the_output_says_so(model, warnings):
    routes = route(model, rota=pd.DataFrame({"expert": ["new"], "capacity": [600]}))
    assert routes["p_expert"].mean() == pytest.approx((0.97 + 2 * 0.45) / 3, abs=0.08)
    assert (routes["no_history"] == "new").all() and routes["note"].isna().all() and "'new'" in warnings[0]


def test_with_nobody_available_the_model_decides(model, warnings):
    routes = route(model, available=pd.DataFrame(columns=["case", "expert"]))
    assert routes[["expert", "note"]].isna().all(axis=None) and "decides every case" in warnings[0]


def test_one_case_is_routed_as_among_many(model, routes):
    alone = l2d_jax.route(model, TODAY.cases[["case"]][7:8], probabilities=TODAY.probabilities)
    pd.testing.assert_frame_equal(alone, routes[7:8].reset_index(drop=True), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 20}, "from 0 to 1"),
        ({"features": TODAY.features}, "fitted without --features"),
        ({"rota": pd.DataFrame({"expert": ["a"], "capacity": [2.5]})}, "not a whole number"),
        ({"rota": pd.DataFrame({"expert": ["a", "A"], "capacity": [1, 2]})}, "earlier row"),
        ({"rota": pd.DataFrame({"expert": ["a"], "capacity": [1], "cost": [35]})}, "units of one error"),
        ({"rota": pd.DataFrame({"expert": ["a", "Total"], "capacity": [1, 1]})}, "is a total"),
        ({"available": pd.DataFrame({"case": ["x"], "expert": ["a"]})}, "No id .* matches"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(l2d_jax.L2DError, match=message):
        route(model, **options)
