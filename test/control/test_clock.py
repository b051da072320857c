import threading
import time

import pytest

from kemo_ros.control.clock import SteadyClock, ticks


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
