"""Each command's flags, and the calls that it makes. Nothing heavy is imported until one runs."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import l2d_jax
from l2d_jax.errors import require
from l2d_jax.io.layout import HELP, SINGLE, Layout

Values = dict[str, Any]  # of the flags that were given
log = logging.getLogger(__name__)


class Flag(NamedTuple):
    kind: str  # "string", "list", "float", "integer" or "bool"
    help: str


INPUT = {
    "probabilities": Flag(
        "string",
        "A table of case and a column for each class, or one score, or a top class and its confidence.",
    ),
    "logits": Flag("string", "In place of --probabilities: the same table, of logits."),
    "features": Flag("string", "An .npz with case and features, or a table of case and numbers."),
    "images": Flag("string", "A folder of images, named after their cases or in the cases' image column."),
    "text_column": Flag("string", "A column of the cases with their text. The model remembers it."),
    "feature_columns": Flag(
        "list", "Columns of the cases with numbers or categories. The model remembers them."
    ),
}
ENCODER = {
    "encoder": Flag(
        "string",
        "A hub name or a folder. For --images, also resnet18 (the default), resnet50 or dinov2_small. For "
        "--text_column, any BERT, by default all-MiniLM-L6-v2.",
    ),
    "image_size": Flag(
        "integer", "The side that images are resized to. By default their own, within 96 to 224."
    ),
}
LAYOUT = {name: Flag("string" if name in SINGLE else "list", text) for name, text in HELP.items()}
_CASES = {"cases": Flag("string", "A table of case and label, and optionally group, split and others.")}
_LOG = _CASES | {
    "reviews": Flag(
        "string",
        "A table of case, expert and answer, or of case and a column a reviewer. "
        "Or a folder with a file for each reviewer.",
    )
}
_MODEL = {"model": Flag("string", "The model's folder.")}
_PRIORS = {"priors": Flag("string", "Self-assessments: expert, accuracy, weight and optionally label.")}
_SEED = {"seed": Flag("integer", "Of the random draws in training. By default 0.")}
_BUDGET = {"budget": Flag("float", "The largest share of the cases that go to any reviewer, from 0 to 1.")}
_TERMS = {
    "rota": Flag("string", "A table of expert, capacity and optionally cost. Others are off duty."),
    "costs": Flag("string", "A table of label, decision and cost. An error that is not listed costs 1."),
    "fee": Flag(
        "float",
        "The price of an answer in units of one error, unless the rota gives a cost. By default 0 for route, "
        "and 0.02 for decide and evaluate.",
    ),
    "surcharge": Flag("float", "Is added to every fee, the rota's costs included, so that fewer are asked."),
}
_AVAILABLE = {"available": Flag("string", "A table of case and expert: the only pairs allowed.")}
_QUEUE = {
    "cases": Flag("string", "The cases, with any columns that the model reads. By default all of the input.")
}
_TABLE = {
    "out": Flag("string", "The table to write: .csv, .tsv, .json, .jsonl, .parquet or .xlsx. - prints CSV."),
    "verbatim": Flag("bool", "In CSV, do not escape ids that a spreadsheet would run as formulas."),
}
_OF_FIT = {
    "method": Flag("string", "bayes (the default), or any method of the studies."),
    "covariates": Flag("list", "Columns of the cases that bear on reviewers' skill."),
    "artificial": Flag("bool", "Also learn from the artificial answers in the table that impute wrote."),
}
_OF_EVALUATE = {
    "target_error": Flag("float", "Finds the least reviewing that keeps the error under this share."),
    "target_recall": Flag(
        "string", "As CLASS:0.95. Finds the least reviewing that keeps this class's recall above that share."
    ),
    "against_others": Flag("bool", "Scores each answer against the others' vote, in place of the labels."),
    "slices": Flag("list", "Columns of the cases to compare accuracy across, or time for periods."),
    "out": Flag("string", "A folder for evaluation.json, report.html and tables.tex."),
}
_OF_SUGGEST = {
    "count": Flag("integer", "How many cases to suggest."),
    "expert": Flag("string", "With --reviews: the reviewer whose answers so far guide the choice."),
}
_OF_IMPUTE = {
    "predictor": Flag("string", "bayes (the default), or any predictor of the limited-expert study."),
    "experts": Flag("list", "The reviewers to fill in. By default all."),
}
_AUDIT = {"audit": Flag("float", "A share of the cases, drawn at random, for a random reviewer to answer.")}
_SO_FAR = {"reviews": Flag("string", "The answers so far to these cases, in any form that fit takes.")}
_INPUT_FILES = {"cases", "reviews", "available", "rota", "costs", "model", "probabilities", "features"}


class Command(NamedTuple):
    purpose: str
    required: tuple[str, ...]
    flags: dict[str, Flag]
    call: Callable[[Values], None]
    operands: str = ""  # the keyword that gets the words which belong to no flag, if it takes any

    @property
    def layout(self) -> dict[str, Flag]:
        return LAYOUT if "cases" in self.flags else {}


def with_layout(values: Values) -> Values:
    """Gathers the flags that describe the files into one argument."""
    if "logits" in values:
        require(values.keys().isdisjoint({"probabilities", "scores"}), "Give --logits or --probabilities.")
        values |= {"probabilities": values.pop("logits"), "scores": "logits"}
    given = {name: values.pop(name) for name in LAYOUT if name in values}
    return values | {"layout": Layout.from_flags(given)}


def _check(values: Values) -> None:
    from l2d_jax.report.summary import summarise_check

    # The warnings are this command's result, so they go to standard output, and only there.
    notices = logging.getLogger("l2d_jax.notices")
    notices.disabled = True
    try:
        print(summarise_check(l2d_jax.check(**values)))
    finally:
        notices.disabled = False


def _report(values: Values) -> None:
    from l2d_jax.studies.workdir.merging import merge_reports

    print(merge_reports(values["workdirs"], values["out"]).summary)


def _fit(values: Values) -> None:
    _save(l2d_jax.fit, values, values.pop("model"))


def _onboard(values: Values) -> None:
    folder = values.pop("out")
    require(
        not _is_same_path(folder, values["model"]),
        "--out must be another folder than --model, which stays as it is.",
    )
    _save(l2d_jax.onboard, values, folder)


def _save(make: Callable[..., Any], values: Values, folder: str) -> None:
    from l2d_jax.team.storage.folder import require_writable

    require_writable(folder)
    model = make(**values)
    l2d_jax.save_model(model, folder)
    counts = len(model.history.ids), len(model.history.reviews), len(model.experts)
    log.info("Wrote %s: %s, from %d cases and %d reviews, with %d reviewers.", folder, model.method, *counts)


def _evaluate(values: Values) -> None:
    from l2d_jax.evaluation.report import require_report_folder, summarise

    if folder := values.pop("out", None):
        require_report_folder(folder)
    evaluation = l2d_jax.evaluate(**values)
    print(summarise(evaluation, folder))
    if folder:
        l2d_jax.write_report(evaluation, folder)
        log.info("Wrote evaluation.json, report.html and tables.tex in %s.", folder)


def _route(values: Values) -> None:
    _log_counts(_write(l2d_jax.route, values), "The model decides %d of %d cases, and %d go to reviewers.")


def _decide(values: Values) -> None:
    _log_counts(_write(l2d_jax.decide, values), "Settled %d of %d cases, and asked about %d.")


def _log_counts(table: Any, line: str) -> None:
    sent, waiting = table[["expert", "note"]].count()
    rest = (
        f" Not settled: {waiting} more, waiting for capacity or budget. See the column note."
        if waiting
        else ""
    )
    log.info(line + rest, len(table) - sent - waiting, len(table), sent)


def _suggest(values: Values) -> None:
    log.info("Suggested %d cases.", len(_write(l2d_jax.suggest, values)))


def _impute(values: Values) -> None:
    answers = _write(l2d_jax.impute, values)
    log.info("Of %d answers, %d are artificial.", len(answers), answers["artificial"].sum())


def _write(make: Callable[..., Any], values: Values) -> Any:
    path, verbatim = values.pop("out"), values.pop("verbatim", False)
    _require_harmless(path, values)
    table = make(**values)
    l2d_jax.write_table(table, path, verbatim=verbatim)
    return table


def _require_harmless(path: str, values: Values) -> None:
    from l2d_jax.io.writing import require_table_path
    from l2d_jax.team.storage.folder import is_part_of_a_model

    for name in values.keys() & _INPUT_FILES:
        require(
            not _is_same_path(path, values[name]), f"--out would replace the file of --{name}. Name another."
        )
    require(
        not _is_same_path(str(Path(path).parent), values.get("reviews")) or path == "-",
        "--out is in the folder of --reviews, where it would replace or become a reviewer's file. "
        "Name another.",
    )
    require(
        not is_part_of_a_model(Path(path).expanduser()),
        f"--out={path} would damage a model. Name another file.",
    )
    require_table_path(path)


def _is_same_path(path: str, other: Any) -> bool:
    return isinstance(other, str) and Path(path).expanduser().resolve() == Path(other).expanduser().resolve()


COMMANDS = {
    "check": Command(
        "Validates the files, and prints the counts, each reviewer's accuracy and anything suspicious.",
        ("cases", "reviews"),
        _LOG | INPUT | {"samples": Flag("string", "A new .png, for some --images as the network sees them.")},
        _check,
    ),
    "fit": Command(
        "Learns who is right where, and saves the model.",
        ("cases", "reviews", "model"),
        _LOG | _MODEL | INPUT | ENCODER | _PRIORS | _SEED | _OF_FIT,
        _fit,
    ),
    "evaluate": Command(
        "Says whether deferring helps, on the test split or else on all cases.",
        ("model", "cases", "reviews"),
        _MODEL | _LOG | INPUT | _BUDGET | _TERMS | _OF_EVALUATE,
        _evaluate,
    ),
    "route": Command(
        "Assigns each case to the model or to a reviewer.",
        ("model", "out"),
        _MODEL | _QUEUE | INPUT | _BUDGET | _TABLE | _AVAILABLE | _TERMS | _AUDIT,
        _route,
    ),
    "decide": Command(
        "Weighs the answers so far with the model, and says whom to ask next.",
        ("model", "out"),
        _MODEL | _QUEUE | _SO_FAR | INPUT | _BUDGET | _TABLE | _AVAILABLE | _TERMS | _AUDIT,
        _decide,
    ),
    "onboard": Command(
        "Adds or updates reviewers from a few answers, without retraining.",
        ("model", "cases", "reviews", "out"),
        _MODEL | _LOG | INPUT | _PRIORS | {"out": Flag("string", "The new model's folder.")},
        _onboard,
    ),
    "suggest": Command(
        "Chooses the cases that a reviewer should answer next.",
        ("cases", "count", "out"),
        _LOG | INPUT | ENCODER | _TABLE | _OF_SUGGEST,
        _suggest,
    ),
    "export": Command(
        "Writes a prepared tensorflow-datasets set as cases, reviews and images.",
        ("tfds", "data_dir", "out"),
        {
            "tfds": Flag("string", "The set's name, such as cifar10_h."),
            "data_dir": Flag("string", "The folder in which it was prepared."),
            "out": Flag("string", "A new folder for cases.csv, reviews.csv and images/."),
        },
        lambda values: l2d_jax.export_tfds(values["tfds"], values["data_dir"], values["out"]),
    ),
    "impute": Command(
        "Fills a sparse log with artificial answers.",
        ("cases", "reviews", "out"),
        _LOG | INPUT | ENCODER | _TABLE | _SEED | _OF_IMPUTE,
        _impute,
    ),
    "report": Command(
        "Merges the results of studies' workdirs, and draws their tables and figures again.",
        ("out",),
        {"out": Flag("string", "A folder for results.csv, report.html, the tables and figures/*.pdf.")},
        _report,
        operands="workdirs",
    ),
}
