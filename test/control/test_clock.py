import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kemo_ros.control.clock import ordinary_priority, take_real_time_priority, ticks


def test_ticks_come_ahead_of_their_deadlines_and_a_stall_is_not_made_up(monkeypatch):
    now_s = [10.0]
    monkeypatch.setattr(time, "monotonic", lambda: now_s[0])
    monkeypatch.setattr(time, "sleep", lambda wait_s: now_s.append(now_s.pop() + wait_s))
    loop = ticks(100, threading.Event(), lead_s=0.002)
    next(loop)
    assert (next(loop), now_s[0]) == pytest.approx((10.01, 10.008))
    now_s[0] = 10.055
    assert (next(loop), now_s[0]) == pytest.approx((10.05, 10.055))
    assert (next(loop), now_s[0]) == pytest.approx((10.06, 10.058))


def test_a_long_computation_gives_up_real_time_priority_and_takes_it_back():
    def priorities():
        take_real_time_priority(5, this_thread_only=True)
        before = os.sched_getparam(0).sched_priority
        with ordinary_priority():
            during = os.sched_getparam(0).sched_priority
        return before, during, os.sched_getparam(0).sched_priority

    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(priorities).result()
    if not seen[0]:
        pytest.skip("real-time priority is not allowed here")
    assert seen == (5, 0, 5)
