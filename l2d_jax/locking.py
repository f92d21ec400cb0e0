"""Locks between processes, on one machine or several, that a dead holder gives up."""

import contextlib
import errno
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import filelock

from l2d_jax.errors import L2DError

LEASE_SECONDS = 120.0  # twice the longest that a client of NFS caches a file's times by default
_RENEWALS = 8  # in the time of one lease
_NO_FLOCK = (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)

Wait = Literal["always", "never", "for the dead"]

log = logging.getLogger(__name__)


class BusyError(L2DError):
    """Another process holds the lock."""


@contextlib.contextmanager
def locked(path: Path, wait: Wait = "always", on_loss: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Holds flock, or on a file system without it a lease, which a thread renews.

    Args:
      path: of the lock. Its lease is a file beside it.
      wait: whether to wait for a holder. "for the dead" waits only until a dead one's lease has run out.
      on_loss: called on that thread, if this process stood still for so long that its lease was taken.
    """
    with contextlib.ExitStack() as held:
        try:
            if not _flock(held, path, wait):
                _lease(held, path, wait, on_loss)
        except filelock.Timeout as error:
            raise BusyError(f"Another process holds the lock {path}.") from error
        yield


def _flock(held: contextlib.ExitStack, path: Path, wait: Wait) -> bool:
    """Whether the file system has it. filelock's own substitute outlives a holder on another machine."""
    try:
        held.enter_context(filelock.FileLock(path, blocking=wait == "always", fallback_to_soft=False))
    except OSError as error:
        if error.errno == errno.ENOLCK:  # other machines may still get flock, and would not see a lease
            raise L2DError(
                f"{path} cannot be locked: the file system has no locks available. On NFS, its lock service "
                "is not answering. Have that started, or use a folder on another file system."
            ) from error
        if error.errno not in _NO_FLOCK:
            raise
        return False
    return True


def _lease(held: contextlib.ExitStack, path: Path, wait: Wait, on_loss: Callable[[], None]) -> None:
    renewal = LEASE_SECONDS / _RENEWALS
    lease = filelock.SoftFileLease(
        f"{path}.lease",
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=renewal,
        on_compromise=lambda _: on_loss(),
    )
    try:
        held.enter_context(lease.acquire(blocking=False))
    except filelock.Timeout:
        if wait == "never":
            raise
        log.info("Waiting for %s. If its holder has died, that takes %g seconds.", path, LEASE_SECONDS)
        timeout = -1 if wait == "always" else LEASE_SECONDS + 2 * renewal
        held.enter_context(lease.acquire(timeout, poll_interval=renewal / 15))
