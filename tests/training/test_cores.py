import os
import signal
import threading
import time

import pytest

from l2d_jax import notices
from l2d_jax.backend import platform
from l2d_jax.training.background import postponed_termination
from l2d_jax.training.cores import at_once, on_all_cores, until_stopped
from l2d_jax.training.engine import Engine

TWO = Engine(cores=2)


def test_items_run_side_by_side_with_a_share_of_the_cores_and_come_back_in_order():
    both = threading.Barrier(2, timeout=60)

    def work(item):
        both.wait()
        notices.warn(item)
        return item, at_once(Engine(cores=6))

    with notices.collected() as warned:
        assert on_all_cores(work, "ab", Engine(cores=6)) == [("a", 3), ("b", 3)]
    assert sorted(warned) == ["a", "b"]


def test_an_error_ends_work_that_takes_no_steps():
    def work(item):
        for _ in until_stopped(range(6000)):
            time.sleep(0.01 / item)
        finished.append(item)

    finished = []
    with pytest.raises(ZeroDivisionError):
        on_all_cores(work, [1, 0], TWO)
    assert not finished


def test_an_accelerator_gets_one_item_at_a_time(monkeypatch):
    monkeypatch.setattr(platform, "on_cpu", lambda: False)
    assert on_all_cores(lambda _: threading.get_ident(), "ab", TWO) == [threading.get_ident()] * 2


@pytest.mark.parametrize(
    ("trouble", "raised"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), SystemExit),
        (lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt),
    ],
)
def test_trouble_in_one_item_lets_the_other_save_and_starts_no_more(trouble, raised):
    both, saved, begun = threading.Barrier(2, timeout=60), [], []

    def work(item):
        begun.append(item)
        both.wait()
        if item == 1:
            trouble()
        with postponed_termination() as stop:
            saved.append((item, stop.wait(60)))
            stop.exit()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(raised):
            on_all_cores(work, range(5), TWO)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (0, True) in saved and sorted(begun) == [0, 1]
