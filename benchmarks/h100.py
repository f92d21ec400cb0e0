"""An H100 that only compiles. It needs JAX's CUDA plugin and NVIDIA's assembler, but no GPU or driver."""

import contextlib
from collections.abc import Iterator
from unittest import mock

import jax
from jax.experimental import topologies

from l2d_jax.backend import platform
from l2d_jax.training import footprint

MEMORY_BYTES = 80 * 2**30
BYTES_A_SECOND = 3_352_000_000_000
# XLA's GpuTargetConfigProto, with the published figures of the SXM5 board.
_TARGET = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info {{ major: 9 minor: 10 }}
runtime_version {{ major: 12 minor: 9 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 minor: 0 }}
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: {50 * 2**20} device_memory_size: {MEMORY_BYTES} memory_bandwidth: {BYTES_A_SECOND}
}}
"""


@contextlib.contextmanager
def absent_h100() -> Iterator[None]:
    """Within it, the library takes every path that it would on that GPU, and `footprint` compiles for it."""
    jax.devices()  # registers the plugin
    [device] = topologies.get_topology_desc("h100", "cuda", target_config=_TARGET, topology="1x1x1").devices
    usable = MEMORY_BYTES * 3 // 4  # JAX's default share
    with (
        mock.patch.multiple(platform, on_cpu=lambda: False, device_bytes=lambda: usable),
        mock.patch.object(footprint, "_device", lambda: device),
    ):
        yield
