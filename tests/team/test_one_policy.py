"""A command, the dispatcher and the replay choose alike wherever the order of arrival cannot matter."""

import itertools

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.evaluation.evaluate import replay_log
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.log import Log
from l2d_jax.team.queue import Terms
from tests.team.world import CLASSES, SKILL, make_world

COUNT, SEEDS = 30, range(8)
STAFF = SKILL | dict.fromkeys("xy", (0.6,) * 3)  # the model knows neither of those two, so they tie


def random_queue(seed):
    """Its log says who is available for which case. Capacities are 0 or never bind."""
    random = np.random.default_rng(seed)
    world = make_world(100 + seed, COUNT, STAFF, answered=random.uniform(0.4, 0.9))
    flags = {"fee": random.choice([0.0, 0.02, 0.1]), "surcharge": random.choice([0.0, 0.01])}
    flags["audit"] = 0.3 if seed & 4 else 0.0
    if seed & 1:
        costs = pd.DataFrame(itertools.permutations(CLASSES, 2), columns=["label", "decision"])
        flags["costs"] = costs.assign(cost=random.uniform(0.5, 5, len(costs)).round(2))
    if seed & 2:
        capacity, cost = random.permutation([0, *[COUNT] * 4]), random.choice([np.nan, 0.01, 0.05], 5)
        flags["rota"] = pd.DataFrame({"expert": list(STAFF), "capacity": capacity, "cost": cost})
    return world, flags


def replayed(model, world, flags, command, budget=1.0):
    """The pairs that were asked, and whether each case was decided rightly."""
    layout = l2d_jax.Layout()
    log = Log.read(world.cases, world.reviews, InputSources(world.probabilities), layout, [], model.classes)
    terms = Terms.read(model, flags.get("rota"), flags.get("costs"), layout)
    replay, _ = replay_log(model, log, terms, 1.0, "labels")
    policy = replay.policy(flags["fee"], flags["surcharge"])
    outcome = POLICIES[command].run(replay, policy._replace(budget=budget, audit=flags["audit"]))
    asked = replay.reviews.at(outcome.asked)
    pairs = set(zip(replay.ids[asked.case], np.array(terms.directory.names)[asked.expert], strict=True))
    return pairs, dict(zip(replay.ids, outcome.right, strict=True))


def pairs_of(table):
    return set(table[["case", "expert"]].dropna().itertuples(index=False, name=None))


def right_of(world, decided):
    return dict(zip(world.cases["case"], decided == world.cases["label"], strict=True))


def assert_dispatched_alike(dispatcher, world, table, shown=None):
    rows = []
    for case, probabilities in world.probabilities.set_index("case").iterrows():
        available = world.reviews["expert"][world.reviews["case"] == case][::-1]
        answers = (
            None if shown is None else dict(shown.loc[shown["case"] == case, ["expert", "answer"]].values)
        )
        rows.append(dispatcher(probabilities, case=case, available=available, answers=answers))
    found = pd.DataFrame(rows).reindex(columns=table.columns).astype(table.dtypes.to_dict())
    pd.testing.assert_frame_equal(found, table, atol=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_routes(model, seed):
    world, flags = random_queue(seed)
    given = {"probabilities": world.probabilities, "available": world.reviews[["case", "expert"]]}
    routes = l2d_jax.route(model, **given, **flags)
    assert_dispatched_alike(l2d_jax.Dispatcher(model, **flags), world, routes)
    decided = routes.merge(world.reviews, how="left")["answer"].fillna(routes["prediction"])
    assert replayed(model, world, flags, "route") == (pairs_of(routes), right_of(world, decided))
    assert 0 < len(pairs_of(routes)) < COUNT


@pytest.mark.parametrize("seed", SEEDS)
def test_decisions_round_after_round(model, seed):
    world, flags = random_queue(seed)
    given = {"probabilities": world.probabilities, "available": world.reviews[["case", "expert"]]}
    dispatcher, shown = l2d_jax.Dispatcher(model, **flags), world.reviews[:0]
    while True:
        decisions = l2d_jax.decide(model, None, shown, **given, **flags)
        assert_dispatched_alike(dispatcher, world, decisions, shown)
        if not pairs_of(decisions):
            break
        shown = pd.concat([shown, decisions[["case", "expert"]].dropna().merge(world.reviews)])
    expected = pairs_of(shown), right_of(world, decisions["decision"])
    assert replayed(model, world, flags, "decide") == expected
    assert dispatcher.counts["loads"] == dict(shown["expert"].value_counts())
    assert decisions["answers"].max() > 1, "there must be several rounds"


@pytest.mark.parametrize("seed", SEEDS)
def test_decisions_under_a_budget_and_capacities_that_bind(model, seed):
    """A dispatcher is left out, since it serves cases in the order of their arrival."""
    world, flags = random_queue(seed)
    given = {"probabilities": world.probabilities, "available": world.reviews[["case", "expert"]]}
    rota, shown = flags.get("rota"), world.reviews[:0]
    if rota is not None:
        flags["rota"] = rota = rota.assign(capacity=rota["capacity"].clip(upper=4))
    while True:
        if rota is not None:
            loads = shown["expert"].value_counts().reindex(rota["expert"], fill_value=0).to_numpy()
            given["rota"] = rota.assign(capacity=rota["capacity"] - loads)
        decisions = l2d_jax.decide(model, None, shown, **flags | given, budget=0.3)
        if not pairs_of(decisions):
            break
        shown = pd.concat([shown, decisions[["case", "expert"]].dropna().merge(world.reviews)])
    expected = pairs_of(shown), right_of(world, decisions["decision"])
    assert replayed(model, world, flags, "decide", budget=0.3) == expected
    assert shown["case"].nunique() == 0.3 * COUNT and decisions["note"].count()
