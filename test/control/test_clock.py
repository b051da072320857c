import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kemo_ros.control.clock import SteadyClock, ordinary_priority, take_real_time_priority, ticks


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


@pytest.mark.parametrize("step_s", [-3600, -2, 0, 2, 3600])
def test_setting_the_computers_clock_shifts_no_stamp(monkeypatch, step_s):
    monkeypatch.setattr(time, "monotonic", lambda: 10.0)
    monkeypatch.setattr(time, "time_ns", lambda: 10**18)
    clock = SteadyClock()
    monkeypatch.setattr(time, "time_ns", lambda: 10**18 + step_s * 10**9)
    assert clock.now_ns() == 10**18
    assert clock.of_wall(time.time_ns() - 5) == 10**18 - 5
    if step_s:  # a reading from before the step must not pass for a fresh one
        assert clock.of_wall(10**18) < 10**18 - 10**9
