"""What JAX does not work out for a host: its GPUs under Slurm, and where the coordinator listens."""

import ipaddress
import os
import re
import socket

from l2d_jax.errors import L2DError, require

WITHOUT_SRUN = (
    "--hosts=auto is in a Slurm job, but srun did not start it, and so there are no other hosts to join. "
    "Put srun before the command, as launch/slurm_hosts.sh does. On one machine, leave out --hosts."
)
_VISIBLE_GPUS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def slurm_gpus() -> list[int] | None:
    """This task's GPUs, as positions among those it sees. Empty means all, and None leaves it to JAX.

    JAX alone would give a task only the GPU whose position is the task's own on its node.
    """
    environment = os.environ
    # Under mpirun, Slurm's variables describe MPI's daemons.
    if "SLURM_STEP_NODELIST" not in environment or "OMPI_COMM_WORLD_SIZE" in environment:
        return None
    is_shell = environment.get("SLURM_STEP_NUM_TASKS") == "1" and environment.get("SLURM_NTASKS", "1") != "1"
    require(not is_shell, WITHOUT_SRUN)  # salloc's shell is a step too, and JAX would wait for the others
    if environment.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    if (tasks := _tasks_on_this_node()) == 1:
        return []
    if not (visible := max(map(_listed, _VISIBLE_GPUS))):
        return None
    on_node = max(_listed("SLURM_STEP_GPUS"), int(environment.get("SLURM_GPUS_ON_NODE", 0)))
    per_task = environment.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]  # [type:]number
    if visible < on_node or per_task == str(visible):  # Slurm shows each task only its own
        return []
    require(
        visible % tasks == 0,
        f"The {tasks} tasks on this node cannot have equal shares of its GPUs, of which they see {visible}. "
        "Give srun --ntasks-per-node=1, and that task uses them all.",
    )
    each, place = visible // tasks, int(environment["SLURM_LOCALID"])
    return list(range(place * each, (place + 1) * each))


def _listed(variable: str) -> int:
    value = os.environ.get(variable, "")
    return 0 if value in ("", "-1", "NoDevFiles") else len(value.split(","))


def _tasks_on_this_node() -> int:
    """Slurm writes 2(x3),1 for three nodes of two tasks, and then a node of one."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
    by_node = [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]
    return by_node[int(os.environ["SLURM_NODEID"])]


def bind_address(coordinator: str, host: int) -> str | None:
    """The coordinator takes no password, so it listens only where the others dial, wherever that can work.

    None leaves it to JAX, which reads JAX_COORDINATOR_BIND_ADDRESS or else listens on every interface.
    """
    name, _, port = coordinator.rpartition(":")
    require(
        name and port.isdecimal() and 0 < int(port) < 2**16,
        f"Write --coordinator as ADDRESS:PORT, such as 10.0.0.5:8476, not {coordinator}.",
    )
    if host > 0 or "JAX_COORDINATOR_BIND_ADDRESS" in os.environ:
        return None
    try:
        found = socket.getaddrinfo(name.strip("[]"), port, type=socket.SOCK_STREAM)
        outward = [each for each in found if not ipaddress.ip_address(each[4][0]).is_loopback]
        if not outward and name != "localhost" and name.strip("[]") != found[0][4][0]:
            return None  # Debian gives a machine's own name the address 127.0.1.1, which no other can dial
        family, *_, address = min(outward or found, key=lambda each: each[0])  # IPv4 first
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise L2DError(
            f"Host 0 cannot listen on {coordinator}: {error.strerror}. Give --coordinator a free port and an "
            "address of host 0 itself: in a cloud, the internal one. Where the address is forwarded, as to a "
            "container, set JAX_COORDINATOR_BIND_ADDRESS to the ADDRESS:PORT at which it arrives."
        ) from error
    return coordinator
