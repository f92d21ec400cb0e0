"""The one trainer. It knows no method, and needs only jax, flax, optax and orbax."""
