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
from l2d_jax.studies.trial import Result, Scored
from l2d_jax.studies.workdir.migrate import migrated_record

FORMAT_VERSION = 1
Columns = dict[str, str]  # those that name a run, each with its Arrow type
Record = dict[str, Any]

# Those of predictions/ that vary by case, each with its Arrow type and its values.
CASE_COLUMNS: dict[str, tuple[str, Callable[[Scored, Dataset], Any]]] = {
    "case": ("string", lambda scored, data: scored.cases if data.ids is None else data.ids[scored.cases]),
    "label": ("string", lambda scored, data: pa.array(data.classes).take(data.labels[scored.cases])),
    "prediction": ("string", lambda scored, data: pa.array(data.classes).take(scored.routed.prediction)),
    "score": ("float32", lambda scored, _: scored.routed.margins.astype(np.float32)),
    "expert_chosen": (
        "string",
        lambda scored, _: pa.array([None, *scored.experts]).take(scored.routed.expert + 1),
    ),
    "p_expert": ("float32", lambda scored, _: pa.array(scored.routed.p_expert, from_pandas=True)),
    "deferred": ("bool", lambda scored, _: scored.routed.deferred),
    "expert_correct": ("bool", lambda scored, _: scored.routed.expert_correct),
    "team_correct": ("bool", lambda scored, _: scored.routed.team_correct),
}
_ANY_RUN = "run_" + "[0-9a-f]" * len(digest())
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
        """The names of those whose files are all whole. Any other is scored again from its checkpoints."""
        records = {run.name: self.read(record_name(run)) for run in runs}
        return {name for name, record in records.items() if record and self.has_its_files(record)}

    def stored(self) -> set[str]:
        """The records that were written, whole or not."""
        return {path.stem for path in self._workdir.glob("records/*.json")}

    def read(self, name: str) -> Record | None:
        """None until the run is finished, and if the record is damaged."""
        try:
            record = read_document(self._record(name))
            is_whole = "digest" not in record or record.pop("digest") == _digest_of(record)
            return migrated_record(record) if is_whole and record["rows"] else None
        except (FileNotFoundError, DamagedError, AttributeError, KeyError, TypeError):
            return None

    def rows(self, name: str) -> list[Row]:
        return record["rows"] if (record := self.read(name)) else []

    def has_its_files(self, record: Record) -> bool:
        """Whether its predictions and weights are as they were written."""
        if not any(record["cases"]):
            return True
        try:
            if record["files"]:
                return record["files"] == self._file_digests(record["run"])
            safetensors.numpy.load_file(self.weights_path(record["run"]))
            return len(pq.read_table(self.predictions_path(record["run"]))) == sum(record["cases"])
        except (OSError, pa.ArrowException, safetensors.SafetensorError):
            return False

    def write(self, run: PlannedRun, result: Result, data: Dataset, columns: Columns) -> None:
        """The record comes last, so a run that has one has the rest too."""
        scored = [each for each in result.rows if isinstance(each, Scored)]
        routers, schema = list(dict.fromkeys(each.router for each in scored)), _schema(columns)
        if scored:
            tables = (_predictions(each, data, schema) for each in scored)
            self._write_predictions(run.name, pa.concat_tables(tables))
            self._write_weights(run.name, [router.weights() for router in routers])
        else:  # an earlier release may have scored it
            self.predictions_path(run.name).unlink(missing_ok=True)
            self.weights_path(run.name).unlink(missing_ok=True)
        rows, cases, weights = zip(
            *(
                (each.row | {"diverged": False}, len(each.cases), routers.index(each.router))
                if isinstance(each, Scored)
                else (each | {"diverged": True}, 0, None)
                for each in result.rows
            ),
            strict=True,
        )
        self._write_record(
            run, {"rows": rows, "cases": cases, "weights": weights, "troubles": result.troubles}
        )

    def bring_up_to_date(
        self, plan: Sequence[PlannedRun], carried_over: Mapping[str, list[Row]], columns: Columns
    ) -> None:
        """Gives stored runs the columns of newly swept settings. It can be cut short and repeated."""
        schema, finished = _schema(columns), self.finished(plan)
        self._keep_only([run for run in plan if run.name in finished])
        for run in plan:
            if run.name not in finished:
                if run.name in carried_over:
                    self._write_record(run, {"rows": [run.row | row for row in carried_over[run.name]]})
                continue
            record, predictions = self.read(record_name(run)), self.predictions_path(run.name)
            assert record
            lacks_columns = predictions.exists() and pq.read_schema(predictions) != schema
            if lacks_columns:
                table = pq.read_table(predictions)
                stored = dict(zip(table.column_names, table.columns, strict=True))
                self._write_predictions(run.name, _table(schema, run.row, stored))
            if lacks_columns or not run.row.keys() <= record["rows"][0].keys():
                self._write_record(run, record | {"rows": [run.row | row for row in record["rows"]]})

    def _keep_only(self, runs: Sequence[PlannedRun]) -> None:
        """Other runs have changed their scope or been taken back. Their checkpoints stay."""
        kept = {self._record(record_name(run)) for run in runs}
        kept |= {path(run.name) for run in runs for path in (self.predictions_path, self.weights_path)}
        for files in ("records/{}.json", "predictions/{}.parquet", "weights/{}.safetensors"):
            for path in set(self._workdir.glob(files.format(_ANY_RUN))) - kept:
                path.unlink()

    def predictions_path(self, run: str) -> Path:
        return self._workdir / "predictions" / f"run_{digest(run)}.parquet"

    def weights_path(self, run: str) -> Path:
        return self._workdir / "weights" / f"run_{digest(run)}.safetensors"

    def _record(self, record: str) -> Path:
        return self._workdir / "records" / f"{record}.json"

    def _write_predictions(self, run: str, table: pa.Table) -> None:
        # A dictionary of values that hardly repeat would double the time, and add half to the size.
        repeating = [name for name in table.column_names if name not in ("case", "score", "p_expert")]
        with atomically(self.predictions_path(run)) as scratch:
            # Statistics would add two thirds to the time, and could spare a reader only a small file.
            pq.write_table(
                table, scratch, compression="zstd", use_dictionary=repeating, write_statistics=False
            )

    def _write_weights(self, run: str, weights: Sequence[Any]) -> None:
        arrays = {
            jax.tree_util.keystr(path, simple=True, separator="/"): np.array(leaf, order="C")
            for path, leaf in jax.tree.leaves_with_path(weights)
        }
        with atomically(self.weights_path(run)) as scratch:
            scratch.write_bytes(safetensors.numpy.save(arrays, _VERSION))

    def _write_record(self, run: PlannedRun, content: Record) -> None:
        files = self._file_digests(run.name) if any(content.get("cases", ())) else {}
        record = {"run": run.name} | content | {"files": files, "format_version": FORMAT_VERSION}
        write_document(self._record(record_name(run)), **record, digest=_digest_of(record))

    def _file_digests(self, run: str) -> dict[str, str]:
        paths = self.predictions_path(run), self.weights_path(run)
        return {path.parent.name: digest(np.fromfile(path, np.uint8)) for path in paths}


