"""Real-time scheduling. A thread that has it stops every ordinary one for as long as it computes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def take_real_time_priority(priority: int, this_thread_only: bool = False) -> None:
    """For every thread of this process, the middleware's included, and not for its children."""
    _schedule(os.SCHED_FIFO, priority, this_thread_only)


def drop_real_time_priority(this_thread_only: bool = False) -> None:
    _schedule(os.SCHED_OTHER, 0, this_thread_only)


@contextmanager
def ordinary_priority() -> Iterator[None]:
    """For a long computation in a real-time thread, which would otherwise starve the computer."""
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    if not parameters.sched_priority:
        yield
        return
    drop_real_time_priority(this_thread_only=True)
    try:
        yield
    finally:
        os.sched_setscheduler(0, policy, parameters)


def _schedule(policy: int, priority: int, this_thread_only: bool) -> None:
    for thread in [0] if this_thread_only else [int(it.name) for it in Path("/proc/self/task").glob("*")]:
        # `kemo doctor` says when this is not allowed.
        with suppress(PermissionError, ProcessLookupError):
            # The flag stays on the way down too: only root may clear it.
            os.sched_setscheduler(thread, policy | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
