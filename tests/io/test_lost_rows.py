"""Every line is read, or counted with its reason, or named in a refusal."""

import csv
import gzip
import random
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest

from l2d_jax import L2DError
from l2d_jax.io.sheets import Sheet
from tests.io.log import CASES, REVIEWS, RIGHT, WIDE, check


def unquoted(table, separator=","):
    return "".join(separator.join(row) + "\n" for row in [table.columns, *table.to_numpy()])


@pytest.mark.parametrize("position", [0, 2, 3])
@pytest.mark.parametrize(("opens", "closes"), [(3, 150), (7, 8), (0, 179), (170, None)])
def test_stray_quotes_that_would_swallow_rows_are_named_and_can_be_settled(position, opens, closes):
    notes = ["fine"] * len(REVIEWS)
    notes[opens] = '"odd'
    if closes:
        notes[closes] = 'over 5"'
    table = REVIEWS.copy()
    table.insert(position, "notes", notes)
    with pytest.raises(L2DError, match=f"line {opens + 2}: .* line {(closes or 179) + 2}.*--stray_quotes"):
        check(unquoted(table))
    assert check(unquoted(table), stray_quotes="text")["right"] == RIGHT


def test_rows_that_really_are_quoted_text_can_be_kept_so():
    table = REVIEWS.assign(notes=["pasted:\nc01,ann,cat,x\nc02,ann,cat,x", *[""] * 179])
    assert check(table, stray_quotes="quote")["right"] == RIGHT


def test_prose_with_commas_and_line_breaks_is_one_cell():
    prose = (
        'Methods, in short, were "usual", and so on.\nResults, too, were, as ever, fine.\n\n1. First, a, b, c'
    )
    assert check(REVIEWS.assign(notes=prose))["right"] == RIGHT


def test_each_row_that_is_left_out_has_one_reason():
    more = "c00,ann,dog\nnew,ann,cat\nc01,dan,\nc01,eve,NA\nc01,fay,HEDGE\nc01,bob,cat\n"
    more += "\n,,\ncase,expert,answer\n"
    cases = CASES.assign(label=CASES["label"].mask(CASES["case"] == "c59", ""))  # its reviews count too
    file = check("Export\n" + unquoted(REVIEWS) + more, cases, skip="hedge", conflicts="drop")["files"][
        "reviews"
    ]
    assert (file["rows"], file["used"], file["ids"], file["matched"]) == (186, 179, 61, 60)
    assert file["passed_over"] == {"above the header": 1, "empty": 2, "the header again": 1}
    assert sorted(file["left_out"].values()) == [1, 1, 1, 1, 1, 2]


def test_an_error_names_the_line_of_the_file_and_not_the_row():
    table = REVIEWS.assign(notes=["two\nlines", *[""] * 179])
    table.loc[4, "answer"] = "owl"
    with pytest.raises(L2DError, match=r"line 8 \(case 'c04'\)"):
        check("Export\n" + table.to_csv(index=False))


HOSTILE = [
    '"',
    '""',
    "'",
    ",",
    ";",
    "\t",
    "|",
    "\n",
    "\r\n",
    "\\",
    "#",
    " ",
    "é",
    "🙂",
    "=1",
    "NA",
    "case",
    "c07",
    "word",
]


def written_in_a_dialect(seed):
    draw = random.Random(seed)
    separator, is_quoted = draw.choice(",;\t|"), draw.random() < 0.5
    pieces = HOSTILE if is_quoted else [piece for piece in HOSTILE if "\n" not in piece]
    if not is_quoted and draw.random() < 0.7:
        pieces = [piece for piece in pieces if piece != separator]
    share = draw.choice([0.02, 0.1, 1])
    notes = ["".join(draw.choices(pieces, k=draw.randrange(8))) * (draw.random() < share) for _ in range(180)]
    table = (
        REVIEWS.assign(notes=notes)
        .sample(frac=1, random_state=seed)
        .sample(frac=1, axis=1, random_state=seed)
    )
    ending = draw.choice(["\n", "\r\n", "\r"])
    if is_quoted:
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]) if ending == "\r\n" else csv.QUOTE_ALL
        text = table.to_csv(sep=separator, quoting=quoting, lineterminator=ending, index=draw.random() < 0.3)
    else:
        text = unquoted(table, separator).replace("\n", ending)
    content = text.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"]))
    path = Path(draw.choice(["log.csv", "log.txt", "log.csv.gz"]))
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path, is_quoted


def test_any_dialect_with_hostile_text_gives_the_same_counts_or_names_a_line():
    outcomes = []
    for seed in range(80):
        path, is_quoted = written_in_a_dialect(seed)
        try:
            assert check(path)["right"] == RIGHT, seed
            outcomes.append((is_quoted, "read"))
        except L2DError as error:
            assert ", line " in str(error), (seed, error)
            outcomes.append((is_quoted, "refused"))
    assert (True, "refused") not in outcomes and {(False, "read"), (False, "refused")} <= set(outcomes)


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_an_unused_column_is_never_held_as_text(name):
    table = pd.concat([REVIEWS.assign(notes="🙂" + "x" * 5000)] * 20)
    table.to_csv(name) if name == "log.csv" else table.to_json(name, orient="records", lines=True)
    tracemalloc.start()
    sheet = Sheet(name, "reviews", ["case"])
    tracemalloc.reset_peak()
    cells = sheet.read(["expert", "answer"]).cells
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cells.shape == (3600, 3) and peak < 1.5 * Path(name).stat().st_size


def test_stray_quotes_that_would_move_answers_to_other_reviewers_are_named():
    table = WIDE.assign(a=['"what', *["x"] * 59], b=['5 ft 3"', *["y"] * 59])[["case", "a", "b", *RIGHT]]
    with pytest.raises(L2DError, match="line 2"):
        check(unquoted(table, "\t"), reviewer_columns=list(RIGHT))
    assert check(unquoted(table, "\t"), reviewer_columns=list(RIGHT), stray_quotes="text")["right"] == RIGHT


def test_an_empty_cell_between_spaces_keeps_its_place():
    table = WIDE.assign(ann=["", *WIDE["ann"][1:]])
    assert check(table.to_csv(sep=" ", index=False))["right"] == RIGHT | {"ann": (54, 59)}
