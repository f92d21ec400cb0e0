"""Random draws on the host that depend on their purpose alone, and never on what was drawn before."""

import numpy as np

from l2d_jax.files import digest


def generator(*purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(int(digest(*map(str, purpose)), 16))
