"""`l2d report`: one report of several workdirs."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from l2d_jax.datasets.nih import NAME as NIH
from l2d_jax.errors import require
from l2d_jax.files import local_path
from l2d_jax.notices import counted
from l2d_jax.report.folder import ReportFolder
from l2d_jax.studies.study import Row
from l2d_jax.studies.workdir import growth, migrate
from l2d_jax.studies.workdir.directory import Workdir
from l2d_jax.studies.workdir.results import Finished, Results, joined, read_results, write_results

Folder = str | os.PathLike[str]

# The columns that name a row in either study, besides the settings with a dot in their path.
_KEYS = (
    *("expert", "experts", "shift", "labels_per_class", "context_per_class", "seed", "target", "predictor"),
    *("selection", "artificial", "method", "query_share", "query_predictor", "corruption", "panel_size"),
)
_LISTS = ("seeds", "methods", "predictors", "tune", "dataset", *_KEYS)


def report_studies(workdirs: Folder | Sequence[Folder], out: Folder) -> pd.DataFrame:
    """Does what `l2d report` does, and returns the merged rows of results.csv. Nothing is trained.

    Args:
      workdirs: of one study on one data set. A setting in which they differ becomes a column.
      out: the folder for results.csv, report.html, the tables, and each figure as a PDF.
    """
    return merge_reports(workdirs, out).table


def merge_reports(workdirs: Folder | Sequence[Folder], out: Folder) -> Results:
    folders = [
        Workdir(path) for path in ([workdirs] if isinstance(workdirs, str | os.PathLike) else workdirs)
    ]
    require(folders, "Give one workdir or more.")
    target, parts = local_path(out), [read_results(folder) for folder in folders]
    require(
        not (target / "config.json").exists()
        or [target.resolve()] == [each.path.resolve() for each in folders],
        f"{target} has a config.json, like a workdir whose results this would overwrite. "
        "Give --out another folder.",
    )
    for folder, part in zip(folders, parts, strict=True):
        difference = _difference_in_subject(parts[0], part)
        require(not difference, f"{folders[0].path} and {folder.path} cannot be merged: {difference}.")
    if earlier := migrate.earlier_report_files(target):
        ReportFolder(target, "study").adopt(earlier)
    return write_results(_merged(parts), Workdir(target).report_folder(), figures=True)


def _difference_in_subject(first: Finished, second: Finished) -> str:
    configs = [growth.comparable(part.about["config"]) for part in (first, second)]
    if any(configs[0].get(path) != configs[1].get(path) for path in ("study", "protocol")):
        return "they are of different studies"
    if first.subject.split != second.subject.split:
        return "one is scored on validation cases, and the other on test cases"
    if first.about["data"] == second.about["data"]:
        return ""
    if first.subject.dataset != second.subject.dataset:
        return f"one is of {first.subject.dataset} and the other of {second.subject.dataset}"
    digested = [
        {
            path: value
            for path, value in config.items()
            if path not in growth.FREE and _shapes_digest(path, config)
        }
        for config in configs
    ]
    return (
        "they ran on different data, or with other weights of the encoder"
        if digested[0] == digested[1]
        else ""
    )


def _shapes_digest(path: str, config: growth.Config) -> bool:
    if path == "experts":
        return config["dataset"] == NIH  # where each reader has images of their own
    is_of_data = path.startswith(("files.", "most_cases", "classifier", "nih.", "encoder."))
    return is_of_data or path.endswith(("backbone.name", "error_backbone"))


def _merged(parts: Sequence[Finished]) -> Finished:
    configs = [growth.comparable(part.about["config"]) for part in parts]
    differing = _differing(configs)
    swept = list(dict.fromkeys([*(path for part in parts for path in part.subject.swept), *differing]))

    def merged(groups: Sequence[list[Row]]) -> list[Row]:
        rows: dict[tuple[Any, ...], Row] = {}
        for config, group in zip(configs, groups, strict=True):
            for row in group:
                row = row | {path: _value(config, path, row) for path in swept if _applies(path, row)}
                rows.setdefault(tuple(row.get(column) for column in (*_KEYS, *swept)), row)
        return list(rows.values())

    rows, remarks = merged([part.rows for part in parts]), [text for part in parts for text in part.remarks]
    if repeats := sum(len(part.rows) for part in parts) - len(rows):
        remarks.append(f"Left out {counted(repeats, 'row')} that an earlier workdir has too.")
    real_experts = [name for part in parts for name in part.subject.real_experts]
    subject = parts[0].subject._replace(swept=swept, real_experts=real_experts)
    whole, troubles = merged([part.whole for part in parts]), joined(part.troubles for part in parts)
    return Finished(parts[0].about, subject, rows, whole, list(dict.fromkeys(remarks)), troubles)


def _differing(configs: Sequence[growth.Config]) -> list[str]:
    paths = dict.fromkeys(path for config in configs for path in config)
    return [
        path
        for path in paths
        if not path.startswith(growth.FREE)
        and not (path in _LISTS and (path != "context_per_class" or isinstance(configs[0][path], list)))
        and len({repr(_setting(config, path)) for config in configs if path in config}) > 1
    ]


def _setting(config: growth.Config, path: str) -> Any:
    """A tuned setting is one choice, whichever value each run took."""
    return f"best of {','.join(map(str, config[path]))}" if path in config["tune"] else config[path]


def _value(config: growth.Config, path: str, row: Row) -> Any:
    if path not in config:
        return None
    value = _setting(config, path)
    return row.get(path) if isinstance(value, list) else value


def _applies(path: str, row: Row) -> bool:
    """The settings of a method, a predictor or an expert apply to its own rows."""
    if not path.startswith(growth.BY_NAME):
        return True
    kind, name = path.split(".")[:2]
    return name in (row.get(kind), row.get(f"query_{kind}"), row.get(f"{kind}s"))
