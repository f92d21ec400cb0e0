"""What keeps the workers of one workdir out of each other's way."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from l2d_jax.errors import L2DError


class Locks:
    def __init__(self, workdir: Path) -> None:
        self.path, self._locks = workdir, workdir / ".locks"

    @contextlib.contextmanager
    def working_as(self, worker: int, workers: int) -> Iterator[None]:
        """Refuses to start beside a process that may have the same runs."""
        self._locks.mkdir(parents=True, exist_ok=True)
        mine = self._locks / f"worker_{worker}_of_{workers}"
        with contextlib.ExitStack() as held:
            try:
                with self.turn():
                    held.enter_context(filelock.FileLock(mine, blocking=False))
                    for other in self._locks.glob("worker_*"):
                        if not other.name.endswith(f"_of_{workers}"):
                            filelock.FileLock(other, blocking=False).acquire().lock.release()
            except filelock.Timeout as error:
                who = Path(error.lock_file).name.replace("_", " ")
                raise L2DError(
                    f"Another process is running in {self.path}, as {who}. Wait, or give each process "
                    "--worker=I/N with the same N and an I of its own."
                ) from error
            yield

    def turn(self, stage: str = "shared") -> filelock.BaseFileLock:
        """For a stage that several workers need, or for the files that they all write."""
        return filelock.FileLock(self._locks / stage.replace("/", "_"))
