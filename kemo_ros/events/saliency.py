"""KEMO's motion saliency: high when the arms have been slow."""

import math
from collections import deque
from collections.abc import Sequence


class Saliency:
    """S = 1 / (1 + d), with d the mean joint displacement per step over a trailing window."""

    def __init__(self, window_steps: int, start_motion_rad: float) -> None:
        self._displacements = deque([0.0] * window_steps, window_steps)
        self._start_motion_rad = start_motion_rad
        self._first: Sequence[float] = ()
        self._last: Sequence[float] = ()
        self.started = False  # whether the opening standstill is over

    def push(self, joints: Sequence[float]) -> float:
        if not self._first:
            self._first = self._last = joints
        self._displacements.append(math.dist(joints, self._last))
        self._last = joints
        self.started = self.started or math.dist(joints, self._first) > self._start_motion_rad
        # A running sum would drift, and equal windows must tie exactly.
        return 1 / (1 + math.fsum(self._displacements) / len(self._displacements))
