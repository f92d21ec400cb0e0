"""What keeps the workers of one workdir out of each other's way."""

import contextlib
import logging
import os
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from l2d_jax.errors import L2DError
from l2d_jax.files import write_text
from l2d_jax.locking import BusyError, locked

log = logging.getLogger(__name__)


class Locks:
    def __init__(self, workdir: Path) -> None:
        self._workdir, self._folder = workdir, workdir / ".locks"
        self._split = self._folder / "workers"

    @contextlib.contextmanager
    def working_as(self, worker: int, workers: int) -> Iterator[None]:
        """Refuses to start beside a process that may have the same runs."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._in_place_of(f"worker_{worker}_of_{workers}"):
            with self.turn("start"):  # or two that look at the same lock would take each other for its holder
                names = {path.name.partition(".")[0] for path in self._folder.glob("worker_*")}
                others = sorted(name for name in names if not name.endswith(f"_of_{workers}"))
                with ThreadPoolExecutor(len(others) or 1) as pool:  # so that dead leases run out together
                    list(pool.map(self._require_gone, others))
                if workers > 1:
                    write_text(self._split, f"{workers}\n")
            yield

    def last_split(self) -> int | None:
        """Between how many workers the study was last split, if it ever was."""
        try:
            return int(self._split.read_text())
        except (FileNotFoundError, ValueError):
            return None

    def turn(self, stage: str = "shared") -> contextlib.AbstractContextManager[None]:
        """For a stage that several workers need, or for the files that they all write."""
        return locked(self._folder / stage.replace("/", "_"), on_loss=self._give_way)

    def _in_place_of(self, worker: str) -> contextlib.ExitStack:
        held = contextlib.ExitStack()
        try:
            held.enter_context(locked(self._folder / worker, "for the dead", self._give_way))
        except BusyError as error:
            raise L2DError(
                f"Another process is running in {self._workdir}, as {worker.replace('_', ' ')}. Wait, or "
                "give each process --worker=I/N with the same N and an I of its own."
            ) from error
        return held

    def _require_gone(self, worker: str) -> None:
        self._in_place_of(worker).close()

    def _give_way(self) -> None:
        log.error("This process lost its lock in %s, and stops. Run the command again.", self._folder)
        os.kill(os.getpid(), signal.SIGTERM)
