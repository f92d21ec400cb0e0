"""A folder that f89e09e wrote a report into takes the next one, but a user's own file in it stays."""

import shutil

import pytest
from matplotlib.figure import Figure

import l2d_jax
from tests.compatibility.stored import RELEASES, read_json
from tests.report.test_report_folder import WORKDIR, contents

EVALUATION = RELEASES / "f89e09e/models/with_times/evaluation.json"
FIGURE = "figures/budget_curves_variable_id.pdf"
# How that release began its files.
PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s</title>
"""
LATEX = "%% %s. Needs \\usepackage{booktabs}.\n"


@pytest.fixture
def merged(tmp_path):
    title = "Deferral to unseen experts"
    shutil.copy(WORKDIR.parent / "results.csv", tmp_path)
    for name, text in {"report.html": PAGE, "tables.tex": LATEX, "tables.md": "# %s\n"}.items():
        (tmp_path / name).write_text(text % title)
    (tmp_path / "figures").mkdir()
    Figure().savefig(tmp_path / FIGURE, metadata={"CreationDate": None, "Title": "variable, id"})
    return tmp_path


@pytest.fixture
def evaluated(tmp_path):
    shutil.copy(EVALUATION, tmp_path)
    for name, text in {"report.html": PAGE, "tables.tex": LATEX}.items():
        (tmp_path / name).write_text(text % "Does deferring help?")
    return tmp_path


def assert_refused(write, folder, name):
    before = contents(folder)
    with pytest.raises(l2d_jax.L2DError, match=f"holds '{name}'.* which this command did not write"):
        write()
    assert before.items() <= contents(folder).items()


def test_a_merged_report_is_written_anew(merged):
    before = contents(merged)
    l2d_jax.report_studies(WORKDIR, merged)
    assert not before.items() & contents(merged).items()


@pytest.mark.parametrize("name", ["results.csv", "tables.md", "tables.tex", FIGURE])
def test_a_users_file_beside_a_merged_report_stays(merged, name):
    if name == FIGURE:
        Figure().savefig(merged / name)
    else:
        (merged / name).write_text("expert,seed,accuracy\nme,0,1\n")
    assert_refused(lambda: l2d_jax.report_studies(WORKDIR, merged), merged, name)


def test_a_copy_of_results_is_the_users_without_its_report(tmp_path):
    shutil.copy(WORKDIR.parent / "results.csv", tmp_path)
    assert_refused(lambda: l2d_jax.report_studies(WORKDIR, tmp_path), tmp_path, "results.csv")


def test_an_evaluation_is_not_taken_for_a_merged_report(evaluated):
    assert_refused(lambda: l2d_jax.report_studies(WORKDIR, evaluated), evaluated, "report.html")


def test_an_evaluation_is_written_anew(evaluated):
    l2d_jax.write_report(read_json(EVALUATION), evaluated)
    assert "</html>" in (evaluated / "report.html").read_text()
    assert "tabular" in (evaluated / "tables.tex").read_text()


@pytest.mark.parametrize("name", ["evaluation.json", "report.html", "tables.tex"])
def test_a_users_file_beside_an_evaluation_stays(evaluated, name):
    (evaluated / name).write_text('{"format_version": 1}')
    assert_refused(lambda: l2d_jax.write_report(read_json(EVALUATION), evaluated), evaluated, name)
