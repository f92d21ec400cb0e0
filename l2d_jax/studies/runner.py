"""Runs a study in a workdir, and writes its results and its report."""

import contextlib
import dataclasses
import logging
import os
from typing import NamedTuple

import pandas as pd

from l2d_jax import notices
from l2d_jax.backend import platform
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.progress import progress_bar
from l2d_jax.studies.embedded import CaseSource
from l2d_jax.studies.kinds import STUDIES
from l2d_jax.studies.plan import PlannedRun
from l2d_jax.studies.sharing import share_out
from l2d_jax.studies.stages import carry_out
from l2d_jax.studies.study import Study
from l2d_jax.studies.trial import Result
from l2d_jax.studies.workdir.directory import Workdir
from l2d_jax.studies.workdir.records import key_columns, record_name
from l2d_jax.studies.workdir.results import Results, joined, read_results, write_results
from l2d_jax.training import hosts
from l2d_jax.training.background import in_background, postponed_termination
from l2d_jax.training.compilation import cache_compilations
from l2d_jax.training.health import warning_of
from l2d_jax.training.monitor import ProgressMonitor
from l2d_jax.training.trainer import Trainer

log = logging.getLogger(__name__)


class Prepared(NamedTuple):
    study: Study
    data: Dataset
    plan: list[PlannedRun]
    notices: list[str]  # about the data


def prepare(study: Study, folder: Workdir | None) -> Prepared:
    """Reads the data, suits the study to it and to what the workdir holds, and lists the runs."""
    study = study.checked()
    with notices.collected() as warned:
        data = study.open_dataset()
        study = study.suited_to(data)
    study = folder.continued(study, data) if folder else study
    return Prepared(study, data, STUDIES[study.name].plan(study, data), warned)


def run_study(
    study: Study, workdir: str | os.PathLike[str], worker: tuple[int, int] = (0, 1), profile: bool = False
) -> Results:
    """Runs what the workdir does not hold yet of the share of worker (i, n)."""
    folder = Workdir(workdir)
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.keeping_tracebacks())
        prepared = prepare(study, folder)
        share = share_out(prepared.plan, worker[1])[worker[0]]
        cache_compilations(study.cache / "compiled")
        platform.log_devices(study.engine.devices)
        if hosts.are_several():  # or the others would wait for a host that has gone
            stack.enter_context(postponed_termination())
        if hosts.is_primary():
            stack.enter_context(folder.locks.working_as(*worker))
        if not share:
            log.info("There are more workers than parts to share out, and this one has nothing to do.")
            return Results(pd.DataFrame(), "")
        _run_share(prepared, folder, share, profile)
        if not hosts.is_primary():
            return Results(pd.DataFrame(), "")
        with folder.locks.turn():
            return write_results(read_results(folder), folder.report_folder())


def _run_share(prepared: Prepared, folder: Workdir, share: list[PlannedRun], profile: bool) -> None:
    study, data, plan, warned = prepared
    engine = (
        dataclasses.replace(study.engine, cores=1) if profile else study.engine
    )  # a trace is of one stage
    trainer, writes = Trainer(engine, folder.checkpoints), hosts.is_primary()
    if writes:  # other hosts only lend their devices
        monitor = ProgressMonitor(folder.path / "tensorboard", profile)
        trainer = dataclasses.replace(trainer, monitor=monitor, lock=folder.locks.turn)
    source = CaseSource(study, trainer, data)
    experts = STUDIES[study.name].experts(study, source)
    if writes:
        folder.claim(study, data, plan, source.fingerprint, warned)
    hosts.wait()  # so that all read the records once they are up to date,
    finished = folder.records.finished(share)
    hosts.wait()  # and before one is added
    columns, wanted = key_columns(study, plan), [run for run in share if run.name not in finished]
    _say_where_it_resumes(folder, share, wanted)

    def finish(run: PlannedRun, result: Result) -> None:
        if writes:
            folder.records.write(run, result, data, columns)
        bar.update()  # only now, so that a kill loses no run that was counted

    with progress_bar("runs", "run", len(share), len(finished)) as bar, in_background(finish) as submit:
        carry_out(wanted, source, experts, trainer, submit)


def _say_where_it_resumes(folder: Workdir, share: list[PlannedRun], wanted: list[PlannedRun]) -> None:
    """With the warnings of the finished runs, which no training will give again."""
    unfinished = set(map(record_name, wanted))
    if finished := [name for name in map(record_name, share) if name not in unfinished]:
        log.info("Resuming %s: %d of %d runs are finished.", folder.path, len(finished), len(share))
    if damaged := unfinished & folder.records.stored():
        log.info("Making %s again, for a damaged or missing file.", notices.counted(len(damaged), "run"))
    records = filter(None, map(folder.records.read, finished))
    for trouble in joined(record["troubles"] for record in records).items():
        notices.warn(warning_of(*trouble))
