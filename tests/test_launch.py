"""What a launch says and refuses before any work is done."""

import os
import subprocess
from pathlib import Path

import jax
import pytest

import l2d_jax
from l2d_jax import notices
from l2d_jax.backend import platform
from l2d_jax.cli.main import main

ROOT = Path(__file__).parents[1]
LOG = [f"--{name}={ROOT}/examples/{name}.csv" for name in ("cases", "reviews", "probabilities")]


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", *LOG, "--model=gs://bucket/m"],
        ["impute", *LOG, "--out=s3://bucket/answers.csv"],
        ["check", *LOG[1:], "--cases=gs://bucket/cases.csv"],
        ["run", "--config=quickstart", "--workdir=gs://bucket/w"],
        ["run", "--config=quickstart", "--workdir=w", "--config.cache_dir=gs://bucket/c"],
    ],
)
def test_a_url_is_refused_and_makes_no_folder(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=r"://bucket/.* is a URL, but only local paths work"):
        main(arguments)
    assert not list(tmp_path.iterdir())


def test_a_url_is_refused_from_python_even_as_a_path():
    with pytest.raises(l2d_jax.L2DError, match="is a URL"):
        l2d_jax.load_model(Path("gs://bucket/m"))


@pytest.mark.parametrize(("has_gpu", "asked", "warns"), [(True, None, 1), (True, "cpu", 0), (False, None, 0)])
def test_falling_back_from_a_gpu_is_a_warning(has_gpu, asked, warns, tmp_path, monkeypatch):
    (tmp_path / ("nvidia0" if has_gpu else "nvidiactl")).touch()
    monkeypatch.setattr(platform, "_NVIDIA_DEVICES", tmp_path)
    monkeypatch.setattr(platform, "on_cpu", lambda: True)
    monkeypatch.setattr(type(jax.config), "values", {"jax_platforms": asked})
    with notices.collected() as warnings:
        platform.log_devices()
    assert sum("JAX is using the CPU" in warning for warning in warnings) == warns


def test_the_determinism_flag_joins_the_users_own(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_autotune_level=0")
    main(["run", "--config=quickstart", "--show_config", "--deterministic"])
    assert os.environ["XLA_FLAGS"] == "--xla_gpu_autotune_level=0 --xla_gpu_deterministic_ops=true"


@pytest.mark.parametrize(
    ("script", "wanted"),
    [("cpu", "cpu"), ("gpu", "cuda"), ("gpus", "cuda"), ("slurm_array", "cuda"), ("tpu_vm", "tpu")],
)
def test_a_script_names_its_platform_so_that_jax_cannot_fall_back(script, wanted, tmp_path):
    (tmp_path / "l2d").write_text('#!/bin/sh\necho "$JAX_PLATFORMS $1 $2"')
    (tmp_path / "l2d").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}"}
    printed = subprocess.check_output([ROOT / f"launch/{script}.sh", "a", "b"], env=environment, text=True)
    assert printed == f"{wanted} run --config=a\n"
