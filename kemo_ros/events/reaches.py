"""The far ends of an arm's reaches: a press, a push or a scoop. Like strokes, they are told by travel."""

import math
from collections.abc import Sequence
from typing import Generic

from kemo_ros.events.settings import Arm
from kemo_ros.events.strokes import Moment

_NEAR_RETREATS = 2.0


class Reaches(Generic[Moment]):
    """Follows the distance from the episode's first pose, and marks where the arm left each maximum."""

    def __init__(self, arm: Arm, pose: Sequence[float]) -> None:
        self._home, self._noise, self._min_retreat = pose, arm.noise, arm.min_retreat
        self._distance = self._extreme = 0.0
        self._farthest: Moment | None = None  # None on the way back
        self._gripped_at = -math.inf
        self.gripped = False  # whether the gripper acted at the end of the last reach

    def note_stroke(self) -> None:
        if self._farthest is not None:
            self._gripped_at = max(self._gripped_at, self._distance)

    def push(self, pose: Sequence[float], moment: Moment) -> Moment | None:
        self._distance = distance = math.dist(pose, self._home)
        if self._farthest is None:
            if distance < self._extreme:
                self._extreme = distance
            elif distance > self._extreme + self._min_retreat:
                self._extreme, self._farthest, self._gripped_at = distance, moment, -math.inf
        elif distance > self._extreme:
            self._extreme, self._farthest = distance, moment
        elif distance > self._extreme - self._noise:
            self._farthest = moment
        elif distance < self._extreme - self._min_retreat:
            self.gripped = self._extreme - self._gripped_at < _NEAR_RETREATS * self._min_retreat
            mark, self._farthest, self._extreme = self._farthest, None, distance
            return mark
        return None
