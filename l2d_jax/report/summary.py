"""What `check` prints."""

from typing import Any

from l2d_jax.notices import counted, some
from l2d_jax.report.content import Report, Table, interval
from l2d_jax.report.render import as_text


def summarise_check(summary: dict[str, Any]) -> str:
    splits = ", ".join(f"{count:,} {name}" for name, count in summary["splits"].items() if count)
    is_labelled = summary["labelled_cases"] == summary["cases"]
    cases = counted(summary["cases"], "labelled case" if is_labelled else "case")
    lead = (
        f"{cases}{f' ({splits})' if splits else ''} of "
        f"{counted(len(summary['classes']), 'class')}. {counted(summary['reviews'], 'review')} by "
        f"{counted(len(summary['reviewers']), 'reviewer')} cover {summary['reviewed_cases']:,} of them."
    )
    if not is_labelled:
        lead += f" {summary['labelled_cases']:,} of the cases have a true label."
    if summary["classifier_accuracy"] is not None:
        lead += f" The classifier is right on {summary['classifier_accuracy']:.1%}."
    if summary["warnings"]:
        lead += f" See the {counted(len(summary['warnings']), 'warning')} at the end."
    classes = [[name, f"{count:,}"] for name, count in summary["classes"].items()]
    reviewers = [
        [row["expert"], f"{row['answers']:,}", interval(row["accuracy"]), interval(row["agreement"])]
        for row in summary["reviewers"]
    ]
    of_reviewers = ["reviewer", "answers", "accuracy", "agreement with the others' vote"]
    tables = [
        *map(_reading, summary.get("files", ())),
        Table("Classes", "", ["class", "labelled cases"], classes, 1),
        Table("Reviewers, in percent with 95% intervals", "", of_reviewers, reviewers, 1),
    ]
    remarks = [f"Warning: {warning}" for warning in summary["warnings"]] or ["Nothing looks suspicious."]
    return as_text(Report("", lead, tables, [], remarks))


def _reading(file: dict[str, Any]) -> Table:
    rows = [["layout", file["layout"]]] if file["layout"] else []
    rows += [[part, some(columns, 12)] for part, columns in file["parts"].items()]
    rows.append(["unused columns", some(file["unused"], 12) or "none"])
    passed_over = ", ".join(f"{count:,} {kind}" for kind, count in file["passed_over"].items())
    rows.append(["rows", f"{file['rows']:,}" + (f", besides {passed_over}" if passed_over else "")])
    if file["matched"] is not None:
        rows.append(["ids", f"{file['matched']:,} of {file['ids']:,} match a case"])
    rows.append(["used", f"{file['used']:,} of {counted(file['entries'], file['entry_noun'])}"])
    rows += [["left out", f"{count:,} {reason}"] for reason, count in file["left_out"].items()]
    return Table(f"How the {file['role']} were read", "", ["file", file["name"]], rows, 2)
