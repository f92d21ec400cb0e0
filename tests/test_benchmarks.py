import csv
import subprocess
import sys
from pathlib import Path

import jax
import pytest

# What a bare GPU machine lacks. Their absence must not stop the benchmark.
_ABSENT = (
    "dm_pix huggingface_hub matplotlib ml_collections pandas platformdirs pydantic "
    "safetensors sklearn tabulate tensorboardX tqdm"
)


def _python_without_extras(code, *arguments):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({_ABSENT.split()}))\n"
    subprocess.run(
        [sys.executable, "-c", blocked + code, *arguments], check=True, cwd=Path(__file__).parents[1]
    )


def test_the_benchmark_imports_only_pytorch_and_the_jax_stack():
    _python_without_extras("import benchmarks.throughput")


@pytest.mark.slow
def test_every_work_gives_pytorchs_numbers():
    from benchmarks.throughput import WORKS, Setting  # here, since importing PyTorch takes seconds

    for kind in WORKS.values():
        work = kind(Setting())
        work.check(work.forward)
    work = WORKS["softmax_sweep"](Setting(precision="bfloat16"))
    with jax.default_matmul_precision("BF16_BF16_F32"), work.setting.autocast():
        work.check(work.forward)


@pytest.mark.slow
def test_the_benchmark_checks_its_losses_and_writes_its_table(tmp_path):
    flags = "--work=softmax_sweep", "--repeats=1", "--nocompile"
    main = "import runpy; runpy.run_module('benchmarks.throughput', run_name='__main__')"
    _python_without_extras(main, *flags, f"--out={tmp_path / 'table.csv'}")
    [row] = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert row["work"] == "softmax_sweep"
    assert float(row["vs_best"]) == pytest.approx(float(row["ours"]) / float(row["eager"]), rel=0.02)
