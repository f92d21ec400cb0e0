"""The configs that `l2d run --config=NAME` finds by name."""
