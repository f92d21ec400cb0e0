import dataclasses

import numpy as np
import pandas as pd
import pytest

from l2d_jax import notices
from l2d_jax.datasets.people import PeopleSettings, deal_people, pooled_answers
from l2d_jax.errors import L2DError
from l2d_jax.studies.folder import FolderSettings, read_folder
from tests.samples import write_imagenet16h


@pytest.fixture
def folder(tmp_path):
    return write_imagenet16h(tmp_path)


def read(folder, **files):
    return read_folder(folder, FolderSettings(**files), 96)


def roster(data):
    return deal_people(data, PeopleSettings(), 0)


def test_ids_stay_text_and_test_people_are_unseen(folder):
    data = read(folder, shift_column="noise")
    assert data.sizes == (96, 24, 60) and "NA" in data.classes and data.reviewers[7] == "007"
    assert (np.bincount(data.reviews.case) == 4).all()
    assert all(len(set(data.splits[data.groups == group])) == 1 for group in data.groups)
    training, unseen = roster(data)
    assert not set(training.names) & set(unseen["id"].names) and unseen["id"].names == unseen["ood"].names
    levels = [set(data.shift[cohort.answered.any(axis=0)]) for cohort in (training, *unseen.values())]
    assert levels == [{80}, {80}, {125}]


def test_without_a_shift_the_least_accurate_third_is_ood(folder):
    cases, reviews = (
        pd.read_csv(folder / name, dtype=str, keep_default_na=False) for name in ("cases.csv", "reviews.csv")
    )
    reviews.loc[reviews["expert"].isin(["002", "005"]), "answer"] = "cat"
    reviews.to_csv(folder / "reviews.csv", index=False)
    training, unseen = roster(data := read(folder))
    assert unseen["ood"].names == ("002", "005") and len({*training.names, *unseen["id"].names}) == 6
    logged = set(zip(reviews["case"], reviews["answer"], strict=True))
    assert set(zip(data.ids, np.array(data.classes)[pooled_answers(data)], strict=True)) <= logged
    assert list(np.array(data.classes)[data.labels]) == list(cases.set_index("case")["label"][data.ids])


def test_files_saved_by_a_spreadsheet_in_another_order_read_the_same(folder):
    clean = read(folder)
    for path in folder.iterdir():
        header, *rows = (", ".join(line.split(",")[::-1]) + "," for line in path.read_text().splitlines())
        path.write_bytes("\r\n".join([header, "", *rows[::-1], ",,"]).encode("utf-8-sig"))
    np.testing.assert_equal(dataclasses.asdict(read(folder)), dataclasses.asdict(clean))


def test_times_give_the_test_split_when_asked_to_and_are_otherwise_unread(folder):
    reviews = pd.read_csv(folder / "reviews.csv", dtype=str, keep_default_na=False)
    times = np.where(reviews["case"] < "020", "2024-03-05", "2024-01-05")
    reviews.assign(seen=times, time="soon").to_csv(folder / "reviews.csv", index=False)
    data = read(folder, time_column="seen", split_time="2024-02-01")
    assert data.sizes == (112, 28, 40) and max(data.ids[-40:]) < "020"
    assert read(folder).sizes == (96, 24, 60)


def test_a_test_split_that_nobody_reviewed_gets_a_third_of_the_reviewed_groups(folder):
    reviews = pd.read_csv(folder / "reviews.csv", dtype=str, keep_default_na=False)
    reviews[reviews["case"] < "060"].to_csv(folder / "reviews.csv", index=False)
    with notices.collected() as warned:
        data = read(folder)
    assert data.sizes == (64, 16, 100) and list(data.answer_counts().sum(axis=0)) == [256, 64, 160]
    assert warned == ["Nobody has reviewed a test case, so 40 training cases became test cases."]


def test_a_subset_of_the_cases_and_validation_in_place_of_test(folder):
    data = read(folder, only="noise=125")
    assert data.sizes == (48, 12, 30) and all(case.endswith("_125") for case in data.ids)
    again = data.with_validation_as_test()
    for array in (again.ids, again.answers_of("003")):
        assert list(array[again.rows("test")]) == list(array[data.rows("validation")])


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        ("reviews", "000_80,new,dog", "'dog' is not one of the classes"),
        ("reviews", "000_80,new,cat\n000_80,new,NA", "'new' gave different answers to the case '000_80'"),
        ("cases", "extra,cat,x,train,80", "no row for 1 case, such as 'extra'"),
        ("probabilities_vgg19", "high,0,0,extra", "'high' is not a finite number"),
        ("probabilities_other", "", "Choose one with --config.files.probabilities"),
    ],
)
def test_a_bad_row_or_an_ambiguous_file_is_named(folder, file, line, message):
    with (folder / f"{file}.csv").open("a") as table:
        table.write(line + "\n")
    with pytest.raises(L2DError, match=message):
        read(folder)


def test_a_test_case_whose_group_is_trained_on_is_left_out(folder):
    cases = pd.read_csv(folder / "cases.csv", dtype=str, keep_default_na=False)
    leaking = cases.index[cases["split"] == "test"][:4]
    cases.loc[leaking, "group"] = cases.loc[cases["split"] == "train", "group"].iloc[0]
    cases.to_csv(folder / "cases.csv", index=False)
    with notices.collected() as warned:
        data = read(folder)
    assert set(cases["case"]) - set(data.ids) == set(cases["case"][leaking]) and data.sizes == (96, 24, 56)
    assert len(warned) == 1 and warned[0].startswith("Left out 4 validation or test cases")


def test_a_classifier_that_saw_the_training_cases_is_validated_on_half_of_the_test_groups(tmp_path):
    case = np.arange(400)
    labels, is_test = case % 2, case >= 200
    predicted = labels ^ (is_test & (case % 3 == 0))
    cases = {"case": case, "label": labels, "group": case // 4, "split": np.where(is_test, "test", "train")}
    pd.DataFrame(cases).to_csv(tmp_path / "cases.csv", index=False)
    outputs = {"case": case, "0": 0.9 - 0.8 * predicted, "1": 0.1 + 0.8 * predicted}
    pd.DataFrame(outputs).to_csv(tmp_path / "probabilities.csv", index=False)
    data = read(tmp_path)
    assert data.sizes == (200, 100, 100) and set(data.ids[:200].astype(int)) == set(range(200))
    assert all(len(set(data.splits[data.groups == group])) == 1 for group in data.groups)
