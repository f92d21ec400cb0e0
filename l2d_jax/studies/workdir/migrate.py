"""All that reads what an earlier release left in a workdir. It runs whenever a file is opened.

de4e010 kept one record for each seed, and no output by case. f89e09e kept no digests and no troubles.
"""

import collections
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from l2d_jax.expertise.predictors.registry import COMPLETE
from l2d_jax.files import marked_files
from l2d_jax.studies.kinds import STUDIES
from l2d_jax.studies.plan import PlannedRun
from l2d_jax.studies.study import Row
from l2d_jax.studies.workdir import growth

Document = dict[str, Any]

_TITLE = (
    rb"(Learning to defer with limited expert predictions|Deferral to unseen experts|The \w+ study on [^\n]*)"
)
_REPORT_MARKS = {
    "report.html": rb"<!doctype html>\s.{,200}<title>%s</title>" % _TITLE,
    "results.csv": rb"[^\n]*,seed,[^\n]*,format_version\r?\n",
    "tables.md": rb"# %s\r?\n" % _TITLE,
    "tables.tex": rb"%% %s\. Needs \\usepackage\{booktabs\}" % _TITLE,
    # Matplotlib dates a figure unless it is told not to, and gives it no title.
    "figures/*.pdf": rb"%PDF(?!.*/CreationDate)(?=.*/Creator \(Matplotlib)(?=.*/Title)",
}


def earlier_report_files(folder: Path) -> list[str]:
    """Those of a report by f89e09e, which kept no list of its files. Without its page, none counts."""
    found = marked_files(folder, _REPORT_MARKS)
    return found if "report.html" in found else []


def migrated_about(about: Document) -> Document:
    """config.json. A setting that came with a later release has run at its default."""
    stored = about["config"]
    defaults = growth.as_config(STUDIES[stored["study"]].settings())
    later = {
        path: value
        for path, value in defaults.items()
        if path not in stored and not path.startswith(growth.BY_NAME)
    }
    is_real = stored["dataset"] in ("nih", "imagenet16h")  # the only real experts that de4e010 knew
    missing = {
        "runs": {str(seed): [f"seed_{seed}"] for seed in stored["seeds"]},
        "columns": {},
        "case_columns": [],
        "dataset": {"name": stored["dataset"], "real_experts": stored["experts"] * is_real, "notices": []},
        "unnamed": {},
    }
    return missing | about | {"config": stored | later}


def migrated_record(record: Document) -> Document:
    for row in record["rows"]:
        if "predictor" in row:  # only `bayes` gave soft answers
            row.setdefault("artificial", {COMPLETE: None, "bayes": "soft"}.get(row["predictor"], "hard"))
        row.setdefault("diverged", False)
    return {"cases": [], "files": {}, "troubles": {}} | record


def carried_over(
    about: Document, plan: Sequence[PlannedRun], unnamed: Row, read: Callable[[str], list[Row]]
) -> dict[str, list[Row]]:
    """By run, its rows in the records of whole seeds. `read` gives a record's rows, or none."""
    names = [name for names in about["runs"].values() for name in names if name.startswith("seed_")]
    rows = [row for name in names for row in read(name)]
    by_columns: dict[tuple[str, ...], dict[tuple[Any, ...], list[Row]]] = {}
    found = {}
    for run in plan:
        key = {column: value for column, value in run.row.items() if value is not None}
        if (columns := tuple(key)) not in by_columns:
            by_columns[columns] = collections.defaultdict(list)
            for row in rows:
                by_columns[columns][tuple(row.get(name, unnamed.get(name)) for name in columns)].append(row)
        has_its_scope = all(about["config"].get(path) == list(values) for path, values in run.scope.items())
        if has_its_scope and (matching := by_columns[columns].get(tuple(key.values()))):
            found[run.name] = matching
    return found
