"""Tables as archives, databases, workbooks and Label Studio hand them over."""

import decimal
import json
import uuid
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from l2d_jax import L2DError, Layout
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.log import Log
from l2d_jax.io.matrices import read_features
from l2d_jax.io.sheets import Sheet
from tests.io.log import CASES, REVIEWS, RIGHT, WIDE, check
from tests.samples import python


def zipped(files):
    with zipfile.ZipFile("cases.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return Path("cases.zip")


@pytest.mark.parametrize(
    "files",
    [
        {"cases.csv": CASES.to_csv(index=False), "__MACOSX/._cases.csv": "x"},
        {"export/": "", "export/cases.json": CASES.to_json(orient="records")},
    ],
)
def test_a_zip_of_one_table(files):
    assert check(cases=zipped(files))["right"] == RIGHT


def test_other_zips_are_refused():
    with pytest.raises(L2DError, match=r"a\.csv.*b\.csv.*Unzip"):
        check(cases=zipped({"a.csv": "case", "b.csv": "case"}))
    Path("cases.zip").write_bytes(Path("cases.zip").read_bytes()[:40])
    with pytest.raises(L2DError, match="cannot be opened"):
        check(cases=Path("cases.zip"))


@pytest.mark.skipif(not hasattr(pyarrow, "uuid"), reason="needs pyarrow 18")
def test_the_types_of_a_database():
    ids = [uuid.UUID(int=2**127 + number) for number in range(3)]
    numbers = [decimal.Decimal(text) for text in ("0", "10", "-1.5")]
    vectors = pyarrow.array([[1.0, 0], [0, 1], [2, 2]], pyarrow.list_(pyarrow.float32(), 2))
    columns = {
        "case": pyarrow.array([each.bytes for each in ids], pyarrow.uuid()),
        "label": pyarrow.array(numbers, pyarrow.decimal128(38, 9)),
        "note": pyarrow.array(["é", None, "b"], pyarrow.string_view()),
        "vector": pyarrow.fixed_shape_tensor(pyarrow.float32(), [2]).wrap_array(vectors),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "cases.parquet")
    cells = Sheet("cases.parquet", "cases", ["case"]).read().cells
    assert list(cells["case"]) == list(map(str, ids)) and list(cells["note"]) == ["é", "", "b"]
    assert list(cells["label"]) == ["0", "10", "-1.5"]
    pyarrow.parquet.write_table(pyarrow.table(columns).select(["case", "vector"]), "features.parquet")
    assert read_features("features.parquet", Layout()).values.tolist() == vectors.to_pylist()


def test_a_parquet_table_in_parts():
    Path("wide").mkdir()
    Path("wide/_SUCCESS").touch()
    for number, part in enumerate((WIDE[:25], WIDE[25:])):
        part.to_parquet(f"wide/part-0000{number}.snappy.parquet", index=False)
    REVIEWS.to_parquet("long", partition_cols=["expert"], index=False)
    assert check(Path("wide"))["right"] == check(Path("long"))["right"] == RIGHT


def test_hidden_sheets_are_not_read():
    with pd.ExcelWriter("cases.xlsx", engine="xlsxwriter") as book:
        CASES.to_excel(book, sheet_name="Sheet1", index=False)
        CASES.assign(label="cat").to_excel(book, sheet_name="cases", index=False)
        book.sheets["cases"].hide()
    assert check(cases=Path("cases.xlsx"))["right"] == RIGHT


def annotation(person, choice, day, kind="choices", **further):
    result = {"from_name": "animal", "type": kind, "value": {kind: [choice]}}
    return {"completed_by": person, "created_at": f"2025-01-0{day}T00:00:00Z", "result": [result], **further}


@pytest.mark.parametrize(
    ("kind", "cat", "dog", "classes"),
    [("choices", "cat", "dog", ["cat", "dog"]), ("taxonomy", ["pet", "cat"], ["dog"], ["pet > cat", "dog"])],
)
def test_label_studios_ground_truth_is_the_label_and_no_review(kind, cat, dog, classes):
    done = [
        [annotation(1, dog, 1, kind), annotation(9, cat, 2, kind, ground_truth=True)],
        [annotation(9, dog, 2, kind, ground_truth=True)],
        [annotation(1, cat, 3, kind, ground_truth=False)],
    ]
    tasks = [{"id": row, "data": {"case": "abc"[row]}, "annotations": each} for row, each in enumerate(done)]
    Path("export.json").write_text(json.dumps(tasks))
    layout = Layout(label_column="ground_truth", time_column="created_at")
    log = Log.read("export.json", "export.json", InputSources(), layout)
    assert [log.classes[label] for label in log.labels[:2]] == classes and log.labels[2] == -1
    assert log.experts == ("1",) and log.reviews.time.tolist() == [1735689600, 1735689600 + 2 * 86400]


def test_dropped_rows_leave_the_cases_of_one_file_too():
    checks = pd.DataFrame({"case": "-9", "expert": ["ann", "bob"], "label": ["cat", "dog"], "answer": "cat"})
    log = pd.concat([REVIEWS.merge(CASES).assign(is_check=0), checks.assign(is_check=1)])
    summary = check(log, log, drop_rows="is_check=1")
    assert summary["cases"] == 60 and summary["right"] == RIGHT
    alone = log.query("is_check == 0 and (expert == 'bob' or case != 'c00')")
    assert check(alone, alone, drop_rows="expert=bob")["cases"] == 60


def test_standard_output_is_utf8_whatever_the_locale(monkeypatch):
    CASES.to_csv("cases.csv", index=False)
    REVIEWS.replace("ann", "Łukasz").to_csv("reviews.csv", index=False)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    process = python("-m", "l2d_jax", "check", "--cases=cases.csv", "--reviews=reviews.csv", stdout=-1)
    assert "Łukasz" in process.communicate()[0]
