"""Saving again changes what a file holds, and nothing else about it."""

import os
import stat

import pytest

from l2d_jax.errors import L2DError
from l2d_jax.files import atomically, successor_folder, write_text


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400], ids=oct)
def test_a_file_keeps_its_mode_and_its_scratch_is_never_more_readable(tmp_path, mode):
    write_text(path := tmp_path / "table.csv", "old")
    assert mode_of(path) == 0o644
    path.chmod(mode)
    with atomically(path) as scratch:
        scratch.write_text("new")
        assert not mode_of(scratch) & 0o077
    assert (path.read_text(), mode_of(path), list(tmp_path.iterdir())) == ("new", mode, [path])


def test_a_file_keeps_its_group_or_else_no_group_may_read_it(tmp_path, monkeypatch):
    others = {1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not others:
        pytest.skip("This user is in one group only.")
    write_text(path := tmp_path / "table.csv", "old")
    os.chown(path, -1, group := min(others))
    path.chmod(0o640)
    write_text(path, "new")
    assert (path.stat().st_gid, mode_of(path)) == (group, 0o640)
    monkeypatch.delattr(os, "chown")
    write_text(path, "newer")
    assert mode_of(path) == 0o600


def test_a_link_stays_and_its_target_is_replaced(tmp_path):
    write_text(target := tmp_path / "store" / "monday", "old")
    target.chmod(0o600)
    (link := tmp_path / "latest.csv").symlink_to("store/monday")
    with atomically(link) as scratch:
        assert (scratch.parent, scratch.suffix) == (target.parent, ".csv")
        scratch.write_text("new")
    assert link.is_symlink() and (target.read_text(), mode_of(target)) == ("new", 0o600)


def test_a_pipe_a_folder_and_a_loop_of_links_are_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    (tmp_path / "loop").symlink_to("loop")
    for name in ("pipe", "folder", "loop"):
        with pytest.raises(L2DError, match="not a file"):
            write_text(tmp_path / name, "new")


def test_a_failure_leaves_the_old_file_and_no_scratch(tmp_path):
    write_text(path := tmp_path / "table.csv", "old")
    with pytest.raises(ZeroDivisionError), atomically(path) as scratch:
        scratch.write_text(str(1 / 0))
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("document", "arrays", "modes"),
    [(0o600, 0o755, (0o700, 0o600)), (0o644, 0o750, (0o750, 0o640)), (0o664, 0o775, (0o775, 0o664))],
)
def test_a_folder_is_as_private_as_all_that_it_succeeds(tmp_path, document, arrays, modes):
    earlier = [tmp_path / "model.json", tmp_path / "old"]
    earlier[0].touch()
    earlier[1].mkdir()
    for path, mode in zip(earlier, (document, arrays), strict=True):
        path.chmod(mode)
    with successor_folder(new := tmp_path / "new", earlier) as scratch:
        write_text(scratch / "part" / "array", "secret")
        assert mode_of(scratch.parent) == 0o700
    assert (mode_of(new), mode_of(new / "part"), mode_of(new / "part/array")) == (modes[0], *modes)
    assert set(tmp_path.iterdir()) == {*earlier, new}
