import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from kemo_ros.priority import ordinary_priority, take_real_time_priority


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
