"""Users' files, as people and programs save them."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from l2d_jax import L2DError, Layout, notices, write_table
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.limits import LIMITS
from l2d_jax.io.log import Log
from l2d_jax.io.sheets import Sheet

IDS = ["007", "4295367682", "NA", "é 1"]
CASES = "case,label\n007,3\n4295367682,zèbre\nNA,3\né 1,zèbre\n"
REVIEWS = "case,expert,answer\n007,01,3\n007,Zoë,zèbre\nNA,Zoë,3\n4295367682,01,3\n"
PROBABILITIES = "case,3,zèbre\n007,1,0\n4295367682,0.25,0.75\nNA,0.5,0.499\né 1,0.125,0.875\n"
CLEAN = {"cases": CASES, "reviews": REVIEWS, "probabilities": PROBABILITIES}
ANSWERS = {("007", "01", "3"), ("007", "Zoë", "zèbre"), ("NA", "Zoë", "3"), ("4295367682", "01", "3")}


@pytest.fixture
def read(tmp_path):
    def read(suffix=".csv", layout=None, **contents):
        paths, layout = {}, Layout(**layout or {})
        for name, content in (CLEAN | contents).items():
            paths[name] = tmp_path / f"{name}{suffix if name in contents else '.csv'}"
            paths[name].write_bytes(content.encode() if isinstance(content, str) else content)
        inputs = InputSources(paths["probabilities"], paths.get("features"))
        log = Log.read(paths["cases"], paths["reviews"], inputs, layout)
        log.inputs.probabilities.rows(log.ids)
        return log

    return read


def answers(log):
    triples = zip(log.reviews.case, log.reviews.expert, log.reviews.answer, strict=True)
    return {
        (log.ids.iloc[case], log.experts[expert], log.classes[answer]) for case, expert, answer in triples
    }


def assert_clean(log):
    assert list(log.ids) == IDS and [log.classes[label] for label in log.labels] == ["3", "zèbre"] * 2
    assert answers(log) == ANSWERS and len(log.reviews) == 4
    values = log.inputs.probabilities.in_order(["3", "zèbre"], "classes", str).rows(log.ids)
    np.testing.assert_allclose(values, [[1, 0], [0.25, 0.75], [0.5, 0.499], [0.125, 0.875]])


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def workbook(text):
    """With a title, and with numbers as numbers."""
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet("Notes").write(0, 0, "Nothing here")
        sheet = book.add_worksheet()
        sheet.write(0, 0, "Export")
        for row, line in enumerate(text.splitlines(), 2):
            cells = [float(cell) if cell[0] in "134" or "." in cell else cell for cell in line.split(",")]
            sheet.write_row(row, 1, cells)
    return file.getvalue()


SAVED = {
    "clean": (".csv", str),
    "semicolons and decimal commas": (".csv", lambda text: text.replace(",", ";").replace(".", ",")),
    "tabs": (".tsv", lambda text: text.replace(",", "\t")),
    "windows": (".csv", lambda text: text.replace("\n", "\r\n").encode("windows-1252")),
    "old mac line ends": (".csv", lambda text: text.replace("\n", "\r")),
    "mixed line ends": (".csv", lambda text: text.replace("\n", "\r\n", 2)),
    "byte order mark": (".csv", lambda text: text.encode("utf-8-sig")),
    "utf-16": (".txt", lambda text: text.replace(",", "\t").encode("utf-16")),
    "title rows": (".csv", lambda text: "Review export\nMarch, all sites\n\n" + text),
    "separator hint": (".csv", lambda text: "sep=;\n" + text.replace(",", ";")),
    "empty rows": (".csv", lambda text: text.replace("\n", "\n\n,\n")),
    "spaces and trailing commas": (".csv", lambda text: text.replace(",", " , ").replace("\n", ",\n")),
    "upper-case header": (".csv", lambda text: text.replace("case", "CASE").replace("label", "Label")),
    "quoted": (".csv", lambda text: frame(text).to_csv(index=False, quoting=1)),
    "with an index, reversed": (".csv", lambda text: frame(text).iloc[::-1, ::-1].to_csv()),
    "gzip": (".csv.gz", lambda text: gzip.compress(text.encode())),
    "parquet": (".parquet", lambda text: frame(text).to_parquet()),
    "xlsx": (".xlsx", workbook),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_reads_the_same(read, way):
    suffix, save = SAVED[way]
    assert_clean(read(suffix, **{name: save(text) for name, text in CLEAN.items()}))


@pytest.mark.parametrize(
    ("reviews", "layout"),
    [
        ("case,01,Zoë\n007,3.0,ZÈBRE\nNA,,3.0\n4295367682,3.0,\n", {}),
        (REVIEWS + "007,01,3\nNA,01,HEDGE\n", {"skip": "hedge"}),
        (REVIEWS.replace("zèbre", "YES"), {"aliases": {"yes": "zèbre"}}),
        (REVIEWS + "007,01,zèbre\n", {"conflicts": "first"}),
        (REVIEWS.replace("answer\n", "answer\n007,01,zèbre\n"), {"conflicts": "last"}),
        (REVIEWS + "NA,01,3\nNA,01,zèbre\n", {"conflicts": "drop"}),
        (
            REVIEWS.replace("case,expert,answer", "task,worker,label"),
            {"case_column": "task", "expert_column": "worker", "answer_column": "label"},
        ),
        (
            frame(REVIEWS)
            .set_axis(["Input.id", "WorkerId", "Answer.category.label"], axis=1)
            .assign(Description='Pick one, "carefully";\nthen submit', Reward="$0.05", Approve="")
            .to_csv(index=False),
            {
                "case_column": "Input.id",
                "expert_column": "WorkerId",
                "answer_column": "Answer.category.label",
            },
        ),
    ],
)
def test_other_layouts_of_reviews(read, reviews, layout):
    assert_clean(read(reviews=reviews, layout=layout))


def test_one_table_can_hold_the_cases_and_the_reviews(read):
    table = frame(CASES).merge(frame(REVIEWS), how="left").rename(columns={"label": "truth"}).to_csv()
    assert_clean(read(cases=table, reviews=table, layout={"label_column": "truth"}))


def test_exact_repeats_are_counted(read):
    with notices.collected() as warnings:
        read(reviews=REVIEWS + "007,01,3\n007,01,3.0\n")
    assert "left out 2 rows as an exact repeat" in warnings[0]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (
            {"reviews": REVIEWS + "007,01,zèbre\n"},
            r"'01' gave different answers to the case '007'.*--conflicts",
        ),
        ({"reviews": REVIEWS + "NA,01,HEDGE\n"}, r"line 6.*'HEDGE' is not one of the classes.*--skip"),
        ({"reviews": "case,expert,answer\n7,a,3\n"}, "No id .* matches a case"),
        ({"reviews": "task,worker,label\n007,a,3\n"}, "no column 'case'.*--case_column"),
        ({"reviews": ""}, "reviews.csv is empty"),
        ({"reviews": "case,expert,answer\n"}, "no rows"),
        ({"reviews": REVIEWS + "NA,Doe, Jane,3\n"}, "under no column name"),
        ({"reviews": bytes(range(256))}, "not a text table"),
        ({"cases": CASES + "007,zèbre\n"}, "earlier row with other values"),
        ({"probabilities": "case,3,zèbre\n007,2.5,-1\n"}, "logits"),
        ({"probabilities": "case,3,zèbre\n007,25,75\n"}, "percentages"),
        ({"probabilities": "case,3,zèbre\n007,0.5,0.5\n"}, "no row for 3 cases"),
        ({"probabilities": "case,3,3\n007,0.5,0.5\n"}, "twice"),
        ({"features": "case,x\n007,1\nNA,NaN\n"}, "line 3.*'x'.*not a finite number"),
        ({"features": 'case,x\n007,"1,234"\n'}, "decimal or a thousands comma"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, contents, message):
    with pytest.raises(L2DError, match=message):
        read(**contents)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".csv.gz"])
def test_a_damaged_file_is_named(read, suffix):
    with pytest.raises(L2DError, match=f"cases{suffix} cannot be read"):
        read(suffix, cases=CASES)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            {"case": np.array(IDS, object), "features": np.ones((4, 2))},
            "pickled objects, which are never loaded",
        ),
        ({"case": IDS, "features": [[1], [np.nan], [1], [1]]}, "case '4295367682', has a NaN"),
        ({"case": IDS}, "has the arrays 'case'"),
    ],
)
def test_a_bad_npz_is_refused(read, arrays, message):
    np.savez(file := io.BytesIO(), **arrays)
    with pytest.raises(L2DError, match=message):
        read(".npz", features=file.getvalue())


@pytest.mark.parametrize("what", ["bytes", "rows", "cases", "classes", "reviewers"])
def test_limits(read, monkeypatch, what):
    monkeypatch.setitem(LIMITS, what, 1)
    with pytest.raises(L2DError, match=f"limit of 1 {what}"):
        read()


FORMULAS = pd.DataFrame({"case": ["=1+1", "@x", "007", "-3"], "margin": -0.5})


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_ids_are_written_as_text(tmp_path, suffix):
    write_table(FORMULAS, path := tmp_path / f"out{suffix}")
    assert list(Sheet(path, "routes", ["case"]).read().ids) == list(FORMULAS["case"])


@pytest.mark.parametrize("suffix", [".csv", ".tsv.gz"])
def test_formulas_are_escaped_with_a_warning_unless_verbatim(tmp_path, suffix):
    with notices.collected() as warnings:
        write_table(FORMULAS, path := tmp_path / f"out{suffix}")
    assert list(Sheet(path, "routes", ["case"]).read().ids) == ["'=1+1", "'@x", "007", "-3"]
    assert "--verbatim" in warnings[0]
    write_table(FORMULAS, path, verbatim=True)
    assert list(Sheet(path, "routes", ["case"]).read().ids) == list(FORMULAS["case"])


@pytest.mark.parametrize("name", ["out.json", "out.jsonl", "out.json.gz"])
def test_json_is_written_as_json(name):
    write_table(FORMULAS, name)
    pd.testing.assert_frame_equal(
        pd.read_json(name, lines=name.endswith("l"), dtype=False), FORMULAS, check_dtype=False
    )


def test_a_dash_is_standard_output(tmp_path, capsys):
    write_table(FORMULAS[2:], "-")
    assert capsys.readouterr().out == "case,margin\n007,-0.500000\n-3,-0.500000\n" and not list(
        tmp_path.iterdir()
    )


@pytest.mark.parametrize("name", ["out.npz", "out.html", "out.parquet.gz", "out.pq", "out.ndjson", "out.xls"])
def test_no_csv_is_written_under_another_formats_name(name):
    with pytest.raises(L2DError, match="cannot be written"):
        write_table(FORMULAS, name)


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".jsonl"])
def test_too_many_rows_are_refused_before_they_are_parsed(suffix, monkeypatch, tmp_path):
    """The fault in the last row would be found first otherwise."""
    monkeypatch.setitem(LIMITS, "rows", 200)
    path, row = tmp_path / f"log{suffix}", '{"case": "a"}\n' if suffix == ".jsonl" else "a,b\n"

    def read(last):
        content = (("" if suffix == ".jsonl" else "case,x\n") + row * 200 + last).encode()
        path.write_bytes(gzip.compress(content) if suffix.endswith(".gz") else content)
        return Sheet(path, "reviews", ["case"]).read()

    assert len(read("").cells) == 200
    with pytest.raises(L2DError, match="limit of 200 rows"):
        read("a,b,c")


def test_too_many_cases_are_refused_before_the_rest_is_parsed_but_repeats_are_not(monkeypatch, tmp_path):
    monkeypatch.setitem(LIMITS, "cases", 200)
    (path := tmp_path / "cases.csv").write_text("case\n" + "".join(f"{row % 200}\n" for row in range(900)))
    assert len(Sheet(path, "cases", ["case"]).read().cells) == 900
    path.write_text("case\n" + "".join(f"{row}\n" for row in range(900)) + "one,too many")
    with pytest.raises(L2DError, match="limit of 200 cases"):
        Sheet(path, "cases", ["case"]).read()


def test_a_list_of_records_is_a_table():
    assert list(Sheet([{"case": "a", "x": 1}, {"case": "b"}], "cases", ["case"]).read().cells["x"]) == [
        "1",
        "",
    ]
