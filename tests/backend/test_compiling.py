import subprocess
import sys

import pytest

from tests.samples import ROOT

FITS_AGAIN = """
import jax, l2d_jax
from l2d_jax.backend import compiling

maps = lambda: compiling._MAPS.read_text().count("\\n")
def fit():
    l2d_jax.fit("cases.csv", "reviews.csv", probabilities="probabilities.csv", method="confidence")

fit()
before, program = maps(), jax.jit(lambda x: 2 * x)
for size in range(2, 102):
    program(jax.numpy.ones(size))
grown = maps() - before
compiling._MOST_MAPS = before + grown // 2
fit()
print(grown, maps() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The limit is Linux's.")
def test_a_fit_drops_old_programs_before_their_memory_maps_run_out():
    printed = subprocess.check_output([sys.executable, "-c", FITS_AGAIN], cwd=ROOT / "examples")
    grown, left = map(int, printed.split())
    assert grown > 200 and left < grown / 2
