"""Learning to defer in JAX. Each public name is imported on first use."""

from l2d_jax.exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
