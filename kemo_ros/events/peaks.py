"""Causal confirmation of local maxima."""

from collections import deque


class PeakFinder:
    """Step c is a peak if its value is the highest over [c - reach, c + reach], the earliest on ties."""

    def __init__(self, reach_steps: int) -> None:
        self._reach = reach_steps
        self._step = -1
        # Steps that nothing later has exceeded, so values never rise and the first is the maximum.
        self._unbeaten: deque[tuple[int, float]] = deque()

    def push(self, value: float) -> bool:
        """Whether the step `reach_steps` before this one is a peak."""
        self._step += 1
        while self._unbeaten and self._unbeaten[-1][1] < value:
            self._unbeaten.pop()
        self._unbeaten.append((self._step, value))
        if self._unbeaten[0][0] < self._step - 2 * self._reach:
            self._unbeaten.popleft()
        return self._unbeaten[0][0] == self._step - self._reach
