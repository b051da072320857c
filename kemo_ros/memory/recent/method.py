"""The newest frames, taken by the clock."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from kemo_ros.events.detector import Frame
from kemo_ros.events.settings import to_steps
from kemo_ros.memory.bank import Bank
from kemo_ros.memory.kemo.method import Kemo
from kemo_ros.memory.method import Writer


class NewestSteps(Bank[Frame]):
    def observe(self, step: int, frame: Frame, joints: np.ndarray) -> None:
        if self._is_new(step):
            self._push(step, frame)


class Recent(Kemo):
    takes_steps: ClassVar[bool] = True
    every_s: float = Field(default=0.5, gt=0, le=3600)
    keyframe_weight: PositiveFloat = 1.0

    def wants_step(self, step: int, rate_hz: float) -> bool:
        return step % to_steps(self.every_s, rate_hz) == 0

    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return NewestSteps(encode, self.slots, self.grid, cameras, width)


METHOD = Recent
