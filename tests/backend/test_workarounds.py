import ctypes
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from l2d_jax.backend import allocator, platform, winograd
from l2d_jax.backend import convolution as cpu_convolution
from l2d_jax.backend.kernels import attend, product
from tests.gradients import assert_same_with_gradients, normal


@pytest.mark.parametrize(
    "height, width, size, stride",
    [(8, 7, 3, 1), (8, 7, 3, 2), (5, 6, 3, 2), (1, 2, 3, 1), (4, 3, 1, 2), (2, 9, 7, 2)],
)
def test_the_cpu_convolution_is_xlas_own(monkeypatch, height, width, size, stride):
    monkeypatch.setattr(cpu_convolution, "_NUMBERS_AT_ONCE", 4 * height * width * 3)  # two parts of 3 images
    assert_same_with_gradients(
        lambda x, kernel: cpu_convolution.across_channels(x, kernel, stride),
        lambda x, kernel: cpu_convolution.native(x, kernel, stride),
        *normal((6, height, width, 2), (size, size, 2, 3)),
    )


@pytest.mark.parametrize(("height", "width"), [(2, 3), (6, 7), (12, 5)])
def test_winograds_convolution_is_xlas_own(height, width):
    assert_same_with_gradients(
        lambda x, kernel: winograd.convolve(x, winograd.transform_kernel(kernel, height, width)),
        lambda x, kernel: cpu_convolution.native(x, kernel, 1),
        *normal((2, height, width, 3), (3, 3, 3, 4)),
    )


@pytest.mark.parametrize(("side", "channels", "stride"), [(4, 64, 1), (4, 64, 2), (4, 2, 1)])
def test_an_arranged_kernel_gives_the_same_convolution(side, channels, stride):
    x, kernel = normal((2, side, side, channels), (3, 3, channels, channels))
    arranged = cpu_convolution.arrange(x, kernel, stride)
    ours = jax.jit(cpu_convolution.convolve, static_argnums=2)(x, 0 * kernel, stride, arranged)
    np.testing.assert_allclose(ours, cpu_convolution.native(x, kernel, stride), atol=1e-3)


@pytest.mark.parametrize(("height", "width"), [(1, 2), (6, 7)])
def test_the_cpu_pooling_is_flaxs_own(height, width):
    assert_same_with_gradients(
        lambda x: cpu_convolution.max_pool(abs(x)),
        lambda x: nn.max_pool(abs(x), (3, 3), (2, 2), ((1, 1), (1, 1))),
        *normal((2, height, width, 3)),
    )


def test_the_product_is_a_matrix_product():
    assert_same_with_gradients(product, jnp.matmul, *normal((2, 3, 4), (2, 4, 5)))


def test_the_cpu_attention_is_jaxs_own():
    assert_same_with_gradients(attend, jax.nn.dot_product_attention, *normal(*[(2, 5, 3, 4)] * 3))


@pytest.mark.parametrize(
    "ours, plain, shapes",
    [
        (product, jnp.matmul, [(3, 4), (4, 5)]),
        (attend, jax.nn.dot_product_attention, [(2, 5, 3, 4)] * 3),
        *(
            (
                lambda x, kernel: cpu_convolution.convolve(x, kernel, 1),
                lambda x, kernel: cpu_convolution.native(x, kernel, 1),
                [(1, 8, 8, 2), (3, 3, inputs, 2)],
            )
            for inputs in (1, 2)
        ),
    ],
)
def test_an_accelerator_gets_the_plain_operation(monkeypatch, ours, plain, shapes):
    def program(function):
        return str(jax.make_jaxpr(lambda *arrays: function(*arrays))(*normal(*shapes)))

    assert program(ours) != program(plain)
    monkeypatch.setattr(platform, "on_cpu", lambda: False)
    assert program(ours) == program(plain)


def test_the_allocator_is_left_alone_beside_an_accelerator(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda _: pytest.fail("mallopt was called"))
    before = jax.config.values["jax_platforms"]
    jax.config.update("jax_platforms", "cuda,cpu")
    try:
        assert platform.expects_accelerator()
        allocator.keep_freed_memory()
    finally:
        jax.config.update("jax_platforms", before)


def test_one_module_asks_for_the_backend():
    package = Path(platform.__file__).parents[1]
    asking = [path for path in package.rglob("*.py") if "default_backend" in path.read_text()]
    assert asking == [Path(platform.__file__)]
