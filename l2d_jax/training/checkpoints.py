"""Orbax checkpoints, addressed by run so that they resume under any chunking or device count."""

import contextlib
import shutil
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from l2d_jax.core.arrays import take
from l2d_jax.errors import L2DError, require
from l2d_jax.files import digest
from l2d_jax.training.health import Health

FORMAT_VERSION = 1
_FINISHED = "*-" + "[0-9]" * 9  # Orbax writes under a longer name, and renames when all is on disk
_ONE_AT_A_TIME = threading.Lock()  # Orbax numbers its operations by one counter for the whole process


class Saved(NamedTuple):
    step: int
    leaves: list[np.ndarray]
    health: Health


def save_arrays(path: Path, arrays: dict[str, np.ndarray], about: dict[str, Any] | None = None) -> None:
    with _orbax() as orbax:
        orbax.save(path.resolve(), arrays, custom_metadata=about)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with _orbax() as orbax:
        tree = orbax.metadata(path.resolve()).item_metadata.tree
        return orbax.restore(
            path.resolve(), {key: np.empty(leaf.shape, leaf.dtype) for key, leaf in tree.items()}
        )


@contextlib.contextmanager
def _orbax() -> Iterator[ocp.Checkpointer]:
    # Each host reads and writes by itself, without waiting for the others.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    with _ONE_AT_A_TIME:
        yield ocp.Checkpointer(
            ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
        )


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def save(self, runs: Mapping[str, Health], step: int, leaves: Sequence[np.ndarray]) -> None:
        """Stores arrays with a first axis over `runs`, and then drops these runs' earlier checkpoint."""
        chunk, health = digest(*runs), {name: each._asdict() for name, each in runs.items()}
        path = self._folder / f"{chunk}-{step:09d}"
        about = {"format_version": FORMAT_VERSION, "runs": list(runs), "step": step, "health": health}
        try:
            save_arrays(path, {str(position): leaf for position, leaf in enumerate(leaves)}, about)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            for unfinished in self._folder.glob(f"{path.name}?*"):
                shutil.rmtree(unfinished, ignore_errors=True)
            raise L2DError(
                f"The checkpoint {path} cannot be written. Is the disk full? Any earlier one is whole: "
                "make room, and run the same command again."
            ) from error
        for earlier in set(self._folder.glob(f"{chunk}-*")) - {path}:
            # Renamed first, so that an interrupted deletion leaves nothing that looks finished.
            shutil.rmtree(earlier.rename(earlier.with_name(f"{earlier.name}.old")))

    def restore(self, names: Collection[str]) -> dict[str, Saved]:
        """The furthest saved state of each of these runs that has one."""
        found: dict[str, Saved] = {}
        for path in self._finished():
            with self._reading(path):
                about = _about(path)
                if rows := {name: row for row, name in enumerate(about["runs"]) if name in names}:
                    stored = load_arrays(path)
                    leaves = [stored[str(position)] for position in range(len(stored))]
                    for name, row in rows.items():
                        health = Health(**about.get("health", {}).get(name, {}))
                        found[name] = Saved(about["step"], take(leaves, row), health)
        return found

    def steps(self) -> dict[str, int]:
        """How far each saved run has come. No array is read."""
        found: dict[str, int] = {}
        for path in self._finished():
            with self._reading(path):
                about = _about(path)
                found |= dict.fromkeys(about["runs"], about["step"])
        return found

    def _finished(self) -> list[Path]:
        return sorted(self._folder.glob(_FINISHED), key=lambda path: path.name[-9:])

    @contextlib.contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except L2DError:
            raise
        except Exception as error:  # Orbax and TensorStore raise many kinds, bare Exception included
            if path.exists():  # or another worker has just replaced its own
                raise L2DError(
                    f"The checkpoint {path} is damaged. Delete it to train its runs again."
                ) from error


def _about(path: Path) -> dict[str, Any]:
    with _orbax() as orbax:
        about = orbax.metadata(path).custom_metadata
    require(
        about["format_version"] <= FORMAT_VERSION,
        f"The checkpoint {path} has format {about['format_version']}. Upgrade l2d_jax to read it.",
    )
    return about
