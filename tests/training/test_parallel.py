import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.samples import assert_same, python
from tests.training import images


@pytest.fixture(scope="module")
def one_device():
    return images.train()


def stored(path):
    return list(np.load(path).values())


@pytest.mark.slow
def test_four_devices_equal_one_and_their_checkpoint_resumes_on_one(one_device, tmp_path):
    python("-m", images.__name__, tmp_path, devices=4, stderr=subprocess.DEVNULL).wait()
    assert_same(stored(tmp_path / "host_0.npz"), one_device, atol=1e-4)
    assert list(tmp_path.glob("interrupted/stage/*-000000002"))
    assert_same(images.train(tmp_path / "interrupted"), one_device, atol=1e-4)


@pytest.mark.slow
def test_two_processes_equal_one_device(one_device, tmp_path):
    if socket.gethostname() not in loopback_names():
        pytest.skip("gloo listens on the host's own name, and here that is not the loopback address")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hosts = [python("-m", images.__name__, tmp_path, address, host) for host in (0, 1)]
    try:
        assert [host.wait(300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    for host in (0, 1):
        assert_same(stored(tmp_path / f"host_{host}.npz"), one_device, atol=1e-4)
    assert_same(images.train(tmp_path / "whole"), one_device, atol=1e-4)


def loopback_names():
    lines = Path("/etc/hosts").read_text().splitlines()
    return {name for line in lines if line.startswith("127.") for name in line.split()}
