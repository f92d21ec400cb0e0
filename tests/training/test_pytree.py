import itertools

import jax

from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.expertise.predictors.registry import PREDICTORS


def test_no_two_methods_or_predictors_have_one_structure_and_so_share_a_program():
    nodes = [it for it in (*METHODS.values(), *PREDICTORS.values()) if not jax.tree_util.all_leaves([it])]
    assert len(nodes) > 14
    for one, other in itertools.combinations(nodes, 2):
        assert type(one) is type(other) or jax.tree.structure(one) != jax.tree.structure(other)


def test_traced_settings_are_leaves_and_static_ones_come_back():
    method = METHODS["softmax"].replace(alpha=0.25)
    assert jax.tree.map(lambda value: 2 * value, method) == method.replace(alpha=0.5)
    assert jax.tree.map(lambda value: value, METHODS["pop_qc"]) == METHODS["pop_qc"]
