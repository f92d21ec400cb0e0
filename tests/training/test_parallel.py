import socket
import subprocess

import numpy as np
import pytest

from l2d_jax.backend import platform
from l2d_jax.training import devices
from l2d_jax.training.trainer import Trainer
from tests.samples import assert_same, python
from tests.training import images, toy


@pytest.fixture(scope="module")
def one_device():
    return {runs: images.train(runs) for runs in (1, 5)}


def assert_equals_one_device(folder, hosts, one_device):
    on_features = [result.params for result in Trainer().train("toy", toy.sweep(), toy.SOURCE)]
    for host in range(hosts):
        np.testing.assert_allclose(np.load(folder / f"toy_on_host_{host}.npy"), on_features, atol=1e-5)
        for runs, expected in one_device.items():
            assert_same(list(np.load(folder / f"{runs}_on_host_{host}.npz").values()), expected, atol=1e-4)
    assert len(list(folder.glob("whole_5/stage/*"))) == 2  # chunks: four runs, and the fifth
    assert list(folder.glob("stopped/stage/*-000000002"))
    assert_same(images.train(1, folder / "stopped"), one_device[1], atol=1e-4)


@pytest.mark.slow
def test_two_hosts_of_two_devices_equal_one_device_and_both_stop_when_one_is_told_to(one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hosts = [python("-m", images.__name__, tmp_path, address, host, devices=2) for host in (0, 1)]
    try:
        assert [host.wait(400) for host in hosts] == [143, 143]
    finally:
        for host in hosts:
            host.kill()
    assert_equals_one_device(tmp_path, 2, one_device)


@pytest.mark.slow
def test_four_devices_equal_one_and_their_checkpoint_resumes_on_one(one_device, tmp_path):
    assert python("-m", images.__name__, tmp_path, devices=4, stderr=subprocess.DEVNULL).wait() == 143
    assert_equals_one_device(tmp_path, 1, one_device)


@pytest.mark.slow
@pytest.mark.parametrize("fits", [True, False])
def test_an_accelerator_scans_over_images_that_fit_and_streams_the_others(fits, one_device, monkeypatch):
    advance, calls = devices.advance, []

    def watched(groups, states, source, numbers, *options):
        calls.append((len(numbers), source.images is not None))
        return advance(groups, states, source, numbers, *options)

    monkeypatch.setattr(devices, "advance", watched)
    monkeypatch.setattr(platform, "scans_convolutions", lambda: True)
    monkeypatch.setattr(platform, "device_bytes", lambda: images.IMAGES.nbytes * (2 if fits else 1))
    assert_same(images.train(1, log_steps=3), one_device[1], atol=1e-4)
    assert calls == ([(3, True)] if fits else [(1, False)] * 3)
