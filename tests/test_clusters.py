"""Slurm and the coordinator, with made-up environments. JAX's own detection runs, but connects to nothing."""

import errno
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import pytest
from jax._src import distributed, xla_bridge

from l2d_jax.cli.main import main
from l2d_jax.errors import L2DError
from l2d_jax.studies import runner
from l2d_jax.studies.workdir.locks import Locks
from l2d_jax.training import hosts

LAUNCH = Path(__file__).parents[1] / "launch"
JOB = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
STEP = JOB | {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_STEP_TASKS_PER_NODE": "1(x2)", "SLURM_NODEID": "0"}
FOUR_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1,2,3", "SLURM_STEP_GPUS": "4,5,6,7"}
SECOND_OF_TWO = {"SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_PROCID": "1", "SLURM_LOCALID": "1"}


@pytest.fixture
def join(monkeypatch):
    """Joins in this environment alone. Gives the GPUs that JAX would use, and where it would listen."""

    def joined(environment, *arguments):
        settings, runtime = {"jax_cuda_visible_devices": "all"}, mock.MagicMock()
        with monkeypatch.context() as patch, mock.patch.dict(os.environ, environment, clear=True):
            patch.setattr(distributed, "_jax", runtime)
            patch.setattr(distributed, "global_state", distributed.State())
            patch.setattr(distributed.config, "update", settings.__setitem__)
            patch.setattr(jax.config, "update", settings.__setitem__)
            patch.setattr(xla_bridge, "backends_are_initialized", lambda: False)
            # On a TPU VM, JAX would ask the cloud who takes part.
            patch.setattr("jax._src.clusters.cloud_tpu_cluster.running_in_cloud_tpu_vm", False)
            hosts.join(*(arguments or [None] * 3))
        service = runtime.get_distributed_runtime_service.call_args
        return settings["jax_cuda_visible_devices"], service and service.args[0]

    return joined


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        (FOUR_GPUS, "all"),
        ({}, "all"),
        (FOUR_GPUS | SECOND_OF_TWO, "2,3"),
        (FOUR_GPUS | SECOND_OF_TWO | {"SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_NTASKS": "4"}, "1"),
        (FOUR_GPUS | SECOND_OF_TWO | {"CUDA_VISIBLE_DEVICES": "0,1"}, "all"),
        (FOUR_GPUS | SECOND_OF_TWO | {"SLURM_GPUS_PER_TASK": "2"}, "2,3"),  # with --gpu-bind=none
        (SECOND_OF_TWO | {"CUDA_VISIBLE_DEVICES": "0", "SLURM_GPUS_PER_TASK": "a100:1"}, "all"),
        (SECOND_OF_TWO | {"ROCR_VISIBLE_DEVICES": "0,1,2,3"}, "2,3"),
        (SECOND_OF_TWO, "1"),
        (FOUR_GPUS | {"SLURM_STEP_TASKS_PER_NODE": "2(x2),1", "SLURM_NODEID": "1"}, "0,1"),
        (FOUR_GPUS | {"SLURM_STEP_TASKS_PER_NODE": "2(x2),1", "SLURM_NODEID": "2"}, "all"),
        (FOUR_GPUS | {"JAX_LOCAL_DEVICE_IDS": "1,3"}, "1,3"),
    ],
)
def test_a_task_uses_the_gpus_that_it_was_given(join, environment, gpus):
    assert join(STEP | environment)[0] == gpus


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (JOB, "srun did not start it"),
        (STEP | {"SLURM_STEP_NUM_TASKS": "1", "SLURM_STEP_TASKS_PER_NODE": "1"}, "srun did not start it"),
        ({}, "neither Slurm nor a TPU"),
        (STEP | FOUR_GPUS | {"SLURM_STEP_TASKS_PER_NODE": "3"}, "3 tasks .* they see 4.*--ntasks-per-node=1"),
    ],
)
def test_hosts_that_cannot_join_say_why(join, environment, message):
    with pytest.raises(L2DError, match=message):
        join(environment)


@pytest.fixture
def network(monkeypatch):
    """A machine with one outward address, whose name resolves as on Debian. It opens no socket."""
    names = {"node0": "127.0.1.1", "localhost": "127.0.0.1", "node0.internal": "10.0.0.5"}

    def listen(address, family):
        if not address[0].startswith(("127.", "10.0.0.5")):
            raise OSError(errno.EADDRNOTAVAIL, "Cannot assign requested address")
        return mock.Mock()

    def resolve(name, port, type):
        return [(socket.AF_INET, type, 0, "", (names.get(name, name), int(port)))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket, "create_server", listen)


@pytest.mark.parametrize("name", ["10.0.0.5", "node0.internal", "127.0.0.1", "localhost"])
def test_the_coordinator_listens_only_where_it_is_dialled(join, network, name):
    assert join({}, f"{name}:8476", 0, 2)[1] == f"{name}:8476"


