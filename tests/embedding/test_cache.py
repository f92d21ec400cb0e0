import numpy as np
import pytest

from l2d_jax.backend import platform
from l2d_jax.embedding import encoder as encoding
from l2d_jax.embedding.cache import cached_features, count_cached
from l2d_jax.embedding.encoder import Encoder, EncoderSettings

IMAGES = np.random.default_rng(0).integers(256, size=(1100, 8, 8, 1), dtype=np.uint8)


@pytest.fixture
def encoder():
    return Encoder(EncoderSettings("pixels", batch_size=64))


def test_a_second_read_encodes_nothing_and_a_damaged_shard_is_made_again(tmp_path, encoder, monkeypatch):
    features = cached_features(tmp_path, encoder, IMAGES)
    np.testing.assert_allclose(features, IMAGES.reshape(1100, -1) / 255, atol=1e-6)
    shard = next(tmp_path.glob("*.npy"))
    shard.write_bytes(shard.read_bytes()[:200])
    np.testing.assert_array_equal(cached_features(tmp_path, encoder, IMAGES), features)
    monkeypatch.delattr(Encoder, "encode")
    np.testing.assert_array_equal(cached_features(tmp_path, encoder, IMAGES), features)


def test_the_data_the_encoder_the_view_and_the_draw_are_all_in_the_key(tmp_path, encoder):
    other = Encoder(EncoderSettings("pixels", size=20, batch_size=64))
    few = IMAGES[:5]
    for arguments in [
        (encoder, few),
        (encoder, 255 - few),
        (other, few),
        (encoder, few, "weak"),
        (encoder, few, "weak", 1),
    ]:
        cached_features(tmp_path, *arguments)
    assert len(list(tmp_path.glob("*.npy"))) == 5


def test_views_do_not_depend_on_the_batch_size_or_the_shards(tmp_path, encoder):
    whole = Encoder(EncoderSettings("pixels", batch_size=1100)).encode(IMAGES, "weak")
    np.testing.assert_array_equal(cached_features(tmp_path, encoder, IMAGES, "weak"), whole)


def test_a_failed_write_leaves_nothing(tmp_path, encoder, monkeypatch):
    def fail(path, _):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(OSError, match="space"):
        cached_features(tmp_path, encoder, IMAGES)
    assert [path.name for path in tmp_path.iterdir()] == [".locks"]


def test_an_accelerator_has_the_same_encoder_but_features_of_its_own(tmp_path, encoder, monkeypatch):
    cached_features(tmp_path, encoder, IMAGES[:5])
    monkeypatch.setattr(platform, "on_cpu", lambda: False)
    by_default, exact = (Encoder(EncoderSettings("pixels", precision=name)) for name in ("auto", "float32"))
    assert by_default.fingerprint == exact.fingerprint == encoder.fingerprint
    assert [count_cached(tmp_path, each, IMAGES[:5], "plain", 0) for each in (by_default, exact)] == [0, 5]


@pytest.mark.parametrize(
    ("gigabytes", "side", "devices", "batch"),
    [
        (60, 224, 1, 256),
        (12, 224, 1, 64),
        (12, 96, 1, 256),
        (60, 96, 8, 64),
        (60, 96, 64, 32),
        (1, 1024, 1, 1),
    ],
)
def test_an_accelerators_batch_goes_by_its_memory(gigabytes, side, devices, batch, monkeypatch):
    assert platform.images_a_batch(side, devices) == 32
    monkeypatch.setattr(platform, "on_cpu", lambda: False)
    monkeypatch.setattr(platform, "device_bytes", lambda: gigabytes * 10**9)
    assert platform.images_a_batch(side, devices) == batch


def test_a_few_images_are_not_padded_to_a_large_batch(encoder, monkeypatch):
    view, batches = encoding.numbered_view, []
    monkeypatch.setattr(
        encoding, "numbered_view", lambda *given: batches.append(len(given[-1])) or view(*given)
    )
    assert [len(encoder.encode(IMAGES[:count])) for count in (1, 33)] == [1, 33]
    assert batches == [32, 64]


def test_a_shard_that_cannot_be_read_loses_none_before_it(tmp_path, encoder):
    class Broken:
        def __len__(self):
            return len(IMAGES)

        def __getitem__(self, rows):
            if rows.start:
                raise OSError("unreadable")
            return IMAGES[rows]

    with pytest.raises(OSError, match="unreadable"):
        cached_features(tmp_path, encoder, Broken())
    assert count_cached(tmp_path, encoder, IMAGES, "plain", 0) == 1024
