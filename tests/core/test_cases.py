import dataclasses

import jax
import pytest

from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Assessments, Context, Reviews


@pytest.mark.parametrize(
    ("kind", "leaves"),
    [
        (Cases, "features log_probs labels covariates images"),
        (Context, "cases answers observed rows assessments"),
        (Reviews, "case expert answer"),
        (Assessments, "accuracy weight"),
    ],
)
def test_an_array_type_is_a_frozen_pytree_with_its_leaves_in_a_fixed_order(kind, leaves):
    first, *rest = names = leaves.split()
    tree = kind(**{name: name for name in names})
    assert jax.tree.leaves(tree) == names
    assert jax.tree.leaves(tree.replace(**{first: "new"})) == ["new", *rest]
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(tree, first, "new")
