import json
import shutil

import pytest

import l2d_jax
from l2d_jax.team.storage import folder as storage
from tests.team.world import TODAY


@pytest.fixture
def folder(model, tmp_path):
    l2d_jax.save_model(model, tmp_path / "model")
    return tmp_path / "model"


def test_saving_again_replaces_the_model_and_a_moved_folder_opens(model, routes, folder):
    l2d_jax.save_model(model, folder)
    moved = folder.rename(folder.with_name("ailleurs é"))
    assert len(list(moved.glob("arrays-*"))) == 1
    assert l2d_jax.route(moved, probabilities=TODAY.probabilities).equals(routes)


@pytest.mark.parametrize("step", ["save_arrays", "write_text"])
def test_a_failed_save_leaves_the_old_model_whole(model, routes, folder, monkeypatch, step):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    before = sorted(folder.rglob("*"))
    monkeypatch.setattr(storage, step, full_disk)
    with pytest.raises(l2d_jax.L2DError, match="No space"):
        l2d_jax.save_model(model, folder)
    assert sorted(folder.rglob("*")) == before
    assert l2d_jax.route(folder, probabilities=TODAY.probabilities).equals(routes)


def edit(folder, change):
    document = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(document | change(document)))


def truncate_arrays(folder):
    largest = max(folder.glob("arrays-*/**/*"), key=lambda path: path.stat().st_size * path.is_file())
    largest.write_bytes(largest.read_bytes()[:100])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit(folder, lambda _: {"format_version": 99}), "format 99. Upgrade"),
        (lambda folder: edit(folder, lambda old: {"model": old["model"] | {"experts": []}}), "digest"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged: model.json"),
        (lambda folder: shutil.rmtree(next(folder.glob("arrays-*"))), "damaged: arrays-"),
        (truncate_arrays, "damaged"),
        (shutil.rmtree, "holds no model"),
    ],
)
def test_a_damaged_or_newer_model_is_refused_by_name(folder, damage, message):
    damage(folder)
    with pytest.raises(l2d_jax.L2DError, match=message) as refusal:
        l2d_jax.load_model(folder)
    assert str(folder) in str(refusal.value)


def test_a_folder_of_other_things_is_not_written_into(model, tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(l2d_jax.L2DError, match="holds no model"):
        l2d_jax.save_model(model, tmp_path)
    assert (tmp_path / "model.json").read_text() == "mine"


def test_a_model_that_is_saved_anew_while_it_loads_is_not_called_damaged(model, folder, monkeypatch):
    load_arrays, saves = storage.load_arrays, iter(range(2))

    def after_another_save(path):
        if next(saves, None) is not None:
            l2d_jax.save_model(model, folder)
        return load_arrays(path)

    monkeypatch.setattr(storage, "load_arrays", after_another_save)
    assert l2d_jax.load_model(folder).experts == model.experts


def test_a_private_model_stays_private_when_it_is_saved_again(model, folder):
    (folder / "model.json").chmod(0o600)
    l2d_jax.save_model(model, folder)
    stored = [path for path in folder.rglob("*") if path.name != ".lock"]
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in stored} == {
        (True, 0o700),
        (False, 0o600),
    }
    assert l2d_jax.load_model(folder).experts == model.experts
