"""A timed sequence of joint targets, and the fade from one to the next."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

BLEND_S = 0.12
# An observation older than this no longer describes a moving scene.
MAX_CHUNK_AGE_S = 0.5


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


class Fade:
    """`chunk`, bent to start with the position and speed of the targets so far, if it does not already."""

    def __init__(
        self, old: Callable[[float], np.ndarray], chunk: Chunk, start_s: float, duration_s: float
    ) -> None:
        self._chunk, self._start_s, self._duration_s = chunk, start_s, duration_s
        period_s, position = chunk.period_s, old(start_s)
        first_s = max(start_s - period_s, chunk.start_s)
        old_step, new_step = (
            position - old(start_s - period_s),
            chunk.at(first_s + period_s) - chunk.at(first_s),
        )
        self._offset, self._drift = (
            position - chunk.at(start_s),
            (old_step - new_step) * duration_s / period_s,
        )
        # Bending never takes a joint where neither would, such as a gripper past its travel.
        known = np.vstack([chunk.positions, position, position - old_step])
        self._lowest, self._highest = known.min(0), known.max(0)

    def at(self, time_s: float) -> np.ndarray:
        target, progress = self._chunk.at(time_s), (time_s - self._start_s) / self._duration_s
        if progress >= 1:
            return target
        # A cubic Hermite curve, from the offset and its rate down to rest at zero.
        done = max(progress, 0.0)
        bend = (1 - done) ** 2 * ((1 + 2 * done) * self._offset + progress * self._drift)
        return np.minimum(np.maximum(target + bend, self._lowest), self._highest)
