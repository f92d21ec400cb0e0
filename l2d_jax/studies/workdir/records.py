"""What a workdir keeps of each finished run: its rows, its decisions on the test cases, and its weights."""

import collections
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.errors import L2DError, require
from l2d_jax.files import atomically, digest, write_text
from l2d_jax.studies.plan import PlannedRun, problems_of
from l2d_jax.studies.study import Row, Study
from l2d_jax.studies.trial import Scored
from l2d_jax.studies.workdir.migrate import migrated_record

FORMAT_VERSION = 1
Columns = dict[str, str]  # those that name a run, each with its Arrow type

# Those of predictions/ that vary by case, each with its Arrow type and its values.
_CASE_COLUMNS: dict[str, tuple[str, Callable[[Scored, Dataset], Any]]] = {
    "case": ("string", lambda scored, data: scored.cases if data.ids is None else data.ids[scored.cases]),
    "label": ("string", lambda scored, data: pa.array(data.classes).take(data.labels[scored.cases])),
    "prediction": ("string", lambda scored, data: pa.array(data.classes).take(scored.routed.prediction)),
    "score": ("float32", lambda scored, _: scored.routed.margins.astype(np.float32)),
    "deferred": ("bool", lambda scored, _: scored.deferred),
    "expert_correct": ("bool", lambda scored, _: scored.routed.expert_correct),
    "team_correct": ("bool", lambda scored, _: scored.routed.team_correct(scored.deferred)),
}
_VERSION = {"format_version": str(FORMAT_VERSION)}


def record_name(run: PlannedRun) -> str:
    """A run whose scope has grown has no record yet, and so is scored again."""
    return f"run_{digest(run.name, sorted(run.scope.items()))}"


def key_columns(study: Study, plan: Sequence[PlannedRun]) -> Columns:
    """All files of predictions have the same ones, so that they can be read as one table."""
    values = collections.defaultdict(set)
    for column, value in (item for run in plan for item in run.row.items()):
        values[column].add(value)
    for column, options in (study.scope() | dict(study.sweep)).items():
        values[column].update(options)
    for column, value in (item for problem in problems_of(plan) for item in problem.unnamed.items()):
        values[column].add(value)
    types = {column: pa.array(list(options)).type for column, options in values.items()}
    return {column: str(pa.string() if kind == pa.null() else kind) for column, kind in types.items()}


class Records:
    def __init__(self, workdir: Path) -> None:
        self._workdir = workdir

    def finished(self, runs: Iterable[PlannedRun]) -> set[str]:
        """The names of those that have a record."""
        stored = self.stored()
        return {run.name for run in runs if record_name(run) in stored}

    def stored(self) -> set[str]:
        return {path.stem for path in self._workdir.glob("records/*.json")}

    def read(self, record: str) -> dict[str, Any]:
        return migrated_record(read_document(self._record(record)))

    def rows(self, record: str) -> list[Row]:
        """None until it is finished."""
        return self.read(record)["rows"] if self._record(record).exists() else []

    def write(self, run: PlannedRun, results: Sequence[Scored], data: Dataset, columns: Columns) -> None:
        """The record comes last, so a run that has one has the rest too."""
        schema = _schema(columns)
        self._write_predictions(
            run.name, pa.concat_tables(_predictions(each, data, schema) for each in results)
        )
        routers = list(dict.fromkeys(each.router for each in results))
        leaves = jax.tree.leaves_with_path([router.weights() for router in routers])
        arrays = {
            jax.tree_util.keystr(path, simple=True, separator="/"): np.array(leaf, order="C")
            for path, leaf in leaves
        }
        with atomically(self.weights_path(run.name)) as scratch:
            scratch.write_bytes(safetensors.numpy.save(arrays, _VERSION))
        write_document(
            self._record(record_name(run)),
            run=run.name,
            rows=[each.row for each in results],
            cases=[len(each.cases) for each in results],
            weights=[routers.index(each.router) for each in results],
        )

    def bring_up_to_date(
        self, plan: Sequence[PlannedRun], carried_over: Mapping[str, list[Row]], columns: Columns
    ) -> None:
        """Gives stored runs the columns of newly swept settings. It can be cut short and repeated."""
        schema, finished = _schema(columns), self.finished(plan)
        self._keep_only([run for run in plan if run.name in finished])
        for run in plan:
            path, predictions = self._record(record_name(run)), self.predictions_path(run.name)
            if run.name not in finished:
                if run.name in carried_over:
                    write_document(path, run=run.name, rows=[run.row | row for row in carried_over[run.name]])
                continue
            record = read_document(path)
            if not run.row.keys() <= record["rows"][0].keys():
                write_document(path, **record | {"rows": [run.row | row for row in record["rows"]]})
            if predictions.exists() and pq.read_schema(predictions) != schema:
                table = pq.read_table(predictions)
                stored = dict(zip(table.column_names, table.columns, strict=True))
                self._write_predictions(run.name, _table(schema, run.row, stored))

    def _keep_only(self, runs: Sequence[PlannedRun]) -> None:
        """Other runs have changed their scope or been taken back. Their checkpoints stay."""
        kept = {self._record(record_name(run)) for run in runs}
        kept |= {path(run.name) for run in runs for path in (self.predictions_path, self.weights_path)}
        for files in ("records/run_*.json", "predictions/run_*.parquet", "weights/run_*.safetensors"):
            for path in set(self._workdir.glob(files)) - kept:
                path.unlink()

    def predictions_path(self, run: str) -> Path:
        return self._workdir / "predictions" / f"run_{digest(run)}.parquet"

    def weights_path(self, run: str) -> Path:
        return self._workdir / "weights" / f"run_{digest(run)}.safetensors"

    def _record(self, record: str) -> Path:
        return self._workdir / "records" / f"{record}.json"

    def _write_predictions(self, run: str, table: pa.Table) -> None:
        with atomically(self.predictions_path(run)) as scratch:
            pq.write_table(table, scratch, compression="zstd")


def _schema(columns: Columns) -> pa.Schema:
    types = columns | {name: kind for name, (kind, _) in _CASE_COLUMNS.items()}
    return pa.schema({name: pa.type_for_alias(kind) for name, kind in types.items()}, _VERSION)


def _predictions(scored: Scored, data: Dataset, schema: pa.Schema) -> pa.Table:
    return _table(schema, scored.row, {name: of(scored, data) for name, (_, of) in _CASE_COLUMNS.items()})


def _table(schema: pa.Schema, row: Row, by_case: Mapping[str, Any]) -> pa.Table:
    """A column that is not given case by case has the row's value."""
    count = len(by_case["case"])
    columns = {
        field.name: by_case[field.name] if field.name in by_case else pa.repeat(row.get(field.name), count)
        for field in schema
    }
    return pa.table(columns).cast(schema)


def write_document(path: Path, **content: Any) -> None:
    document = content | {"format_version": FORMAT_VERSION}
    write_text(path, json.dumps(document, indent=1, default=lambda array: array.tolist()) + "\n")


def read_document(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise L2DError(f"{path} is damaged, or was not written by l2d. Use a new workdir.") from error
    require(version <= FORMAT_VERSION, f"{path} has format {version}. Upgrade l2d_jax to read it.")
    return content
