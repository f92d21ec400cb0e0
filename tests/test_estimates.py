import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import pandas as pd
import pytest

from benchmarks import made_up, study
from benchmarks.commands_on_device import Commands
from benchmarks.rehearsal import rehearse
from benchmarks.traffic import traffic
from l2d_jax.cli.config import load_config, to_study
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.studies import costs

PROGRAM = """
%rows (table: f32[1000,8], places: s32[4]) -> bf16[4,8] {
  %table = f32[1000,8]{1,0} parameter(0)
  %places = s32[4]{0} parameter(1)
  %same = f32[1000,1,8]{2,1,0} bitcast(%table)
  %taken = f32[4,8]{1,0} gather(%same, %places), slice_sizes={1,1,8}
  ROOT %narrow = bf16[4,8]{1,0} convert(%taken), metadata={op_name="jit(f)/convert"}
}

%note (losses: f32[10], loss: f32[1], at: s32[]) -> f32[10] {
  %losses = f32[10]{0} parameter(0)
  %loss = f32[1]{0} parameter(1)
  %at = s32[] parameter(2)
  ROOT %noted = f32[10]{0} dynamic-update-slice(%losses, %loss, %at)
}

%step (carry: (f32[1000,8], s32[4], f32[10], s32[])) -> (f32[1000,8], s32[4], f32[10], s32[]) {
  %carry = (f32[1000,8]{1,0}, s32[4]{0}, f32[10]{0}, s32[]) parameter(0)
  %a = f32[1000,8]{1,0} get-tuple-element(%carry), index=0
  %b = s32[4]{0} get-tuple-element(%carry), index=1
  %c = f32[10]{0} get-tuple-element(%carry), index=2
  %d = s32[] get-tuple-element(%carry), index=3
  %batch = bf16[4,8]{1,0} fusion(%a, %b), kind=kLoop, calls=%rows
  %product = (f32[1]{0}, s8[33554432]{0}) custom-call(%batch, %batch), custom_call_target="__cublas$gemm"
  %e = f32[1]{0} get-tuple-element(%product), index=0
  %f = f32[10]{0} fusion(%c, %e, %d), kind=kLoop, calls=%note
  ROOT %g = (f32[1000,8]{1,0}, s32[4]{0}, f32[10]{0}, s32[]) tuple(%a, %b, %f, %d)
}

ENTRY %main (given: (f32[1000,8], s32[4], f32[10], s32[]), flags: pred[6]) -> pred[6] {
  %given = (f32[1000,8]{1,0}, s32[4]{0}, f32[10]{0}, s32[]) parameter(0)
  %flags = pred[6]{0} parameter(1)
  %loop = (f32[1000,8]{1,0}) while(%given), body=%step, backend_config={"known_trip_count":{"n":"10"}}
  ROOT %copied = pred[6]{0} copy(%flags)
}
"""


def test_traffic_as_worked_by_hand():
    gather, product, update, copy = 128 + 16 + 64, 2 * 64 + 4, 4 + 4 + 4, 6 + 6
    assert traffic(PROGRAM) == (10 * 3 + 1, 10 * (gather + product + update) + copy)


def test_traffic_reads_what_xla_writes():
    def turns(x):
        return jax.lax.scan(lambda x, _: (jax.numpy.sin(x), None), x, length=50)[0]

    moved = traffic(jax.jit(turns, donate_argnums=0).lower(jax.numpy.ones(10_000)).compile().as_text()).bytes
    assert moved == pytest.approx(50 * 2 * 40_000, rel=0.05)


@pytest.mark.parametrize(  # timm's counts, less the ImageNet classifier
    ("name", "weights"), [("efficientnet_b1", 7_794_184 - 1_281_000), ("resnet18", 11_689_512 - 513_000)]
)
def test_a_made_up_network_has_the_published_size(name, weights):
    assert sum(leaf.size for leaf in jax.tree.leaves(made_up.network(name)[1]["params"])) == weights


def test_a_rehearsal_finds_each_stage_once_with_all_its_runs(tmp_path):
    settings = {
        "seeds": "0",
        "most_cases": "200",
        "cache_dir": str(tmp_path),
        "labels_per_class": "2,4",
        "predictors": "embedding_nn,constant_rate",
        "methods": "softmax,confidence",
    }
    found = []
    with made_up.stand_ins():
        rehearse(to_study(load_config("limited_cifar100"), settings), found.append)
    # Two experts, at two budgets under two predictors, and with complete answers.
    expected = [("embedding", 1), ("embedding_nn", 2 * 2), ("softmax", 2 * (2 * 2 + 1))]
    assert [(program.stage, program.runs) for program in found] == expected
    assert 600 % found[-1].steps == 0


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("jax_cuda12_plugin"), reason="needs JAX's CUDA plugin")
def test_the_resize_compiles_for_an_h100():
    code = """
import jax, numpy as np
from benchmarks.h100 import absent_h100
from l2d_jax.networks.intake import Intake
from l2d_jax.embedding.pixels import prepared
from l2d_jax.training.footprint import compiled
with absent_h100():
    for size in (96, 224):
        resize = jax.jit(lambda x: prepared(x / 255, size, "auto", Intake()))
        compiled(resize, np.zeros((128, 32, 32, 3), "u1"))
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[1], env=environment)


@pytest.fixture
def sampler(tmp_path, monkeypatch):
    """A stand-in for nvidia-smi. It notes its arguments once it has printed its samples."""
    script = tmp_path / "nvidia-smi"
    script.write_text(
        f'#!/bin/sh\nprintf "0\\n[N/A]\\n100\\n80\\n"\necho "$@" > {tmp_path}/said\nexec sleep 999\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return tmp_path / "said"


def test_the_gpu_is_sampled_until_the_work_ends(sampler):
    with study.gpu_samples("0") as samples:
        while not sampler.exists():
            time.sleep(0.01)
    assert samples == [0, 1, 0.8]


def test_a_machine_without_the_sampler_gives_no_samples(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with study.gpu_samples("0") as samples:
        pass
    assert samples == []


@pytest.mark.slow
def test_a_study_on_the_cpu_is_given_no_busy_share_of_a_gpu(sampler, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,4")
    row = study.time_study(Commands(tmp_path, small=True))
    assert "--id=3 " in sampler.read_text()
    assert row["GPU's busy share"] == "not measured"
    assert row["results"] == len(pd.read_csv(tmp_path / "whole_study/workdir/results.csv")) > 0


@pytest.mark.parametrize(  # compiled for an H100: the scratch, and the weights with their momentum
    ("name", "compiled"), [("resnet18", 1.18e9 + 8 * 11.2e6), ("efficientnet_b1", 5.33e9 + 8 * 6.5e6)]
)
def test_the_dry_runs_memory_on_a_gpu_is_near_that_of_the_compiled_step(name, compiled):
    backbone = Backbone(name, 224)
    assert costs.of_network(backbone, 1, 128).accelerator_bytes == pytest.approx(compiled, rel=0.2)
    wide = costs.of_network(backbone.replace(precision="float32"), 1, 128)
    assert wide.accelerator_bytes == wide.bytes > 1.7 * compiled
