"""Work in threads ends as it would have without them."""

import os
import threading
from concurrent.futures import Future

import numpy as np
import pytest

from ledger import scoring
from ledger.errors import UnavailableError
from ledger.threads import in_threads
from support.contests import noisy, table


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


def test_a_comparison_is_the_same_to_the_bit_on_any_number_of_threads(monkeypatch):
    errors = noisy({f"m{number}": 1 + number / 10 for number in range(6)}, (60, 9, 3))
    errors["m1"][::7] = np.nan
    alone = scoring.compare(frame := table(errors)).to_dict()
    monkeypatch.setattr("ledger.threads._WORTH_THREADS", 0)
    for cores in (1, 3, 8):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        assert scoring.compare(frame).to_dict() == alone


def test_the_first_items_error_is_raised_though_a_later_one_failed_sooner():
    later_failed = threading.Event()

    def fail(item):
        if item:
            later_failed.set()
        later_failed.wait()
        raise ValueError(item)

    with pytest.raises(ValueError, match=r"^0$"):
        [*in_threads(fail, range(2))]


@pytest.mark.parametrize("size", [1, None])
def test_the_callers_floating_point_settings_hold_at_any_size(size):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        [*in_threads(np.log, [0.0], size)]


@pytest.mark.parametrize("when", ["handing out", "waiting"])
def test_ctrl_c_drops_the_work_that_has_not_begun_and_leaves_no_thread(when, monkeypatch):
    before, begun, joining, join = threading.enumerate(), [], threading.Event(), threading.Thread.join
    monkeypatch.setattr(threading.Thread, "join", lambda thread: (joining.set(), join(thread)))

    def interrupt(*_):
        raise KeyboardInterrupt

    def items():
        yield from range(100)
        if when == "handing out":
            interrupt()

    def work(item):
        begun.append(item)
        joining.wait()

    monkeypatch.setattr(Future, "result", interrupt)
    with pytest.raises(KeyboardInterrupt):
        [*in_threads(work, items())]
    assert len(begun) <= 2 and {*threading.enumerate()} <= {*before}


def test_a_machine_that_can_start_no_thread_is_a_plain_error(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(UnavailableError, match="can't start new thread"):
        [*in_threads(abs, [1])]
