"""`load_run`: one row of a study's results, with its weights and its decisions."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
import safetensors.numpy
from flax import traverse_util

from l2d_jax.errors import require
from l2d_jax.notices import some
from l2d_jax.studies.study import Row
from l2d_jax.studies.workdir.directory import Workdir

_RESCORE = "Delete records/ and run the study again: it then scores the runs from their checkpoints."


class SavedRun(NamedTuple):
    """What `load_run` returns.

    Attributes:
      row: the run's columns and scores, as in results.csv.
      params: the deferral method's trained arrays, nested under the names that its Flax modules give them.
      state: its other arrays, such as batch statistics. Either is None if the method has none.
      predictions: a row for each test case, as in the workdir's predictions/.
    """

    row: dict[str, Any]
    params: Any
    state: Any
    predictions: pd.DataFrame


def load_run(
    workdir: str | os.PathLike[str], row: Mapping[str, Any] | pd.Series | None = None, **columns: Any
) -> SavedRun:
    """The weights and per-case scores of one row of a study's results.

    Args:
      workdir: the study's.
      row: a row of results.csv, or as many of its columns as single it out. Scores in it are ignored.
      columns: the same as keywords, such as `seed=0, method="softmax"`.
    """
    folder = Workdir(workdir)
    about = folder.about()
    require(about["columns"], f"{folder.path} is of a release that kept no output by case. {_RESCORE}")
    keys, wanted = about["columns"], dict({} if row is None else row) | columns
    records = list(
        filter(None, (folder.records.read(name) for names in about["runs"].values() for name in names))
    )
    unknown = (
        wanted.keys() - {*keys, "format_version"} - {name for each in records for name in each["rows"][0]}
    )
    require(
        not unknown,
        f"The results have no column {some(sorted(unknown))}. A run is named by {some(keys, 99)}.",
    )
    wanted = {column: value for column, value in wanted.items() if column in keys}
    found = [
        (record, place)
        for record in records
        for place, candidate in enumerate(record["rows"])
        if all(_equal(candidate.get(column), value) for column, value in wanted.items())
    ]
    require(found, f"No finished run in {folder.path} has {wanted}. If one should, run the study again.")
    varied = [key for key in keys if len({record["rows"][place].get(key) for record, place in found}) > 1]
    require(len(found) == 1, f"{len(found):,} rows match. Give {some(varied, 99)} too.")
    [(record, place)] = found
    require(record["cases"], f"An earlier release finished this run, and kept no output by case. {_RESCORE}")
    require(not record["rows"][place]["diverged"], "This run diverged, and has no weights or predictions.")
    return _read(folder, record, place)


def _equal(stored: Any, given: Any) -> bool:
    """A row that was read from results.csv has NaN for None, and an id may be escaped or made a number."""
    if pd.isna(given):
        return stored is None
    if isinstance(stored, str) and not isinstance(given, str):
        return bool(pd.to_numeric(stored, errors="coerce") == given)
    return given in (stored, f"'{stored}")


def _read(folder: Workdir, record: dict[str, Any], place: int) -> SavedRun:
    paths = folder.records.weights_path(record["run"]), folder.records.predictions_path(record["run"])
    require(
        folder.records.has_its_files(record),
        f"{paths[0]} or {paths[1]} is damaged or missing. Run the study again, which makes them anew.",
    )
    trees = traverse_util.unflatten_dict(safetensors.numpy.load_file(paths[0]), sep="/")
    weights, first = trees.get(str(record["weights"][place]), {}), sum(record["cases"][:place])
    predictions = pd.read_parquet(paths[1]).iloc[first : first + record["cases"][place]]
    row: Row = {column: value for column, value in record["rows"][place].items() if column != "details"}
    return SavedRun(row, weights.get("params"), weights.get("state"), predictions.reset_index(drop=True))
