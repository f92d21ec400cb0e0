"""The finished rows of workdirs, as results.csv and as a report. Nothing here trains or reads the data."""

import logging
from typing import Any, NamedTuple

import pandas as pd

from l2d_jax.io.writing import escaped
from l2d_jax.report.content import Report, Subject
from l2d_jax.report.folder import ReportFolder
from l2d_jax.report.render import as_figures, as_html, as_latex, as_markdown, as_text
from l2d_jax.studies.kinds import STUDIES
from l2d_jax.studies.study import Row
from l2d_jax.studies.workdir.directory import REPORT_FILES, Workdir
from l2d_jax.studies.workdir.records import FORMAT_VERSION

log = logging.getLogger(__name__)


class Finished(NamedTuple):
    about: dict[str, Any]  # as in config.json
    subject: Subject
    rows: list[Row]
    whole: list[Row]  # those of seeds that lack no run: the tables take only these, so that cells compare
    remarks: list[str]


class Results(NamedTuple):
    table: pd.DataFrame  # as in results.csv
    summary: str  # the report's tables as plain text


def read_results(folder: Workdir) -> Finished:
    """Of all workers' records so far."""
    about, stored = folder.about(), folder.records.stored()
    config, records, rows, whole, unfinished = about["config"], about["runs"], [], [], []
    for seed, names in records.items():
        of_seed = [row for name in names for row in folder.records.rows(name)]
        rows += of_seed
        if stored.issuperset(names):
            whole += of_seed
        else:
            unfinished.append(f"seed={seed}")
    dataset = about["dataset"]
    remarks = [f"Warning: {notice}" for notice in dataset["notices"]]
    if unfinished:
        everything = [name for names in records.values() for name in names]
        remarks.append(
            f"Incomplete: {len(set(everything) - stored):,} of {len(everything):,} "
            f"runs are missing from {folder.path.name}. "
            f"The tables leave out {', '.join(unfinished)}."
        )
    swept = [path for path, value in config.items() if "." in path and isinstance(value, list)]
    swept = [path for path in swept if path not in config["tune"]]
    subject = Subject(dataset["name"], swept, dataset["real_experts"], config["score_on"])
    return Finished(about, subject, rows, whole, remarks)


def write_results(finished: Finished, out: ReportFolder, figures: bool = False) -> Results:
    study, subject = finished.about["config"]["study"], finished.subject
    if finished.whole:
        report = STUDIES[study].report(pd.DataFrame(finished.whole, dtype=object).convert_dtypes(), subject)
    else:
        report = Report(f"The {study} study on {subject.dataset}", "No seed is finished yet.", [], [])
    report = report._replace(remarks=[*finished.remarks, *report.remarks])
    table = pd.DataFrame(finished.rows, dtype=object).drop(columns="details", errors="ignore")
    table = table.assign(format_version=FORMAT_VERSION)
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
