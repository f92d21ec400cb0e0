"""A dead holder's lock is given up and a live one's is not, with flock and without."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
import threading

import pytest

from l2d_jax import locking
from l2d_jax.errors import L2DError
from l2d_jax.locking import BusyError, locked
from l2d_jax.studies.workdir.locks import Locks

LEASE = 1.5
# Holds locks until its input ends, as if on another machine, whose processes cannot be looked up from here.
HOLDER = f"""
import contextlib, fcntl, pathlib, socket, sys
socket.gethostname = lambda: "another-node"
def no_flock(*_):
    raise OSError({errno.ENOSYS}, "")
if sys.argv[1] == "False":
    fcntl.flock = no_flock
from l2d_jax import locking
locking.LEASE_SECONDS = {LEASE}
with contextlib.ExitStack() as held:
    for path in sys.argv[2:]:
        held.enter_context(locking.locked(pathlib.Path(path)))
    print(flush=True)
    sys.stdin.read()
"""


def break_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locking, "LEASE_SECONDS", LEASE)


@pytest.fixture(params=[True, False], ids=["flock", "lease"])
def hold(request, monkeypatch):
    """Starts a process that holds the given locks."""
    if not request.param:
        break_flock(monkeypatch, errno.ENOSYS)
    started = []

    def start(*paths):
        command = [sys.executable, "-c", HOLDER, str(request.param), *paths]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def kill(process):
    process.kill()
    process.wait()


def test_a_worker_is_protected_while_it_lives_and_replaced_once_it_is_killed(hold, tmp_path):
    locks = Locks(tmp_path)
    holder = hold(tmp_path / ".locks/worker_1_of_3", tmp_path / ".locks/embedding")
    for worker in [(1, 3), (0, 2)]:
        with pytest.raises(L2DError, match=r"Another process .* worker 1 of 3"), locks.working_as(*worker):
            pass
    assert locks.last_split() is None
    with locks.working_as(0, 3), pytest.raises(BusyError), locked(tmp_path / ".locks/embedding", "never"):
        pass
    kill(holder)
    with locks.working_as(1, 3), locks.turn("embedding"):
        assert locks.last_split() == 3


def test_a_killed_array_does_not_stop_another_split(hold, tmp_path):
    kill(hold(*(tmp_path / f".locks/worker_{worker}_of_20" for worker in range(20))))
    with Locks(tmp_path).working_as(0, 2):
        assert [path.name for path in tmp_path.glob(".locks/*.lease")] in ([], ["worker_0_of_2.lease"])
    assert Locks(tmp_path).last_split() == 2


def test_a_worker_whose_lease_was_taken_stops(tmp_path, monkeypatch):
    break_flock(monkeypatch, errno.EOPNOTSUPP)
    stopped = threading.Event()
    before = signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    try:
        with Locks(tmp_path).working_as(0, 1):
            (tmp_path / "successor").write_text("")
            (tmp_path / "successor").replace(tmp_path / ".locks/worker_0_of_1.lease")
            assert any(stopped.wait(0.1) for _ in range(600))
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (tmp_path / ".locks/worker_0_of_1.lease").exists()


def test_a_missing_lock_service_is_named_with_the_path(tmp_path, monkeypatch):
    break_flock(monkeypatch, errno.ENOLCK)
    with pytest.raises(L2DError, match=f"{tmp_path}/.locks/worker_0_of_1 cannot be locked.* lock service"):
        Locks(tmp_path).working_as(0, 1).__enter__()


def test_an_error_of_the_block_is_not_taken_for_one_of_the_lock(tmp_path):
    with pytest.raises(OSError, match="its own"), locked(tmp_path / "lock"):
        raise OSError(errno.ENOLCK, "its own")
