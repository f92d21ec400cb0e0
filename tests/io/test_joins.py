import pandas as pd
import pytest

import l2d_jax
from l2d_jax import L2DError
from l2d_jax.io.staffing import Directory, read_rota
from tests.io.log import CASES, IDS, PROBABILITIES, REVIEWS, RIGHT, WIDE, check


def numbered(table):
    return table.assign(case=table["case"].map(IDS.index))


def test_of_two_candidates_the_id_that_both_files_have_is_taken():
    def with_task(table):
        return numbered(table).assign(id=lambda rows: 59 - rows["case"])

    summary = check(with_task(REVIEWS), numbered(CASES), with_task(PROBABILITIES), case_column="id")
    assert summary["right"] == RIGHT and summary["classifier_accuracy"] == 50 / 60
    assert "both 'id' and 'case'" in summary["warnings"] and summary["files"]["reviews"]["unused"] == ["id"]
    with pytest.raises(L2DError, match="--case_column=case"):
        check(numbered(REVIEWS), with_task(CASES), case_column="id")


@pytest.mark.parametrize("names", [["id", "task_id"], ["task_id", "id"]])
def test_a_tables_own_row_number_is_not_joined_past_the_named_case(names):
    cases = numbered(CASES).rename(columns={"case": "id"})
    reviews = numbered(REVIEWS).rename(columns={"case": "task_id"}).sample(frac=1, random_state=0)
    for count in (180, 90):
        summary = check(reviews[:count].assign(id=range(count)), cases, case_column=names)
        assert summary["right"] == check(reviews[:count], cases, case_column=names)["right"]
    with pytest.raises(L2DError, match=r"both 'id' and 'task_id'. Each fits"):
        check(reviews[:60].assign(id=range(60)), cases, case_column=names)


def test_a_named_id_beats_a_column_case_that_holds_something_else():
    assert (
        check(REVIEWS.rename(columns={"case": "id"}).assign(case="upper"), case_column="id")["right"] == RIGHT
    )


@pytest.mark.parametrize("reviews", [REVIEWS, WIDE[::-1]])
def test_row_numbers_are_not_joined_past_a_real_id(reviews):
    files = [
        table.rename(columns={"case": "item"}).reset_index(drop=True).to_csv() for table in (reviews, CASES)
    ]
    with pytest.raises(L2DError, match="--case_column=item"):
        check(*files)
    assert check(*files, case_column="item")["right"] == RIGHT


def test_the_row_numbers_of_a_long_table_are_no_cases():
    with pytest.raises(L2DError, match=r"row numbers are no cases.*'item'"):
        check(REVIEWS.rename(columns={"case": "item"}).to_csv(), numbered(CASES))


def test_row_numbers_serve_where_there_is_no_other_id():
    assert check(WIDE.drop(columns="case").to_csv(), CASES.drop(columns="case").to_csv())["right"] == RIGHT


def test_an_id_of_two_columns():
    files = [
        table.assign(query=table["case"].str[1], doc=table["case"].str[2]).drop(columns="case")
        for table in (REVIEWS, CASES, PROBABILITIES)
    ]
    summary = check(*files, case_column="query+doc")
    assert summary["right"] == RIGHT and summary["files"]["reviews"]["parts"]["id"] == ["query", "doc"]
    with pytest.raises(L2DError, match=r"alternatives.*--case_column=query\+doc"):
        check(*files, case_column=["query", "doc"])


def test_ids_and_reviewers_that_were_saved_as_floats_match():
    assert check(numbered(REVIEWS).astype({"case": float}), numbered(CASES))["right"] == RIGHT
    rota = pd.DataFrame({"expert": ["102", "1,000", "101"], "capacity": 5})
    assert list(read_rota(rota, Directory(["101.0", "102.0", "1"]), l2d_jax.Layout()).expert) == [1, 3, 0]


@pytest.mark.parametrize("rounded", ["cases", "reviews"])
def test_ids_that_a_spreadsheet_has_rounded_are_named_as_such(rounded):
    table = {"cases": CASES, "reviews": REVIEWS}[rounded]
    with pytest.raises(L2DError, match="spreadsheet has rounded"):
        check(**{rounded: table.assign(case="1.5439" + table["case"].str[1] + "E+18")})
