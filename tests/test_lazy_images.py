import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from l2d_jax import L2DError
from l2d_jax.embedding import cache
from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.files import digest
from l2d_jax.io.limits import LIMITS
from l2d_jax.lazy_images import spooled
from l2d_jax.studies.folder import FolderSettings, read_folder

PIXELS = np.random.default_rng(0).integers(256, size=(12, 4, 5, 3), dtype=np.uint8)


@pytest.mark.parametrize("rows", [3, slice(2, 9, 3), [11, 0, 0], [[1, 2], [3, 4]], np.arange(12) > 8, []])
def test_they_index_and_digest_as_an_array_does(rows):
    lazy = spooled(PIXELS)[rows]
    np.testing.assert_array_equal(lazy, PIXELS[rows], strict=True)
    assert (lazy.shape, lazy.nbytes) == (PIXELS[rows].shape, PIXELS[rows].nbytes)
    assert lazy.ndim == 3 or digest(lazy) == digest(PIXELS[rows])


def test_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "wb", buffering=0))  # noqa: PTH123, SIM115
    with pytest.raises(L2DError, match="TMPDIR"):
        spooled(PIXELS)


def test_a_folder_is_encoded_without_ever_being_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SHARD", 8)
    monkeypatch.setattr("l2d_jax.io.images._AT_ONCE", 8)
    monkeypatch.setitem(LIMITS, "bytes", 10**5)  # which a table's reader sets aside, and never touches
    (tmp_path / "images").mkdir()
    for number in range(600):
        Image.new("RGB", (128, 128), (number % 256, 0, 0)).save(tmp_path / f"images/{number}.png")
    pd.DataFrame({"case": range(600), "label": np.arange(600) % 2}).to_csv(
        tmp_path / "cases.csv", index=False
    )
    encoder = Encoder(EncoderSettings("pixels"))
    monkeypatch.setattr(encoder, "encode", lambda images, *_: images[:, 0, 0, :1].copy())
    tracemalloc.start()
    data = read_folder(tmp_path, FolderSettings(), 128)
    digest(data.images)
    features = cache.cached_features(tmp_path / "cache", encoder, data.images)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert features[:, 0].tolist() == [int(case) % 256 for case in data.ids]
    assert peak < data.images.nbytes / 4
