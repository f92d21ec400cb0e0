"""The papers' mathematics as pure functions of arrays, for your own models. It needs only JAX.

Cases come first and classes last, as in Flax. A loss gives one value a case, with no reduction, and NaN where
the label is out of range. Every function runs under `jit` and `vmap`, and is differentiable in both modes
where its result is real. A wrong shape raises `ArrayError`. Logarithms are natural.
"""

from l2d_jax.exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
