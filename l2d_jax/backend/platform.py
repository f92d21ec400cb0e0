"""Which kind of device is in use. No other module asks JAX."""

import collections
import importlib.util
import logging
import math
from pathlib import Path

import jax

from l2d_jax.notices import warn

_NVIDIA_DEVICES = Path("/dev")
_CPU_BYTES = 2**31  # a CPU reports no memory of its own, and gains nothing from larger chunks
_CPU_BYTES_FOR_HEADS = 2**27  # larger chunks overflow its caches, and take a fifth longer
SMALL_BATCH, _LARGE_BATCH = 32, 256  # several devices get less, since they share each file of the cache
_BYTES_A_PIXEL = 2000  # two batches are in flight, and other stages' arrays stay on the device


def on_cpu() -> bool:
    """Read while a function is traced, so a compiled program keeps the answer."""
    return jax.default_backend() == "cpu"


def scans_convolutions() -> bool:
    """On a CPU, they are far slower inside `lax.scan` than in a Python loop."""
    return not on_cpu()


def precision(chosen: str) -> str:
    """The type in which a network computes. A CPU gains nothing from bfloat16."""
    return chosen if chosen != "auto" else "float32" if on_cpu() else "bfloat16"


def images_a_batch(side: int, devices: int) -> int:
    """For a frozen encoder: few enough for a CPU's cache, or enough to keep each accelerator busy."""
    if on_cpu():
        return SMALL_BATCH
    fitting = device_bytes() // (_BYTES_A_PIXEL * side**2)
    return 2 ** int(
        math.log2(max(1, min(fitting, _LARGE_BATCH, max(SMALL_BATCH, 2 * _LARGE_BATCH // devices))))
    )


def device_bytes() -> int:
    """The memory that JAX may use on one device."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", _CPU_BYTES)


def room_for_runs(data_bytes: int) -> int:
    """Half of what the data leaves, since other stages' arrays stay on the device too."""
    return (device_bytes() - (0 if on_cpu() else data_bytes)) // 2


def room_for_heads(data_bytes: int) -> int:
    room = room_for_runs(data_bytes)
    return min(room, _CPU_BYTES_FOR_HEADS) if on_cpu() else room


def log_devices(most: int = 0) -> None:
    """Says which devices are used, and warns if JAX has passed over a GPU without being told to."""
    several_hosts = jax.process_count() > 1
    used = jax.devices() if several_hosts else jax.devices()[: most or None]
    kinds = collections.Counter(device.device_kind for device in used)
    listing = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    place = f", on {jax.process_count()} hosts" if several_hosts else ""
    logging.getLogger(__name__).info("Devices: %s%s.", listing, place)
    if on_cpu() and jax.config.values["jax_platforms"] != "cpu" and any(_NVIDIA_DEVICES.glob("nvidia[0-9]*")):
        warn(
            "This machine has an NVIDIA GPU, but JAX is using the CPU. Install the matching CUDA plugin "
            f"with pip install 'jax[cuda12]=={jax.__version__}', or set JAX_PLATFORMS=cpu."
        )


def expects_accelerator() -> bool:
    """Whether JAX will look for a GPU or a TPU. Unlike `on_cpu`, this does not start JAX's backend."""
    if platforms := jax.config.values["jax_platforms"]:
        return platforms.split(",")[0] != "cpu"
    return any(importlib.util.find_spec(plugin) for plugin in ("jax_plugins", "libtpu"))
