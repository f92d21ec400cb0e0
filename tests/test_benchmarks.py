import pytest

pytest.importorskip("torch", reason="the benchmark extra is not installed")

from benchmarks.fixmatch_sweep import FixMatchSweep
from benchmarks.softmax_sweep import SoftmaxSweep


@pytest.mark.parametrize("sweep", [SoftmaxSweep, FixMatchSweep])
def test_pytorch_gets_the_same_losses(sweep):
    work = sweep().work()
    work.check()
    assert len(work.ours(2)) == len(work.one_at_a_time(2)) == 14
