"""A timed sequence of joint targets."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Chunk:
    """Row i of `positions` (rows, joints) is due at `start_s + i * period_s`."""

    start_s: float
    period_s: float
    positions: np.ndarray

    @property
    def end_s(self) -> float:
        return self.start_s + (len(self.positions) - 1) * self.period_s

    def at(self, time_s: float) -> np.ndarray:
        """Interpolate linearly, holding the first and last rows outside the chunk."""
        last = len(self.positions) - 1
        place = min(max((time_s - self.start_s) / self.period_s, 0.0), last)
        row = min(int(place), last - 1)
        before = self.positions[row]
        return np.asarray(before + (place - row) * (self.positions[row + 1] - before))
