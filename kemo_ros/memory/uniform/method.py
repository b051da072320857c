"""Frames at even intervals from the episode's start, however long it lasts."""

from collections.abc import Callable

import numpy as np
from pydantic import Field

from kemo_ros.events.detector import Frame
from kemo_ros.memory.bank import Bank
from kemo_ros.memory.method import Writer
from kemo_ros.memory.recent.method import Recent


class EvenSteps(Bank[Frame]):
    """Once full, it drops every second frame and goes on at twice the interval."""

    _interval_steps = 0

    def observe(self, step: int, frame: Frame, joints: np.ndarray) -> None:
        if not self._is_new(step):
            return
        if len(self._kept) == self._slots and self._is_due(step):
            first, _, third, *_ = (*self._kept, step)
            self._kept, self._interval_steps = dict(list(self._kept.items())[::2]), third - first
            self._publish()
        if self._is_due(step):
            self._push(step, frame)

    def _is_due(self, step: int) -> bool:
        return step >= max(self._kept, default=step) + self._interval_steps


class Uniform(Recent):
    slots: int = Field(default=8, ge=2, le=256)

    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return EvenSteps(encode, self.slots, self.grid, cameras, width)


METHOD = Uniform
