"""A timed sequence of joint targets, and the fade from one to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

BLEND_S = 0.12
# An observation older than this no longer describes a moving scene.
MAX_CHUNK_AGE_S = 0.5
_COURSE_ROWS = 5


@dataclass(frozen=True)
class Chunk:
    """Row i of `positions` (rows, joints) is due at `start_s + i * period_s`."""

    start_s: float
    period_s: float
    positions: np.ndarray

    @property
    def end_s(self) -> float:
        return self.start_s + (len(self.positions) - 1) * self.period_s

    @property
    def times_s(self) -> np.ndarray:
        return self.start_s + self.period_s * np.arange(len(self.positions))

    def at(self, time_s: float) -> np.ndarray:
        """Interpolate linearly, holding the first and last rows outside the chunk."""
        last = len(self.positions) - 1
        place = min(max((time_s - self.start_s) / self.period_s, 0.0), last)
        row = min(int(place), last - 1)
        before = self.positions[row]
        return np.asarray(before + (place - row) * (self.positions[row + 1] - before))


@dataclass(frozen=True)
class Fade:
    """Leaves `course` for `chunk` smoothly, and has done so when the course ends."""

    course: Chunk
    chunk: Chunk

    @classmethod
    def between(
        cls, old: Callable[[float], np.ndarray], old_end_s: float, new: Chunk, now_s: float, duration_s: float
    ) -> Self:
        """`old` gives the targets so far. If they end during the fade, they go on beside the new ones."""
        times_s = now_s + np.linspace(0.0, duration_s, _COURSE_ROWS)
        rows, ahead = (np.array([at(time_s) for time_s in times_s]) for at in (old, new.at))
        if old_end_s > now_s:
            # Holding the last row would brake the arms. The clip keeps a gripper within its travel.
            beside = rows + (times_s > old_end_s)[:, None] * (ahead - new.at(old_end_s))
            rows = np.clip(beside, np.minimum(rows, ahead).min(0), np.maximum(rows, ahead).max(0))
        return cls(Chunk(now_s, duration_s / (_COURSE_ROWS - 1), rows), new)

    def at(self, time_s: float) -> np.ndarray:
        target, course = self.chunk.at(time_s), self.course
        if time_s >= course.end_s:
            return target
        progress = max(time_s - course.start_s, 0.0) / (course.end_s - course.start_s)
        before = course.at(time_s)
        return np.asarray(before + progress * progress * (3 - 2 * progress) * (target - before))
