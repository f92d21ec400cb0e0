import csv
import subprocess
import sys
from pathlib import Path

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
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_benchmark_checks_its_losses_and_writes_its_table(tmp_path, precision):
    flags = "--work=softmax_sweep", "--repeats=1", "--nocompile", f"--precision={precision}"
    main = "import runpy; runpy.run_module('benchmarks.throughput', run_name='__main__')"
    _python_without_extras(main, *flags, f"--out={tmp_path / 'table.csv'}")
    [row] = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert row["work"] == "softmax_sweep"
    assert float(row["vs_best"]) == pytest.approx(float(row["ours"]) / float(row["eager"]), abs=0.011)