def test_a_name_that_only_host_0_takes_for_loopback_is_served_on_every_interface(join, network):
    assert join({}, "node0:8476", 0, 2)[1] == "[::]:8476"


def test_an_address_that_is_not_host_0s_needs_the_one_to_listen_on(join, network):
    with pytest.raises(L2DError, match=r"cannot listen on 203\.0\.113\.9:8476.* the internal one"):
        join({}, "203.0.113.9:8476", 0, 2)
    assert join({}, "203.0.113.9:8476", 1, 2) == ("all", None)
    assert join({"JAX_COORDINATOR_BIND_ADDRESS": "10.0.0.5:1"}, "203.0.113.9:8476", 0, 2)[1] == "10.0.0.5:1"


@pytest.mark.parametrize("coordinator", ["node0", "node0:", ":8476", "node0:70000"])
def test_a_coordinator_needs_an_address_and_a_port(join, network, coordinator):
    with pytest.raises(L2DError, match="as ADDRESS:PORT"):
        join({}, coordinator, 1, 2)


def test_a_port_in_use_is_named(join):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(L2DError, match="a free port"):
        join({}, f"127.0.0.1:{taken.getsockname()[1]}", 0, 2)


def commands(folder, **scripts):
    """An environment with these scripts as its commands."""
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.defpath}"}


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Submits these tasks of slurm_array.sh, and gives the part that each starts as."""
    environment, parts = commands(tmp_path, l2d='printf "%s\\n" "$@"'), []

    def run_study(study, workdir, worker, profile):
        with Locks(Path(workdir)).working_as(*worker):
            parts.append("{}/{}".format(*worker))
        return mock.Mock()

    monkeypatch.setattr(runner, "run_study", run_study)
    monkeypatch.setattr("l2d_jax.backend.allocator.keep_freed_memory", lambda: None)

    def submit(tasks, *flags):
        parts.clear()
        for task in tasks:
            array = {"ID": task, "COUNT": len(tasks), "MAX": max(tasks)}
            array = {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in array.items()}
            script = [LAUNCH / "slurm_array.sh", "quickstart", tmp_path / "workdir", *flags]
            with mock.patch.dict(os.environ, array):
                main(subprocess.check_output(script, env=environment | array, text=True).splitlines())
        return " ".join(parts)

    return submit


def test_tasks_that_are_submitted_again_keep_their_parts(sbatch, tmp_path):
    assert sbatch(range(4)) == "0/4 1/4 2/4 3/4"
    with Locks(tmp_path / "workdir").working_as(0, 1):  # a plain run in between
        pass
    assert [sbatch(tasks) for tasks in ([3], [0, 1], [0])] == ["3/4", "0/4 1/4", "0/4"]
    with pytest.raises(SystemExit, match="has 2 of the tasks 0 to 4, and the study is split between 4"):
        sbatch([1, 4])
    assert sbatch(range(5)) == "0/5 1/5 2/5 3/5 4/5"
    assert sbatch(range(2), "--worker=auto/2") == "0/2 1/2"
    assert sbatch([1]) == "1/2"


def test_a_first_array_with_gaps_needs_the_number_of_workers(sbatch):
    with pytest.raises(SystemExit, match="has not been split yet"):
        sbatch([1, 2])
    with pytest.raises(SystemExit, match="no part for task 2"):
        sbatch([1, 2], "--worker=auto/2")
    assert sbatch([1, 2], "--worker=auto/3") == "1/3 2/3"


def test_an_automatic_worker_needs_an_array(tmp_path, monkeypatch):
    monkeypatch.delenv("SLURM_ARRAY_TASK_ID", raising=False)
    with pytest.raises(SystemExit, match="is for a task of a Slurm array"):
        main(["run", "--config=quickstart", f"--workdir={tmp_path}", "--worker=auto"])


TASK = """
import functools, os, sys, jax, numpy
from jaxlib import _jax
from l2d_jax.training import hosts
assert "--hosts=auto" in sys.argv and os.environ["JAX_PLATFORMS"] == "cuda"
jax.config.update("jax_platforms", "cpu")
_jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
hosts.join(None, None, None)
os.write(1, f"tasks {hosts.joined(numpy.array([jax.process_index()]))}\\n".encode())
"""


@pytest.mark.slow
def test_the_tasks_that_srun_starts_find_each_other(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "task.py").write_text(TASK)
    environment = commands(
        tmp_path,
        srun='for node in 0 1; do SLURM_PROCID=$node SLURM_NODEID=$node "$@" & done; wait',
        l2d=f'exec "{sys.executable}" "{tmp_path}/task.py" "$@"',
    )
    environment |= STEP | {"PYTHONPATH": str(LAUNCH.parent), "JAX_COORDINATOR_PORT": str(port)}
    environment["JAX_COORDINATOR_BIND_ADDRESS"] = f"127.0.0.1:{port}"
    printed = subprocess.check_output([LAUNCH / "slurm_hosts.sh", "a", "b"], env=environment, text=True)
    assert printed.count("tasks [0 1]") == 2
