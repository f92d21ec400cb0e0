import numpy as np

from l2d_jax.core.reviews import Context


def gather_context(cases, answers, rows, length):
    """Each expert's `rows` of the cases and of their answers [expert, case], padded to one length."""
    padded = np.stack([np.pad(chosen, (0, length - len(chosen)), constant_values=-1) for chosen in rows])
    observed = padded >= 0
    given = np.where(observed, np.take_along_axis(answers, padded, axis=1), 0).astype(np.int32)
    return Context(cases.at(padded.clip(0)), given, observed, padded)
