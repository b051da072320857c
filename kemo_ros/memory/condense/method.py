"""CondenseVLA's settings, and its queue of features."""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from kemo_ros.events.detector import Frame
from kemo_ros.events.settings import to_steps
from kemo_ros.memory.method import Method, Writer
from kemo_ros.memory.recent.method import NewestSteps


class Condense(Method):
    takes_steps: ClassVar[bool] = True
    takes_keyframes: ClassVar[bool] = False

    queue: PositiveInt = Field(default=20, le=128)  # M
    every_s: float = Field(default=0.4, gt=0, le=3600)
    slots: int = Field(default=6, ge=2, le=64)  # K
    grid: PositiveInt = Field(default=1, le=16)  # a feature is made of grid x grid tokens per camera
    width: PositiveInt = Field(default=128, le=4096)  # D
    heads: PositiveInt = 4
    diversity_weight: NonNegativeFloat = 0.06
    slot_weight: NonNegativeFloat = 0.001

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self

    def wants_step(self, step: int, rate_hz: float) -> bool:
        return step % to_steps(self.every_s, rate_hz) == 0

    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return NewestSteps(encode, self.queue, self.grid, cameras, width)


METHOD = Condense
