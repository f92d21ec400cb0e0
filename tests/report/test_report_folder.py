"""No report replaces a file that it did not write."""

import shutil
from pathlib import Path

import pytest

import l2d_jax
from l2d_jax.report.folder import ReportFolder
from tests.compatibility.stored import RELEASES

WORKDIR = RELEASES / "f89e09e/workdirs/population/workdir"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["results.csv", "report.html", "tables.md", "tables.tex"])
def test_a_users_own_file_stops_the_report_before_it_writes_anything(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(l2d_jax.L2DError, match=f"holds '{name}', which this command did not write"):
        l2d_jax.report_studies(WORKDIR, tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_an_older_workdir_gets_its_report_anew_until_a_figure_is_edited(tmp_path):
    workdir = shutil.copytree(WORKDIR, tmp_path / "workdir")
    (workdir / "tables.md").write_text("of the earlier release")
    l2d_jax.report_studies(workdir, workdir)
    assert "AURSAC" in (workdir / "tables.md").read_text()
    next(workdir.glob("figures/*.pdf")).write_text("retouched")
    before = contents(workdir)
    with pytest.raises(l2d_jax.L2DError, match="holds 'figures/"):
        l2d_jax.report_studies(workdir, workdir)
    assert contents(workdir) == before


def test_a_report_replaces_its_own_files_but_not_those_of_another_kind(tmp_path):
    for text in ("first", "second"):
        ReportFolder(tmp_path, "study").write({"report.html": text})
    with pytest.raises(l2d_jax.L2DError, match="did not write"):
        ReportFolder(tmp_path, "evaluation").write({"report.html": "third"})
    assert (tmp_path / "report.html").read_text() == "second"


def test_an_interrupted_report_is_written_again(tmp_path, monkeypatch):
    folder, write_bytes = ReportFolder(tmp_path, "study"), Path.write_bytes
    folder.write({"a": "old", "b": "old"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "write_bytes", lambda path, data: write_bytes(path, data) / (data != b"fails"))
        folder.write({"a": "new", "b": "fails"})
    assert [(tmp_path / name).read_text() for name in "ab"] == ["new", "old"]
    folder.write({"a": "last", "b": "last"})
    assert [(tmp_path / name).read_text() for name in "ab"] == ["last", "last"]
