import numpy as np
import pytest
from PIL import Image

from l2d_jax.embedding.pixels import prepared
from l2d_jax.networks.intake import Intake


@pytest.mark.parametrize("channels", [1, 3])
def test_images_are_resized_as_pillow_does_it(channels):
    image = np.random.default_rng(0).random((6, 9, channels), np.float32)
    planes = [Image.fromarray(image[..., each]).resize((14, 14), Image.BICUBIC) for each in range(channels)]
    expected = (np.stack(planes, axis=-1).clip(0, 1) - Intake().mean) / Intake().deviation
    np.testing.assert_allclose(prepared(image[None], 14, "float32", Intake())[0], expected, atol=1e-4)
