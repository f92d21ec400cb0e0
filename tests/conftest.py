import functools
import gc
import http.server
import logging
import os
import socket
import threading
from unittest import mock

import jax
import pytest

from l2d_jax.backend.allocator import keep_freed_memory
from l2d_jax.backend.compiling import make_room
from l2d_jax.datasets.registry import EXPERTS
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.networks.registered import BACKBONES
from l2d_jax.training.compilation import cache_compilations


def pytest_configure():
    """Before the workers start. Each has one core's worth of work, and compiling is most of that."""
    flags = ["--xla_cpu_parallel_codegen_split_count=1"]
    if jax.__version_info__ < (0, 11):  # which dropped the older emitters, that compile faster
        flags.append("--xla_cpu_use_fusion_emitters=false")
    os.environ.setdefault("XLA_FLAGS", " ".join(flags))
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, pytestconfig):
    """Keeps the tests, and the processes that they start, off the user's caches."""
    folder, compiled = tmp_path_factory.mktemp("cache"), pytestconfig.cache.mkdir("compiled")
    (folder / "compiled").symlink_to(compiled)  # so that all of them, and later runs, share what they compile
    cache_compilations(compiled)
    keep_freed_memory()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("L2D_CACHE_DIR", str(folder))
        patch.setenv("HF_HUB_CACHE", str(folder / "hub"))
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder / "hub"))
        # Compiling takes most of the suite's time, and its programs are too small to gain from optimising.
        for name, value in {
            "jax_disable_most_optimizations": True,
            "jax_traceback_in_locations_limit": 0,
        }.items():
            patch.setenv(name.upper(), str(value))
            jax.config.update(name, value)
        gc.set_threshold(100_000)  # tracing makes many objects, and collecting them often is slow
        yield


@pytest.fixture(scope="session", autouse=True)
def reachable_hosts():
    """Loopback alone, so a test that lacks its stand-in for a data set fails, and downloads nothing."""
    hosts, resolve = {"127.0.0.1", "localhost"}, socket.getaddrinfo

    def checked(host, *arguments, **keywords):
        if host not in hosts:
            pytest.fail(f"A test may reach only its own servers, not {host}.")
        return resolve(host, *arguments, **keywords)

    with mock.patch.object(socket, "getaddrinfo", checked):
        yield hosts


@pytest.fixture
def published_weights(reachable_hosts, pytestconfig, monkeypatch):
    """For a test of an encoder against its publisher's outputs, which needs the real weights."""
    if not os.environ.get("L2D_ENCODER_OUTPUTS"):
        pytest.skip("downloads weights; set L2D_ENCODER_OUTPUTS to the reference features")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(pytestconfig.cache.mkdir("weights")))
    reachable_hosts.add("huggingface.co")
    yield
    reachable_hosts.remove("huggingface.co")


@pytest.fixture
def optimised():
    """For a test whose programs run for longer than they compile."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(autouse=True)
def no_stale_handler():
    """`main` logs to the standard error of its test, which is closed afterwards."""
    yield
    logging.getLogger("l2d_jax").handlers.clear()


@pytest.fixture(autouse=True)
def room_for_programs():
    make_room()


@pytest.fixture(autouse=True)
def no_lasting_registration():
    with (
        mock.patch.dict(METHODS),
        mock.patch.dict(PREDICTORS),
        mock.patch.dict(EXPERTS),
        mock.patch.dict(BACKBONES),
    ):
        yield


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder, and the loopback URL that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()
