"""KEMO's settings, and its bank of the newest keyframes."""

from collections.abc import Callable

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from kemo_ros.events.detector import Frame
from kemo_ros.memory.bank import Bank
from kemo_ros.memory.method import Method, Writer


class NewestKeyframes(Bank[Frame]):
    def add(self, keyframe_id: int, frame: Frame, joints: np.ndarray) -> None:
        if self._is_new(keyframe_id):
            self._push(keyframe_id, frame)


class Kemo(Method):
    slots: PositiveInt = Field(default=8, le=256)
    grid: PositiveInt = Field(default=4, le=16)  # a keyframe keeps grid x grid tokens per camera
    heads: PositiveInt = 4
    gated: bool = True  # False adds what is read in full
    gate_bias: float = -3.0
    keyframe_weight: PositiveFloat = 8.0

    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return NewestKeyframes(encode, self.slots, self.grid, cameras, width)


METHOD = Kemo
