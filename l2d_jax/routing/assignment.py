"""From the margins of pairs of a case and a reviewer, sorted by case, to the pairs that are deferred."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l2d_jax.randomness import generator

_UNITS = 10**7  # the solver takes whole numbers, so margins count in these parts of one error
_LARGEST = 2**52  # of a cost times the number of nodes, well below where the solver overflows

Lots = Callable[[np.ndarray], np.ndarray]  # a random number for each of these pairs


def _at_random(rows: np.ndarray) -> np.ndarray:
    return generator("ties").random(len(rows))


def best_pairs(case: np.ndarray, margin: np.ndarray, lots: Lots = _at_random) -> np.ndarray:
    """For each case that has pairs, the one with the largest margin. Of equals, the lowest lot wins."""
    if not len(case):
        return np.arange(0)
    if case[0] == case[-1] and len(best := (margin == margin.max()).nonzero()[0]) == 1:  # as in a dispatcher
        return best
    largest = np.full(case.max(initial=0) + 1, -np.inf)
    np.maximum.at(largest, case, margin.astype(float, copy=False))
    [best] = (margin == largest[case]).nonzero()
    is_first = np.ones(len(best), bool)
    is_first[1:] = case[best[1:]] != case[best[:-1]]
    return best if is_first.all() else best[np.lexsort([lots(best), case[best]])][is_first]


def assign(
    case: np.ndarray,
    expert: np.ndarray,
    margin: np.ndarray,
    most: int,
    capacity: np.ndarray | None = None,
    lots: Lots = _at_random,
    is_counted: np.ndarray | None = None,
) -> np.ndarray:
    """The pairs with the largest total margin: one a case, `most` in all, and `capacity` a reviewer.

    All margins are above 0. `is_counted` [case] names the only cases that count towards `most`.
    """
    if not len(case):
        return np.arange(0)
    counts = np.ones(len(case), bool) if is_counted is None else is_counted[case]
    best = best_pairs(case, margin, lots)
    if len(best) > most:
        best = best[(-margin[best]).argsort(kind="stable")]
        best = best[~counts[best] | (counts[best].cumsum() <= most)]
    if capacity is None or (np.bincount(expert[best], minlength=len(capacity)) <= capacity).all():
        return best
    return _min_cost_flow(case, expert, margin, most, capacity, counts)


def _min_cost_flow(
    case: np.ndarray,
    expert: np.ndarray,
    margin: np.ndarray,
    most: int,
    capacity: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """A unit flows from each case to the sink: through a reviewer, or past them if it is kept.

    The budget is a node that takes up as many kept cases as must stay.
    """
    from ortools.graph.python import min_cost_flow  # here, since only a binding rota needs it

    _, first_pair, case_of_pair = np.unique(case, return_index=True, return_inverse=True)
    cases = case_of_pair[-1] + 1
    case_nodes, expert_nodes = np.arange(cases), cases + np.arange(len(capacity))
    budget_node, sink = expert_nodes[-1] + 1, expert_nodes[-1] + 2
    flow = min_cost_flow.SimpleMinCostFlow()

    def connect(
        tails: ArrayLike, heads: ArrayLike, capacities: ArrayLike, costs: ArrayLike = 0
    ) -> np.ndarray:
        columns = np.broadcast_arrays(tails, heads, capacities, costs)
        return flow.add_arcs_with_capacity_and_unit_cost(*(np.array(column) for column in columns))

    units = min(_UNITS, _LARGEST / sink / margin.max())
    pair_arcs = connect(case_of_pair, expert_nodes[expert], 1, costs=-np.ceil(margin * units).astype(int))
    connect(expert_nodes, sink, capacities=capacity)
    connect(case_nodes, np.where(counts[first_pair], budget_node, sink), capacities=1)
    connect([budget_node], sink, capacities=cases)
    staying = max(int(counts[first_pair].sum()) - most, 0)
    supplies = np.append(np.ones_like(case_nodes), [-staying, staying - cases])
    flow.set_nodes_supplies(np.append(case_nodes, [budget_node, sink]), supplies)
    status = flow.solve()
    assert status == flow.OPTIMAL, f"Keeping every case is always feasible, but the solver says {status}."
    return np.flatnonzero(flow.flows(pair_arcs))


def case_lots(ids: np.ndarray) -> np.ndarray:
    """[case], from 0 to 1. They come from the ids, so that a case gets the same in any batch and alone."""
    return hashed(ids) / 2**64


def pair_lots(ids: np.ndarray, names: np.ndarray, case: np.ndarray, expert: np.ndarray) -> np.ndarray:
    """[pair], from 0 to 1."""
    return hashed(hashed(ids)[case] + hashed(names)[expert]) / 2**64


def hashed(values: Any) -> np.ndarray:
    """The same in every process and release, so that they can be stored."""
    import pandas as pd  # here, so that the methods and the benchmarks run without it

    return pd.util.hash_array(np.asarray(values), categorize=False)
