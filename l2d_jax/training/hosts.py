"""Several hosts that run the same command in step. With one host, each function here does next to nothing."""

import os

import jax
import numpy as np
from jax.experimental import multihost_utils

from l2d_jax.core.arrays import Tree
from l2d_jax.errors import L2DError
from l2d_jax.training import cluster

_NO_CLUSTER = (
    "--hosts=auto found neither Slurm nor a TPU slice. Give --hosts=I/N and --coordinator, or on one machine "
    "leave out --hosts."
)


def join(coordinator: str | None, host: int | None, hosts: int | None) -> None:
    """Before any other use of JAX. Without a coordinator, Slurm or the TPU runtime says who takes part."""
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    if coordinator is not None:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host,
            cluster_detection_method="deactivate",
            coordinator_bind_address=cluster.bind_address(coordinator, host or 0),
        )
        return
    try:
        jax.distributed.initialize(local_device_ids=cluster.slurm_gpus())
    except ValueError as error:
        if "be defined" not in str(error):  # how JAX says that it has found no cluster
            raise
        raise L2DError(cluster.WITHOUT_SRUN if "SLURM_JOB_ID" in os.environ else _NO_CLUSTER) from error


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
