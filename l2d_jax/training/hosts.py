"""Several hosts that run the same command in step. With one host, each function here does next to nothing."""

import jax
import numpy as np
from jax.experimental import multihost_utils

from l2d_jax.core.arrays import Tree


def join(coordinator: str | None, host: int | None, hosts: int | None) -> None:
    """Before any other use of JAX. Without a coordinator, Slurm or the TPU runtime says who takes part."""
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    if coordinator is None:
        jax.distributed.initialize()
    else:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )


def are_several() -> bool:
    return jax.process_count() > 1


def is_primary() -> bool:
    """Whether this is the one host that writes."""
    return jax.process_index() == 0


def local_part(by_device: np.ndarray) -> np.ndarray:
    """This host's rows, of an array with a row for each device of every host."""
    return np.split(by_device, jax.process_count())[jax.process_index()]


def joined(local: Tree) -> Tree:
    """The hosts' arrays, end to end along their first axis. It waits for all hosts."""
    return multihost_utils.process_allgather(local, tiled=True) if are_several() else local


def wait() -> None:
    on_any(False)


def on_any(flag: bool) -> bool:
    """It waits for all hosts."""
    return bool(joined(np.array([flag])).any())
