"""Runs a queue through the public commands, as a user would, to hold an evaluation against."""

import pandas as pd

import l2d_jax
from tests.team.world import make_world

FULL = make_world(2, answered=1)
COSTS = pd.DataFrame({"label": "cat", "decision": ["dog", "émeu"], "cost": 6})
ROTA = pd.DataFrame({"expert": ["a", "b"], "capacity": [40, 600], "cost": [0.01, None]})


def evaluate(model, world=FULL, **flags):
    tables = {"cases": world.cases, "reviews": world.reviews, "probabilities": world.probabilities}
    return l2d_jax.evaluate(model, **tables | flags)


def handed_over(model, world=FULL, **flags):
    routes = l2d_jax.route(model, probabilities=world.probabilities, **flags)
    return routes.merge(world.reviews, how="left")["answer"].fillna(routes["prediction"]), routes


def decided_by(model, world=FULL, rota=None, **flags):
    """The last round's decisions, and the answers that were asked for."""
    shown, left = world.reviews[:0], rota
    while True:
        decisions = l2d_jax.decide(model, None, shown, probabilities=world.probabilities, rota=left, **flags)
        if decisions["expert"].isna().all():
            return decisions, shown
        shown = pd.concat([shown, decisions[["case", "expert"]].dropna().merge(world.reviews)])
        if rota is not None:
            loads = [(shown["expert"] == name).sum() for name in rota["expert"]]
            left = rota.assign(capacity=rota["capacity"] - loads)


def run(command, model, world=FULL, **flags):
    """Each case's final class, and the reviews for each case."""
    if command == "route":
        decided, routes = handed_over(model, world, **flags)
        return decided, routes["expert"].notna().mean()
    decisions, shown = decided_by(model, world, **flags)
    return decisions["decision"], len(shown) / len(decisions)


def labelled_where(world, is_labelled):
    return world.cases.assign(label=world.cases["label"].where(is_labelled, ""))
