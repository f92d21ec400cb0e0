"""The optimiser and its schedule, as settings that a sweep can vary."""

from typing import Literal

import jax
import jax.numpy as jnp
import optax

from l2d_jax.settings import static, traced
from l2d_jax.training.pytree import pytree_dataclass


@pytree_dataclass
class Optimizer:
    """Attributes:
    kind: AdamW, or SGD with Nesterov momentum and its weight decay added to the gradient.
    schedule: "cosine" ends at zero; "fixmatch" is cos(7 pi t / 16 T); "drops" falls to a fifth three times,
      each after `drop_steps`.
    average: above 0, the result is a debiased moving average of the weights with this decay.
    """

    steps: int = static(1000, 1)
    learning_rate: float = traced(1e-3)
    weight_decay: float = traced(0.0)
    momentum: float = traced(0.9, 0.0, 0.9999)
    kind: Literal["adamw", "sgd"] = static("adamw")
    schedule: Literal["cosine", "fixmatch", "drops", "constant"] = static("cosine")
    average: float = static(0.0, 0.0, 0.99999)
    drop_steps: int = static(30, 1)

    def rate(self, step: jax.Array) -> jax.Array:
        angle = jnp.pi * step / self.steps
        if self.schedule == "cosine":
            return self.learning_rate * (1 + jnp.cos(angle)) / 2
        if self.schedule == "fixmatch":
            return self.learning_rate * jnp.cos(7 / 16 * angle)
        if self.schedule == "drops":
            return self.learning_rate * 0.2 ** jnp.minimum(step // self.drop_steps, 3)
        return jnp.asarray(self.learning_rate)

    def transformation(self) -> optax.GradientTransformation:
        if self.kind == "adamw":
            return optax.adamw(self.rate, b1=self.momentum, weight_decay=self.weight_decay)
        return optax.chain(
            optax.add_decayed_weights(self.weight_decay), optax.sgd(self.rate, self.momentum, nesterov=True)
        )
