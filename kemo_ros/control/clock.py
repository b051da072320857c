"""The controller's time, and loops on absolute deadlines."""

import ctypes
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator

from kemo_ros.step import NS_PER_S

# How far the controller may run ahead of the simulator's last word.
_MAX_LEAD_S = 0.02
_LEAST_STEP_NS = 20_000_000  # less may only be the time between reading the two clocks
MAX_AHEAD_NS = 100_000_000


def ticks(
    rate_hz: float, stop: threading.Event, max_debt_s: float = 0.0, lead_s: float = 0.0
) -> Iterator[float]:
    """Yield each deadline, in monotonic time and `lead_s` ahead of it, until `stop` is set.

    Lateness beyond one period plus `max_debt_s` is not made up. Every process ticks on the same grid, so a
    leader's reading is always one period from its command.
    """
    tick = math.floor(time.monotonic() * rate_hz)
    while not stop.is_set():
        yield tick / rate_hz
        now_s = time.monotonic() + lead_s
        tick = max(tick + 1, math.floor((now_s - max_debt_s) * rate_hz))
        if (wait_s := tick / rate_hz - now_s) > 0:
            time.sleep(wait_s)


@functools.cache
def _usleep() -> Callable[[int], int]:
    return ctypes.PyDLL(None).usleep  # unlike CDLL's, its functions keep the interpreter lock


def pause_until(due_s: float) -> None:
    """Sleep, with every other Python thread held too, so that none is in the way on waking. Keep it short."""
    if (wait_s := due_s - time.monotonic()) > 0:
        _usleep()(round(1e6 * wait_s))


class SteadyClock:
    """Wall time as it was at the graph's start, plus the time since.

    Setting the computer's clock changes nothing. Its stamps are `offset_ns` ahead of monotonic time.
    """

    def __init__(self, offset_ns: int | None = None) -> None:
        self.offset_ns = (
            time.time_ns() - round(time.monotonic() * NS_PER_S) if offset_ns is None else offset_ns
        )

    def observe(self, stamp_ns: int) -> None:
        """Take the stamp of a joint reading that has just arrived."""

    def now_s(self) -> float:
        return time.monotonic()

    def now_ns(self) -> int:
        return self.stamp_of(self.now_s())

    def time_of(self, stamp_ns: int) -> float:
        return (stamp_ns - self.offset_ns) / NS_PER_S

    def stamp_of(self, time_s: float) -> int:
        return self.offset_ns + round(time_s * NS_PER_S)

    def of_wall(self, stamp_ns: int) -> int:
        """A device's stamp. One from before the clock was set back cannot be placed, and gives 0."""
        now_ns = self.now_ns()
        step_ns = time.time_ns() - now_ns
        stamp_ns -= step_ns if abs(step_ns) > _LEAST_STEP_NS else 0
        return stamp_ns if stamp_ns < now_ns + MAX_AHEAD_NS else 0


class SimClock(SteadyClock):
    """Follows the simulator's stamps, so that commands never outrun slow physics."""

    def __init__(self, offset_ns: int | None = None) -> None:
        super().__init__(offset_ns)
        self._heard = (0.0, 0.0)  # the newest stamp's time, and when it arrived

    def observe(self, stamp_ns: int) -> None:
        self._heard = (self.time_of(stamp_ns), time.monotonic())

    def now_s(self) -> float:
        time_s, arrived_s = self._heard
        return time_s + min(time.monotonic() - arrived_s, _MAX_LEAD_S)
