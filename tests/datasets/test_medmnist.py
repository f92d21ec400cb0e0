import hashlib

import numpy as np
import pytest

from l2d_jax.datasets.download import Download
from l2d_jax.datasets.medmnist import load_medmnist
from l2d_jax.datasets.registry import DATASETS
from l2d_jax.errors import L2DError
from tests.samples import write_medmnist


def test_grey_images_download_and_keep_their_splits(server, tmp_path):
    folder, url = server
    arrays = write_medmnist(folder / "grey.npz", 3, channels=())
    checksum = hashlib.md5((folder / "grey.npz").read_bytes()).hexdigest()
    data = load_medmnist(
        Download(f"{url}/grey.npz?download=1", "grey.npz", f"md5:{checksum}"), tmp_path / "new"
    )
    assert (data.sizes, data.classes) == ((120, 30, 60), ("0", "1", "2"))
    np.testing.assert_array_equal(data.images[data.rows("validation")], arrays["val_images"][..., None])
    np.testing.assert_array_equal(data.labels[data.rows("test")], arrays["test_labels"][:, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"val_labels": None}, "layout: val_labels"),
        ({"val_images": None}, "layout: .*val_images"),
        ({"val_labels": np.array([{}], object)}, "plain arrays"),
        ({"val_labels": np.zeros((30, 14), np.uint8)}, "one class number"),
        ({"test_images": np.zeros((60, 6, 6, 3))}, "8-bit"),
    ],
)
def test_other_contents_are_refused(tmp_path, change, message):
    arrays = write_medmnist(tmp_path / "bloodmnist.npz", 3) | change
    np.savez(
        tmp_path / "bloodmnist.npz", **{name: array for name, array in arrays.items() if array is not None}
    )
    with pytest.raises(L2DError, match=message):
        DATASETS["bloodmnist"](tmp_path)


@pytest.mark.parametrize("order", ["C", "F"])
def test_any_set_is_read_at_any_size(tmp_path, order):
    arrays = write_medmnist(tmp_path / "plain.npz", 3)
    stored = {name: np.asarray(array, order=order) for name, array in arrays.items()}
    np.savez_compressed(tmp_path / "pathmnist_224.npz", **stored)
    data = DATASETS["pathmnist_224"](tmp_path)
    np.testing.assert_array_equal(data.images[data.rows("test")], arrays["test_images"])


@pytest.mark.parametrize("length", [0, 100])
def test_a_file_cut_short_is_refused(tmp_path, length):
    path = tmp_path / "bloodmnist.npz"
    write_medmnist(path, 3)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(L2DError, match="Delete it"):
        DATASETS["bloodmnist"](tmp_path)
