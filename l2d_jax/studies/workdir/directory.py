"""The folder of one study: its resolved config, and what guards it."""

import contextlib
import importlib.metadata
import os
import platform
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.errors import L2DError, require
from l2d_jax.files import local_path, write_text
from l2d_jax.report.folder import ReportFolder
from l2d_jax.studies.plan import PlannedRun
from l2d_jax.studies.study import Row, Study
from l2d_jax.studies.workdir import growth, migrate
from l2d_jax.studies.workdir.locks import Locks
from l2d_jax.studies.workdir.records import (
    CASE_COLUMNS,
    Records,
    key_columns,
    read_document,
    record_name,
    write_document,
)

S = TypeVar("S", bound=Study)

REPORT_FILES = ("results.csv", "report.html", "tables.md", "tables.tex")
_OUTPUTS = (*REPORT_FILES, "records", "checkpoints", "predictions", "weights")
_PACKAGES = ("l2d-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scikit-learn")


class Workdir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = local_path(path)
        self.checkpoints, self.records = self.path / "checkpoints", Records(self.path)
        self._config, self.locks = self.path / "config.json", Locks(self.path)

    @contextlib.contextmanager
    def keeping_tracebacks(self) -> Iterator[None]:
        """A scheduler's log of standard error is easily lost."""
        try:
            yield
        except L2DError:
            raise
        except Exception as error:
            path = self.path / "errors" / f"{time.strftime('%Y-%m-%dT%H-%M-%S')}_{uuid.uuid4().hex[:8]}.txt"
            with contextlib.suppress(OSError):  # a full disk must not hide the error itself
                write_text(path, traceback.format_exc())
                error.add_note(f"This traceback is kept in {path}.")
            raise

    def report_folder(self) -> ReportFolder:
        """Refuses if a user has put a file of their own in the place of one of the report's."""
        folder = ReportFolder(self.path, "study")
        if self._config.exists():  # an earlier release kept no list of what it wrote
            folder.adopt([*REPORT_FILES, *migrate.earlier_report_files(self.path)])
        folder.require_replaceable(REPORT_FILES)
        return folder

    def continued(self, study: S, data: Dataset) -> S:
        """The study, naming its runs as this workdir does. Refuses one that lacks anything that is here."""
        if not self._config.exists():
            foreign = [name for name in _OUTPUTS if (self.path / name).exists()]
            require(
                not foreign, f"{self.path} holds {', '.join(foreign)} but no config.json. Use a new workdir."
            )
            return study
        about, now = self.about(), growth.as_config(study)
        before = self._binding_config(about)
        if data.is_folder:  # it may have moved
            before["dataset"] = now["dataset"]
        changes = list(growth.refused_changes(before, now))
        require(
            not changes, f"{self.path} holds a different config: {'; '.join(changes[:3])}. Use a new workdir."
        )
        return study.replace(unnamed=about["unnamed"] | growth.newly_swept(before, study))

    def _binding_config(self, about: dict[str, Any]) -> growth.Config:
        """What a new config must hold. An addition that never finished may be taken back."""
        # The settings of a method that was taken back still bind, since it may have left checkpoints.
        return about.get("withdrawn", {}) | about["config"] | (self._last_finished(about) or {})

    def _last_finished(self, about: dict[str, Any]) -> growth.Config | None:
        records = [name for names in about["runs"].values() for name in names]
        return about["config"] if self.records.stored().issuperset(records) else about.get("last_finished")

    def claim(
        self,
        study: Study,
        data: Dataset,
        plan: Sequence[PlannedRun],
        fingerprint: Callable[[growth.Config], str],
        notices: Sequence[str],
    ) -> None:
        """Writes the resolved config. If the study has grown, what is stored first gets its new columns."""
        with self.locks.turn():
            # Again, since another worker may have come first.
            require(
                self.continued(study, data).unnamed == study.unnamed,
                f"Another process has changed {self.path}. Run the command again.",
            )
            self.report_folder().adopt([])  # a new workdir starts with an empty list
            config, columns = growth.as_config(study), key_columns(study, plan)
            runs = {str(seed): [record_name(run) for run in plan if run.seed == seed] for seed in study.seeds}
            layout = {"columns": columns, "case_columns": list(CASE_COLUMNS), "runs": runs}
            about = self.about() if self._config.exists() else _environment()
            if "config" in about:
                require(
                    about["data"] == fingerprint(about["config"]),
                    f"{self.path} was started on other data or other encoder weights. Use a new workdir.",
                )
                if all(about[key] == value for key, value in layout.items()):
                    return
                known = self._binding_config(about)
                about["withdrawn"] = {path: value for path, value in known.items() if path not in config}
                about["last_finished"] = self._last_finished(about)
                self.records.bring_up_to_date(plan, self.carried_over(study, plan), columns)
            described = {
                "name": data.name if data.is_folder else study.dataset,
                "real_experts": study.real_experts(data),
                "notices": list(notices),
            }
            about |= {"config": config, "data": fingerprint(config), "dataset": described}
            write_document(self._config, **about | {"unnamed": study.unnamed} | layout)

    def carried_over(self, study: Study, plan: Sequence[PlannedRun]) -> dict[str, list[Row]]:
        """By run, the rows that are stored, though not yet in a record of its own."""
        if not self._config.exists():
            return {}
        return migrate.carried_over(self.about(), plan, dict(study.unnamed), self.records.rows)

    def about(self) -> dict[str, Any]:
        require(self._config.exists(), f"{self.path} is not the workdir of a study: it has no config.json.")
        return migrate.migrated_about(read_document(self._config))


def _environment() -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    devices = [device.device_kind for device in jax.local_devices()]
    return {
        "versions": {"python": platform.python_version(), **versions},
        "hardware": {"machine": platform.machine(), "cores": os.cpu_count(), "devices": devices},
    }