def _digest_of(record: Record) -> str:
    return digest(_as_json(record))


def _schema(columns: Columns) -> pa.Schema:
    types = columns | {name: kind for name, (kind, _) in CASE_COLUMNS.items()}
    return pa.schema({name: pa.type_for_alias(kind) for name, kind in types.items()}, _VERSION)


def _predictions(scored: Scored, data: Dataset, schema: pa.Schema) -> pa.Table:
    return _table(schema, scored.row, {name: of(scored, data) for name, (_, of) in CASE_COLUMNS.items()})


def _table(schema: pa.Schema, row: Row, by_case: Mapping[str, Any]) -> pa.Table:
    """A column that is not given case by case has the row's value."""
    count = len(by_case["case"])
    columns = {
        field.name: by_case[field.name] if field.name in by_case else pa.repeat(row.get(field.name), count)
        for field in schema
    }
    return pa.table(columns).cast(schema)


class DamagedError(L2DError):
    pass


def write_document(path: Path, **content: Any) -> None:
    write_text(path, _as_json(content | {"format_version": FORMAT_VERSION}))


def read_document(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        is_known = content["format_version"] <= FORMAT_VERSION
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedError(
            f"{path} is damaged, or was not written by l2d. Restore it, or use a new workdir."
        ) from error
    require(is_known, f"{path} has format {content['format_version']}. Upgrade l2d_jax to read it.")
    return content


def _as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, default=lambda array: array.tolist()) + "\n"
