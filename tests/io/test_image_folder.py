from pathlib import Path

import pytest

from l2d_jax import L2DError, notices
from l2d_jax.io.image_folder import ImageFolder

FILES = "a.png", "cat/1.png", "dog/1.png", "dog/Rex.JPG", "cafe\u0301.jfif", "x/B.png", "x/b.png", "x/a.png"


def write(folder, *names, content=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content or name)
    return ImageFolder(folder)


@pytest.mark.parametrize(
    ("name", "meant"),
    {
        "a": "a.png",
        "./x/a.png": "x/a.png",
        "dog/1": "dog/1.png",
        "rex": "dog/Rex.JPG",
        "DOG\\rex.jpg": "dog/Rex.JPG",
        "caf\u00e9": "cafe\u0301.jfif",
        "images/cat/1.png": "cat/1.png",
        "{folder}/cat/1.png": "cat/1.png",
        "D:\\old\\pictures\\dog\\1.png": "dog/1.png",
        "/elsewhere/x/a.png": "x/a.png",
        "B.png": "x/B.png",
        "b": "x/b.png",
    }.items(),
)
def test_a_name_finds_the_same_file_alone_and_in_a_table(name, meant, tmp_path):
    folder = write(root := tmp_path / "images", *FILES)
    name = name.format(folder=root)
    assert folder.find([name]) == folder.find([name, name])[1:] == folder.find([name]) == [root / meant]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png"], "could be .*cat/1.png.*dog/1.png"),
        (["bird/1.png"], "no image for 1 case"),
        (["../test/a.png"], "no image for 1 case"),
        (["test/a.png"], "no image for 1 case"),
        (["monday/a.png", "tuesday/a.png"], "would both be"),
    ],
)
def test_no_case_gets_anothers_file(names, message, tmp_path):
    write(tmp_path, "test/a.png")
    with pytest.raises(L2DError, match=message):
        write(tmp_path / "images", *FILES).find(names)


def test_copies_and_linked_folders(tmp_path):
    write(tmp_path / "store", "one/a.png", "two/a.png", content="same")
    (root := tmp_path / "images").mkdir()
    (root / "linked").symlink_to(tmp_path / "store")
    (tmp_path / "store/back").symlink_to(root)
    assert ImageFolder(root).find(["a"]) == [root / "linked/one/a.png"]


def test_every_file_is_a_case_or_is_named(tmp_path):
    folder = write(tmp_path, *FILES, "notes.txt", "scan.heic", ".DS_Store")
    with notices.collected() as warned:
        assert sorted(folder.find(folder.cases())) == sorted(tmp_path / name for name in FILES)
    assert warned == [f"Left out 2 files of {tmp_path}, for not being images: 'notes.txt', 'scan.heic'."]
    assert {"Rex", "cat/1.png"} < set(folder.cases())


def test_a_service_finds_new_files_and_lists_the_folder_only_if_it_must(tmp_path, monkeypatch):
    folder = write(tmp_path, "a.png", "old/b.png")
    assert folder.find(["b"]) == [tmp_path / "old/b.png"]
    write(tmp_path, "c.png", "new/a.png", "new/d.png")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "iterdir", None)
        for name, meant in {"b": "old/b.png", "c": "c.png", "new/a.png": "new/a.png"}.items():
            assert folder.find([name]) == [tmp_path / meant]
    assert folder.find(["d"]) == [tmp_path / "new/d.png"]
