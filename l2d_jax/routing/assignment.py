"""From the margins of pairs of a case and a reviewer, sorted by case, to the pairs that are deferred."""

import numpy as np

from l2d_jax.randomness import generator

_UNITS = 10**7  # the solver takes whole numbers, so margins count in these parts of one error


def best_pairs(case: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """For each case that has pairs, the one with the largest margin. Ties are spread at random."""
    starts = np.flatnonzero(np.diff(case, prepend=-1))
    sizes = np.diff(starts, append=len(case))
    tied = np.flatnonzero(margin == np.repeat(np.maximum.reduceat(margin, starts), sizes))
    tied = generator("ties").permutation(tied)
    return tied[np.unique(case[tied], return_index=True)[1]]


def assign(
    case: np.ndarray, expert: np.ndarray, margin: np.ndarray, most: int, capacity: np.ndarray | None = None
) -> np.ndarray:
    """The pairs with the largest total margin: one a case, `most` in all, and `capacity` a reviewer."""
    useful = np.flatnonzero(margin > 0)
    best = useful[best_pairs(case[useful], margin[useful])]
    best = best[np.argsort(-margin[best], kind="stable")[:most]]
    if capacity is None or (np.bincount(expert[best], minlength=len(capacity)) <= capacity).all():
        return np.sort(best)
    return useful[_min_cost_flow(case[useful], expert[useful], margin[useful], len(best), capacity)]


def _min_cost_flow(
    case: np.ndarray, expert: np.ndarray, margin: np.ndarray, most: int, capacity: np.ndarray
) -> np.ndarray:
    """A unit flows from each case to the sink: through a reviewer and the budget, or straight if kept."""
    from ortools.graph.python import min_cost_flow  # here, since only a binding rota needs it

    case = np.unique(case, return_inverse=True)[1]
    cases, experts = np.arange(case[-1] + 1), case[-1] + 1 + np.arange(len(capacity))
    budget, sink = experts[-1] + 1, experts[-1] + 2
    flow = min_cost_flow.SimpleMinCostFlow()

    def connect(*arcs: np.ndarray | int) -> np.ndarray:
        return flow.add_arcs_with_capacity_and_unit_cost(
            *(np.array(own) for own in np.broadcast_arrays(*arcs))
        )

    pairs = connect(case, experts[expert], 1, -np.ceil(margin * _UNITS).astype(int))
    connect(cases, sink, 1, 0)
    connect(experts, budget, capacity, 0)
    connect(np.array([budget]), sink, most, 0)
    flow.set_nodes_supplies(np.append(cases, sink), np.append(np.ones_like(cases), -len(cases)))
    status = flow.solve()
    assert status == flow.OPTIMAL, f"Keeping every case is always feasible, but the solver says {status}."
    return np.flatnonzero(flow.flows(pairs))
