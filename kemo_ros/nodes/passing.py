"""A problem that is over in an instant."""

import math
import time

# A few heartbeats, so that the supervisor hears of it.
_LASTS_S = 0.5


class Passing:
    """As text, the last problem noted, until it has passed."""

    def __init__(self) -> None:
        self._noted = ("", -math.inf)

    def note(self, problem: str) -> None:
        self._noted = (problem, time.monotonic())

    def __str__(self) -> str:
        problem, noted_s = self._noted
        return problem if time.monotonic() - noted_s < _LASTS_S else ""
