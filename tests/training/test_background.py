import threading

import pytest

from l2d_jax.training.background import in_background


@pytest.mark.parametrize("stop", [SystemExit, KeyboardInterrupt, ValueError])
def test_writes_that_wait_are_made_in_order_however_the_block_ends(stop):
    written, may_write = [], threading.Event()

    def write(number):
        assert may_write.wait(60)
        written.append(number)

    with pytest.raises(stop), in_background(write) as submit:
        for number in range(5):
            submit(number)
        assert not written
        may_write.set()
        raise stop
    assert written == list(range(5))


@pytest.mark.parametrize("count", [1, 1000])
def test_a_failed_write_is_raised_before_many_more_are_taken(count):
    taken = []

    def write(number):
        if number == 0:
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"), in_background(write) as submit:
        for number in range(count):
            submit(number)
            taken.append(number)
    assert len(taken) <= 16


def test_a_stop_does_not_hide_a_failed_write():
    def write():
        stopping.wait(60)
        raise OSError("full")

    stopping = threading.Event()
    with pytest.raises(OSError, match="full"), in_background(write) as submit:
        submit()
        stopping.set()
        raise SystemExit
