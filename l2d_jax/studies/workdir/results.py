"""The finished rows of workdirs, as results.csv and as a report. Nothing here trains or reads the data."""

import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from l2d_jax.io.writing import escaped
from l2d_jax.report.content import Report, Subject, Table
from l2d_jax.report.folder import ReportFolder
from l2d_jax.report.render import as_figures, as_html, as_latex, as_markdown, as_text
from l2d_jax.studies.kinds import STUDIES
from l2d_jax.studies.study import Row
from l2d_jax.studies.workdir.directory import REPORT_FILES, Workdir
from l2d_jax.studies.workdir.records import FORMAT_VERSION
from l2d_jax.training.health import warning_of

log = logging.getLogger(__name__)


Troubles = dict[str, list[str]]  # by kind, the trainings that had it


class Finished(NamedTuple):
    about: dict[str, Any]  # as in config.json
    subject: Subject
    rows: list[Row]
    whole: list[Row]  # those of seeds that lack no run: the tables take only these, so that cells compare
    remarks: list[str]
    troubles: Troubles


class Results(NamedTuple):
    table: pd.DataFrame  # as in results.csv
    summary: str  # the report's tables as plain text


def read_results(folder: Workdir) -> Finished:
    """Of all workers' records so far."""
    about = folder.about()
    config, rows, whole, unfinished = about["config"], [], [], []
    records = {name: folder.records.read(name) for names in about["runs"].values() for name in names}
    stored = {name: record for name, record in records.items() if record}
    for seed, names in about["runs"].items():
        of_seed = [row for name in names if name in stored for row in stored[name]["rows"]]
        rows += of_seed
        if stored.keys() >= set(names):
            whole += of_seed
        else:
            unfinished.append(f"seed={seed}")
    dataset = about["dataset"]
    remarks = [f"Warning: {notice}" for notice in dataset["notices"]]
    if unfinished:
        remarks.append(
            f"Incomplete: {len(records) - len(stored):,} of {len(records):,} "
            f"runs are missing from {folder.path.name}. "
            f"The tables leave out {', '.join(unfinished)}."
        )
    swept = [path for path, value in config.items() if "." in path and isinstance(value, list)]
    swept = [path for path in swept if path not in config["tune"]]
    subject = Subject(dataset["name"], swept, dataset["real_experts"], config["score_on"])
    troubles = joined(record["troubles"] for record in stored.values())
    return Finished(about, subject, rows, whole, remarks, troubles)


def joined(troubles: Iterable[Troubles]) -> Troubles:
    """Each training once, though many runs may need it."""
    by_kind: dict[str, dict[str, None]] = {}
    for kind, labels in (item for each in troubles for item in each.items()):
        by_kind.setdefault(kind, {}).update(dict.fromkeys(labels))
    return {kind: list(labels) for kind, labels in by_kind.items()}


def _report(finished: Finished) -> Report:
    study, subject = finished.about["config"]["study"], finished.subject
    if scored := [row for row in finished.whole if not row["diverged"]]:
        report = STUDIES[study].report(pd.DataFrame(scored, dtype=object).convert_dtypes(), subject)
    else:
        lead = "Every run has diverged." if finished.whole else "No seed is finished yet."
        report = Report(f"The {study} study on {subject.dataset}", lead, [], [])
    if 0 < len(scored) < len(finished.whole):
        left_out = f"{len(finished.whole) - len(scored):,} of {len(finished.whole):,} rows"
        report = report._replace(lead=f"{left_out} DIVERGED, and are in no mean. {report.lead}")
    warnings = [f"Warning: {warning_of(*trouble)}" for trouble in finished.troubles.items()]
    if subject.untuned:
        warnings.append(
            f"Swept but not tuned: {', '.join(subject.untuned)}. These are test scores, so do not choose a "
            "value by them. Name the setting in --config.tune, or give --config.score_on=validation."
        )
    listed = [[kind, label] for kind, labels in finished.troubles.items() for label in labels]
    table = Table("Trainings that went wrong", "", ["trouble", "training"], listed, 2, is_printed=False)
    return report._replace(
        remarks=[*warnings, *finished.remarks, *report.remarks], tables=report.tables + [table] * bool(listed)
    )


def write_results(finished: Finished, out: ReportFolder, figures: bool = False) -> Results:
    report = _report(finished)
    table = pd.DataFrame(finished.rows, dtype=object).drop(columns="details", errors="ignore")
    table = table[sorted(table, key=lambda column: column == "diverged")].assign(
        format_version=FORMAT_VERSION
    )
    names = table.filter(["expert"])  # the one column that holds a user's text
    files: dict[str, str | bytes] = {
        "results.csv": table.assign(**escaped(names)[0]).to_csv(index=False, lineterminator="\n"),
        "report.html": as_html(report, finished.about),
        "tables.md": as_markdown(report),
        "tables.tex": as_latex(report),
    }
    if figures:
        files |= {f"figures/{name}": figure for name, figure in as_figures(report).items()}
    out.write(files)
    log.info("Wrote %s%s in %s.", "figures/, " * figures, ", ".join(REPORT_FILES), out.path)
    return Results(table.infer_objects(), as_text(report))
