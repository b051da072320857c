"""KEMO's settings and its keyframe-weighted loss."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kemo_ros.events.detector import Frame
from kemo_ros.memory.kemo.bank import Bank
from kemo_ros.memory.method import Method, Writer


class Kemo(Method):
    slots: PositiveInt = Field(default=8, le=256)
    grid: PositiveInt = Field(default=4, le=16)  # a keyframe keeps grid x grid tokens per camera
    heads: PositiveInt = 4
    gate_bias: float = -3.0
    keyframe_weight: PositiveFloat = 8.0
    keyframe_reach_s: NonNegativeFloat = 0.1

    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return Bank(encode, self.slots, self.grid, cameras, width)

    def loss_weights(self, frames: int, keyframe_steps: Sequence[int], rate_hz: float) -> np.ndarray:
        weights = np.ones(frames, np.float32)
        reach = round(self.keyframe_reach_s * rate_hz)
        for step in keyframe_steps:
            weights[max(step - reach, 0) : step + reach + 1] = self.keyframe_weight
        return weights


METHOD = Kemo
